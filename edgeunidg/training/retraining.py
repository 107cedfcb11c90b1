"""Retraining on a site's examples, and the test that a new version must pass.

The new examples are split in three, with near copies kept together, and each third is labelled by a version that has
not seen it. In the mean over classes, that must beat both guessing and the present version with the same labels.
Pictures of the classes that have no examples are set aside too, to test that those are not forgotten.

A few dozen pictures cannot prove a lead of a few points. Fine-tuning a model usually gains, so any lead will do. A
site's first model is usually worse than the head that it would replace, so its lead must be clear.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from edgeunidg.data.labelled import LabelledImage, match_classes, readable, sample
from edgeunidg.data.layout import read_folder
from edgeunidg.data.split import FOLDS, chains, folds
from edgeunidg.errors import UserError, some
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import from_backbone
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.signature import near_copies
from edgeunidg.teaching.comparison import is_clear_lead
from edgeunidg.training.defaults import suitable_size
from edgeunidg.training.features import encode
from edgeunidg.training.field import FieldTraining, Pictures
from edgeunidg.training.forgetting import find_anchors, forgotten, set_aside
from edgeunidg.training.scoring import Score, calibrate
from edgeunidg.types import Example, Pixels

_SOURCE_IMAGES = 1000
_PLENTY, _TESTED = 180, 50  # examples that may be tested on
_MOST_SIZE = 128


@dataclass(frozen=True)
class Outcome:
    model: Classifier | None
    """None if it was refused. Its provenance has the `examples`' labels, and the `trial`'s left-out guesses."""
    tested: int
    before: int
    after: int
    """Of the tested examples, how many were right."""
    detail: str


def retrain(
    start: Classifier | str,
    examples: Sequence[Example],
    *,
    renamed: Mapping[str, str | None],
    unseen: Collection[str],
    present: Callable[[Sequence[Example], Sequence[Example]], list[str]],
    unlabelled: Sequence[Pixels],
    data: Path | None,
    device: torch.device,
    seed: int,
    progress: Callable[[float], None],
) -> Outcome:
    """Fine-tune `start`, a model or a backbone's name, and test the result on the examples whose ids are `unseen`.

    `renamed` maps classes of `start` and folders of `data` to their names now, or to None if they are deleted.
    `present(taught, tested)` gives the present version's labels for `tested`, when it is taught only `taught`.
    """
    examples = _usable(examples)
    inherited = [] if isinstance(start, str) else [renamed.get(name, name) for name in start.classes]
    classes = list(dict.fromkeys([*filter(None, inherited), *sorted(x.label for x in examples)]))
    if len(classes) < 2:
        raise UserError("Retraining needs at least two classes. Teach another.")
    is_first_model = isinstance(start, str)
    if isinstance(start, str):
        start = _backbone(start, classes, examples, seed)
        inherited = [None] * len(classes)
    start = deepcopy(start).placed(device).eval().requires_grad_(False)
    mapping = torch.tensor([[float(old == new) for new in classes] for old in inherited], device=device)

    taught = _load([LabelledImage(x.path, x.label, "") for x in examples], classes, start)
    trials = _trials(taught, [x.id in unseen for x in examples], seed)
    if not trials:
        return Outcome(None, 0, 0, 0, "No class has a new example that differs from its others. Teach varied ones.")

    untaught = set(range(len(classes))) - set(taught.labels)
    site = [start.resize(picture) for picture in unlabelled] if untaught else []
    anchors, held_site = set_aside(find_anchors(start, mapping, taught, site), untaught)
    source, held_source = set_aside(_load(_source(data, classes, renamed, seed), classes, start), untaught)
    if untested := untaught - {*held_site.labels, *held_source.labels}:
        names = some(repr(classes[index]) for index in sorted(untested))
        advice = "Teach a picture of each, or give the model's training images."
        return Outcome(None, 0, 0, 0, f"There is no picture of {names}, to test that it is not forgotten. {advice}")

    training = FieldTraining(start, mapping, classes, taught + anchors, source, seed)
    once = sum(map(len, trials)) >= _PLENTY
    if once:
        trials = [min(trials, key=lambda rows: abs(len(rows) - _TESTED))]
    fits = 1 if once else len(trials) + 1
    before, after = Score(), Score()
    guesses: dict[str, str] = {}
    held_out, gains = [], []
    for done, held in enumerate(trials):
        model = training.fit(taught.without(held), anchors, _part(progress, done, fits))
        tested = [examples[row] for row in held]
        old = present([x for row, x in enumerate(examples) if row not in held], tested)
        logits = model.head(encode(model, taught.only(held).images))
        held_out.append((logits, torch.tensor(taught.only(held).labels)))
        new = [classes[index] for index in logits.argmax(1).tolist()]
        before.add([x.label for x in tested], old)
        after.add([x.label for x in tested], new)
        gains += [(x.label, (a == x.label) - (b == x.label)) for x, a, b in zip(tested, new, old, strict=True)]
        guesses |= {x.id: guess for x, guess in zip(tested, new, strict=True)}
    if objection := _objection(before, after, len(classes)):
        return _outcome(None, before, after, objection)
    if is_first_model and not is_clear_lead(_by_class(gains)):
        return _outcome(None, before, after, " So small a lead may be luck: teach more.")

    if not once:
        model = training.fit(taught, anchors, _part(progress, fits - 1, fits))
    if lost := {index for held in (held_site, held_source) for index in forgotten(start, mapping, model, held)}:
        names = some(repr(classes[index]) for index in sorted(lost))
        return _outcome(None, before, after, f" But it forgets {names}: teach a few pictures of each.")
    calibrate(model, held_out)
    model.statistics = training.statistics(model, taught + anchors)
    model.provenance |= {"examples": {x.id: x.label for x in examples}, "trial": guesses}
    model.provenance["from_words"] = start.from_words or any(x.by_words for x in examples)
    return _outcome(model.cpu().requires_grad_(True), before, after, "")


def _usable(examples: Sequence[Example]) -> list[Example]:
    usable = [x for x in examples if LabelledImage(x.path, x.label, "").read() is not None]
    if len(usable) < FOLDS:
        raise UserError(f"Retraining needs {FOLDS} examples, and only {len(usable)} can be read. Teach more.")
    return usable


def _backbone(name: str, classes: Sequence[str], examples: Sequence[Example], seed: int) -> Classifier:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed % 2**63)
        model = from_backbone(name, classes, min(_MOST_SIZE, suitable_size([x.path for x in examples])))
    model.provenance = {"backbone": name}
    return model


def _load(images: Sequence[LabelledImage], classes: Sequence[str], model: Classifier) -> Pictures:
    pictures = [model.resize(read_image(x.path, scale=model.resize.scale)) for x in images]
    return Pictures(pictures, [classes.index(x.label) for x in images])


def _source(
    data: Path | None, classes: Sequence[str], renamed: Mapping[str, str | None], seed: int
) -> list[LabelledImage]:
    """Evenly from each class and domain, under the classes' names now."""
    if data is None:
        return []
    found = match_classes(read_folder(data), list(dict.fromkeys([*classes, *renamed])))
    found = [LabelledImage(x.path, name, x.domain) for x in found if (name := renamed.get(x.label, x.label))]
    found = [x for x in found if x.label in classes]
    cells = len({(x.domain, x.label) for x in found})
    if not (chosen := readable(sample(found, math.ceil(_SOURCE_IMAGES / max(1, cells)), seed))):
        raise UserError(f"{data} has no readable image of the model's classes. Check it, or leave it out.")
    return chosen


