"""`edgeunidg train --describe`: a labelled folder from an unlabelled one."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeunidg.backends.general import GeneralBackend, GeneralEncoder
from edgeunidg.cli import console
from edgeunidg.config import PredictorConfig
from edgeunidg.data.folders import scan
from edgeunidg.data.labelled import LabelledImage, readable
from edgeunidg.errors import UserError, some
from edgeunidg.files import write_whole
from edgeunidg.pictures.levels import Levels, Scale
from edgeunidg.runtime.teachers.scorer import Scorer
from edgeunidg.teaching.classes import as_label, folder_name
from edgeunidg.teaching.descriptions import NONE, read_scores
from edgeunidg.teaching.encodings import Encodings
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import BY_MODEL, WORDS

_LOOKED_AT = 400  # pictures


def descriptions_of(typed: Sequence[str]) -> dict[str, str]:
    """From NAME=TEXT."""
    described: dict[str, str] = {}
    for pair in typed:
        name, _, text = (part.strip() for part in pair.partition("="))
        if not (name and text):
            raise UserError(f'--describe is {pair!r}. Give a class and its words, as in "open=an open gate".')
        if folder_name(as_label(name)) != name:
            raise UserError(f"--describe has the class {name!r}. Give it a name that a folder can have.")
        if name.casefold() in map(str.casefold, described):
            raise UserError(f"--describe has the class {name!r} twice. Keep one.")
        described[name] = text
    return PredictorConfig.of({"classes": described}, lambda _: "--describe").described


def label_into(
    out: Path, folder: Path, described: dict[str, str], teacher: str, levels: Levels | None, seed: int
) -> None:
    """Write class folders, with the pictures that the teacher is sure of."""
    if not folder.is_dir():
        raise UserError(f"--unlabelled {folder} is not a folder. Give one with images.")
    listing, names = scan(folder), list(described)
    drawn = random.Random(seed).sample(listing.images, min(len(listing.images), _LOOKED_AT))
    pictures = [Picture.read(x.path, Scale(levels)) for x in readable([LabelledImage(path, "", "") for path in drawn])]
    if not pictures:
        raise UserError(f"--unlabelled {folder} has no readable image.{listing.remarks()}")
    console.say(f"The teacher looks at {len(pictures)} of the {len(listing.images)} images.{listing.remarks()}")
    scorer = Scorer(teacher)
    scorer.fetch()
    student = Encodings(GeneralBackend(GeneralEncoder(None), PredictorConfig(device="cpu"), 1))
    with console.progress(len(pictures)) as update:
        scores = scorer([*described.values()], pictures, lambda x: update(round(x * len(pictures)), "labelling"))
    features = np.vstack([student.encode(picture.image).features for picture in pictures])
    readings = read_scores(scores, features, student.backend.blocks, np.zeros(scores.shape, bool))
    counts = Counter[str]()
    for picture, reading in zip(pictures, readings, strict=True):
        if reading.column != NONE:
            name = names[reading.column]
            signed = replace(picture, origin=replace(picture.origin, who=BY_MODEL + WORDS))
            write_whole(out / name / f"{picture.id}.png", signed.png())
            counts[name] += 1
    if unseen := [repr(name) for name in names if not counts[name]]:
        raise UserError(
            f"No picture in {folder} clearly shows {some(unseen)}. Add some that do, or describe what can be seen in "
            "those pictures and in no others."
        )
    told = ", ".join(f"{counts[name]} as {name}" for name in names)
    console.say(f"It labels {told}. The accuracy below is on these model-labelled pictures, which are the easy ones.")
