"""`bench sites`: from a few labels and no model to a sensor.

A site is a folder of pictures or a video, with a CSV of its name, or else a pair of class folders. The first labels are
drawn at random from its first fifth, or from up to a third if a class is rare. The sensor watches that part, and is
scored on later pictures without smoothing. In a second run, a simulated person answers questions during the first half
of those, five at a visit, and only the second half is scored.
"""

import json
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from edgeunidg.bench.machine import describe_machine
from edgeunidg.bench.sites.cost import Cost
from edgeunidg.bench.sites.person import Person
from edgeunidg.bench.sites.recordings import Crops, Recording, class_mean
from edgeunidg.bench.tables import Table, by_site, grouped
from edgeunidg.errors import UserError
from edgeunidg.files import write_whole
from edgeunidg.runtime.predictor import Predictor
from edgeunidg.teaching.commands import Teach
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Origin, Pixels, Prediction

FORMAT_VERSION = 1
_A_CLASS, _A_DIGIT = 10, 4  # first labels; the second with ten classes or more
_SCORED, _WATCHED = 800, 300  # pictures, after the first labels and before
ASKED = 20
_ACCURACIES = {
    "first": "First labels",
    "frigate_first": "Frigate's recipe, first labels",
    "asked": f"{ASKED} more, asked for",
    "frigate_asked": f"Frigate's recipe, the same {ASKED} more",
}
_TRUST = {"ok": "Labels that are `ok`, %", "ok_right": "Right among those, %", "ece": "Calibration error, points"}
_BINS = 10  # of confidence
Labelled = tuple[Pixels, str]


@dataclass(frozen=True)
class Score:
    """Means over classes, in percent. After the asked labels, only the pictures that came later are scored."""

    site: str
    seed: int
    labels: int
    first: float
    asked: float
    frigate_first: float | None
    frigate_asked: float | None
    ok: float
    ok_right: float | None
    ece: float
    """These three are over pictures, after the asked labels."""


class Site:
    def __init__(self, recording: Recording, crops: Crops, backbone: str | None, *, frigate: bool) -> None:
        self.name, self._backbone = recording.name, backbone
        moments = recording.load((), crops if recording.data.is_file() else {None: None}, None, 0)
        self.pictures = [(image, label) for moment in moments for image, label in moment if label]
        self.classes = sorted({label for _, label in self.pictures})
        self._a_class = _A_DIGIT if len(self.classes) >= 10 else _A_CLASS
        self._early = self.pictures[: self._first_part()]
        self.watched = _spread(self._early, _WATCHED)
        self.later = _spread(self.pictures[len(self._early) :], _SCORED)
        if len({label for _, label in self._early}) < 2 or len(self.later) < 2:
            raise UserError(f"The first third of {self.name} shows fewer than two classes. Give a longer recording.")
        self._frigate = None
        if frigate:
            from edgeunidg.bench.sites.frigate import Frigate

            self._frigate = Frigate(backbone or "mobilenet-v3", None, self.classes)
            self._features = self._frigate.features([image for image, _ in self.later])

    def run(self, seed: int) -> Score:
        rng, truth, half = random.Random(seed), [label for _, label in self.later], len(self.later) // 2
        members = grouped(self._early, lambda picture: picture[1]).values()
        first = [picture for own in members for picture in rng.sample(own, min(len(own), self._a_class))]
        guesses, _, _ = self._play(first, 0, seed)
        after_asking, later, answers = self._play(first, ASKED, seed)
        theirs: list[float | None] = [None, None]
        if self._frigate:
            theirs[0] = class_mean(self._frigate.label(first, self._features, seed), truth)
            theirs[1] = class_mean(self._frigate.label(first + answers, self._features[half:], seed), truth[half:])
        ours = class_mean(guesses, truth), class_mean(after_asking[half:], truth[half:])
        ok, ok_right, ece = trust(later, truth[half:])
        return Score(self.name, seed, len(first), *ours, theirs[0], theirs[1], ok, ok_right, ece)

    def predictor(self, seed: int, *, ask: bool) -> Predictor:
        return Predictor(classes=self.classes, ask=ask, backbone=self._backbone, smooth=False, device="cpu", seed=seed)

    def _play(
        self, first: Sequence[Labelled], budget: int, seed: int
    ) -> tuple[list[str], list[Prediction], list[Labelled]]:
        """The later pictures' labels, each from before any answer to it, the second half in full, and the answers."""
        person, half = Person("asked", 0, self.classes, seed), len(self.later) // 2
        with self.predictor(seed, ask=budget > 0) as predictor:
            person.attend(predictor, [[picture] for picture in self.watched], 0)
            predictor._learner.do(*(Teach(Picture(image, Origin(0)), label, "simulation") for image, label in first))
            guesses = person.attend(predictor, [[picture] for picture in self.later[:half]], budget)
            later = [predictor.predict(image) for image, _ in self.later[half:]]
        return guesses + [p.label for p in later], later, person.given

    def _first_part(self) -> int:
        """A fifth of the pictures, or up to a third if it takes more to find every class's first labels."""
        seen = Counter[str]()
        for count, (_, label) in enumerate(self.pictures[: len(self.pictures) // 3], 1):
            seen[label] += 1
            if count >= len(self.pictures) // 5 and all(seen[name] >= self._a_class for name in self.classes):
                return count
        return seen.total()


def trust(predictions: Sequence[Prediction], truth: Sequence[str]) -> tuple[float, float | None, float]:
    """In percent: the labels that are `ok`, the right ones among those, and the expected calibration error."""
    right = np.array([p.label == label for p, label in zip(predictions, truth, strict=True)])
    ok, confidence = np.array([p.status == "ok" for p in predictions]), np.array([p.confidence for p in predictions])
    gaps = np.bincount((_BINS * confidence).astype(int).clip(max=_BINS - 1), confidence - right)
    return 100 * fmean(ok), 100 * fmean(right[ok]) if ok.any() else None, 100 * float(abs(gaps).sum()) / len(right)


def _spread(pictures: Sequence[Labelled], most: int) -> list[Labelled]:
    """Evenly, and in order."""
    rows = np.linspace(0, len(pictures) - 1, min(most, len(pictures))).round().astype(int)
    return [pictures[row] for row in rows]


def write_report(scores: Sequence[Score], cost: Cost | None, setup: dict[str, Any], folder: Path) -> list[Table]:
    """Returns the tables of results."""
    tables = [
        by_site("Accuracy from nothing", "The mean over classes, and over the draws.", _ACCURACIES, scores),
        by_site("What ok means", f"After the {ASKED} more. The mean over the draws.", _TRUST, scores),
    ]
    if cost:
        tables.append(cost.table())
    setup = setup | describe_machine()
    results = {"scores": list(map(asdict, scores)), "cost": cost and asdict(cost)}
    write_whole(
        folder / "sites.json", json.dumps({"format_version": FORMAT_VERSION, "setup": setup, **results}, indent=1)
    )
    about = Table("Setup", "", ("Setting", "Value"), [(name, str(value)) for name, value in setup.items()])
    write_whole(folder / "sites.md", "\n".join(table.markdown() for table in (*tables, about)))
    return tables
