"""`bench sites --describe`: from the classes' descriptions to a sensor, with no true label.

The sensor watches a site's first part, and the teacher looks at the pictures that it asks about. It is then scored on
the later pictures. It is also shown each class of that part alone, to see whether another gets examples. No label is
`ok` on words alone, so a last run has a simulated person answer questions, as `from_nothing` does.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgeunidg.bench.machine import describe_machine
from edgeunidg.bench.sites.from_nothing import ASKED, Labelled, Site, trust
from edgeunidg.bench.sites.person import Person
from edgeunidg.bench.sites.recordings import class_mean
from edgeunidg.bench.tables import Table, by_site, grouped
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError, some
from edgeunidg.files import write_whole
from edgeunidg.runtime.predictor import Predictor
from edgeunidg.runtime.site_file import parse_toml
from edgeunidg.runtime.teachers.scorer import Scorer
from edgeunidg.runtime.teachers.words import WordTeacher
from edgeunidg.streams.text import read_text
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Floats, Origin

FORMAT_VERSION = 2
_A_VISIT = 50  # pictures
_MEASURES = {
    "accuracy": "Mean over classes",
    "waiting": "Classes without an example",
    "invented": "One-class stretches that gave another class an example",
    "answered": f"Mean over classes, after {ASKED} answers",
    "ok": "Labels that are then `ok`, %",
    "ok_right": "Right among those, %",
}


@dataclass(frozen=True)
class Score:
    site: str
    accuracy: float
    waiting: int
    invented: int
    asked: int
    answered: float
    ok: float
    ok_right: float | None
    """These three are over the second half of the later pictures."""


class _Remembered(Scorer):
    """It scores a site's pictures once, for all the runs."""

    def __init__(self, config: PredictorConfig, pictures: Sequence[Labelled]) -> None:
        super().__init__(config.word_teacher)
        shown = [Picture(image, Origin(0)) for image, _ in pictures]
        scores = super().__call__(list(config.described.values()), shown)
        self._known = {picture.id: row for picture, row in zip(shown, scores, strict=True)}

    def __call__(self, texts: Sequence[str], pictures: Sequence[Picture], progress: object = None) -> Floats:
        return np.stack([self._known[picture.id] for picture in pictures])


def read_descriptions(path: Path, sites: Sequence[str]) -> dict[str, PredictorConfig]:
    """The file has a table for each site, with a description for each class."""
    tables = parse_toml(read_text(path), path)
    if missing := [name for name in sites if not isinstance(tables.get(name), dict)]:
        raise UserError(f"{path} has no table for {some(missing)}. Add one, with a description for each class.")
    return {name: PredictorConfig.of({"classes": tables[name]}, f"{path}: [{name}] {{}}".format) for name in sites}


def score(site: Site, config: PredictorConfig, seed: int) -> Score:
    if set(config.described) != set(site.classes):
        raise UserError(f"Describe exactly the classes of {site.name}, which are {', '.join(site.classes)}.")
    scorer, invented = _Remembered(config, site.watched), 0
    for label, stretch in grouped(site.watched, lambda picture: picture[1]).items():
        with site.predictor(seed, ask=True) as predictor:
            _watch(predictor, stretch, config, scorer, seed)
            invented += any(example.label != label for example in predictor.examples())
    truth, half = [label for _, label in site.later], len(site.later) // 2
    with site.predictor(seed, ask=True) as predictor:
        asked, _ = _watch(predictor, site.watched, config, scorer, seed)
        waiting = len(set(site.classes) - {example.label for example in predictor.examples()})
        accuracy = class_mean([predictor.predict(image).label for image, _ in site.later], truth)
    with site.predictor(seed, ask=True) as predictor:
        _, person = _watch(predictor, site.watched, config, scorer, seed)
        person.attend(predictor, [[picture] for picture in site.later[:half]], ASKED)
        later = [predictor.predict(image) for image, _ in site.later[half:]]
    answered, (ok, ok_right, _) = class_mean([p.label for p in later], truth[half:]), trust(later, truth[half:])
    return Score(site.name, accuracy, waiting, invented, asked, answered, ok, ok_right)


def _watch(
    predictor: Predictor, pictures: Sequence[Labelled], config: PredictorConfig, scorer: Scorer, seed: int
) -> tuple[int, Person]:
    """Returns how many of them the teacher has looked at, and a person who has seen them but given no label."""
    person = Person("asked", 0, predictor.classes, seed)
    teacher = WordTeacher(predictor._learner, config, lambda kind, detail: None, scorer)
    for start in range(0, len(pictures), _A_VISIT):
        person.attend(predictor, [[picture] for picture in pictures[start : start + _A_VISIT]], 0)
        teacher.work()
    return teacher.asked, person


def write_report(scores: Sequence[Score], setup: Mapping[str, Any], folder: Path) -> Table:
    table = by_site("From descriptions", "The first three figures are without any true label.", _MEASURES, scores)
    results = {"setup": {**setup, **describe_machine()}, "scores": list(map(asdict, scores))}
    write_whole(folder / "words.json", json.dumps({"format_version": FORMAT_VERSION, **results}, indent=1))
    write_whole(folder / "words.md", table.markdown())
    return table