def _trials(taught: Pictures, unseen: Sequence[bool], seed: int) -> list[list[int]]:
    """The rows that each trial leaves out. Near copies of a class go together, and not at all if one has been seen."""
    labels = taught.labels
    groups = chains(near_copies(taught.images) & np.equal.outer(labels, labels))
    seen = {group for group, fresh in zip(groups, unseen, strict=True) if not fresh}
    variety = Counter(label for label, _ in set(zip(labels, groups, strict=True)))
    # A trial without a class's only picture says nothing of the version, which has it, and would outweigh many others.
    rows = [row for row, x in enumerate(labels) if groups[row] not in seen and variety[x] > 1]
    count = len(rows) // _TESTED if len(rows) >= _PLENTY else FOLDS
    dealt = folds([labels[row] for row in rows], [groups[row] for row in rows], seed, count)
    return [[rows[index] for index in fold] for fold in dealt if fold]


def _part(progress: Callable[[float], None], done: int, parts: int) -> Callable[[float], None]:
    return lambda share: progress((done + share) / parts)


def _by_class(gains: Sequence[tuple[str, int]]) -> list[float]:
    """Weighted so that each class counts the same. A gain is 1 or -1 if only the new or the old version is right."""
    counts = Counter(label for label, _ in gains)
    return [gain * len(gains) / len(counts) / counts[label] for label, gain in gains]


def _objection(before: Score, after: Score, classes: int) -> str:
    if after.class_accuracy < 0.1 + 0.9 / classes:
        return " That is little better than guessing: check the labels, or teach more."
    if math.isclose(after.class_accuracy, before.class_accuracy):
        return " Both are perfect, so there is nothing to gain." if after.accuracy == 1 else " That is a tie."
    return " That is worse." if after.class_accuracy < before.class_accuracy else ""


def _outcome(model: Classifier | None, before: Score, after: Score, objection: str) -> Outcome:
    tested = after.total.total()
    detail = (
        f"On {tested} examples that it had not trained on, the mean over classes is "
        f"{after.class_accuracy:.1%} with retraining, and {before.class_accuracy:.1%} without.{objection}"
    )
    return Outcome(model, tested, before.correct.total(), after.correct.total(), detail)
