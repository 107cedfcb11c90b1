"""`bench meters`: meters that are composed from pictures of real digits.

Each starts at a random number and rises by a few steps a frame. Every wheel gets a new picture of its digit in every
frame, unless it is to stand still.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from edgeunidg.bench.sites.recordings import Recording
from edgeunidg.bench.tables import Table, by_site
from edgeunidg.errors import UserError
from edgeunidg.runtime.predictor import Predictor
from edgeunidg.sensing.values import Meter
from edgeunidg.types import Pixels

_WHEELS, _DIGITS = 5, tuple("0123456789")
_COLUMNS = {
    "joined": "Exact, wheel by wheel, %",
    "exact": "ok and exact, %",
    "wrong": "ok and wrong, %",
    "falls": "Falls of an ok reading",
}


@dataclass(frozen=True)
class Score:
    """The first three are in percent of the frames."""

    site: str
    joined: float
    """Exact, if each wheel's label is taken as it is."""
    exact: float
    wrong: float
    """Both are `ok` readings."""
    falls: int


def digits_of(recording: Recording) -> dict[str, list[Pixels]]:
    pairs = [pair for moment in recording.load(_DIGITS, {None: None}, None, 0) for pair in moment]
    found = {digit: [image for image, label in pairs if label == digit] for digit in _DIGITS}
    if missing := [digit for digit, images in found.items() if not images]:
        raise UserError(f"{recording.name} has no picture of the digit {missing[0]}, so no meter can be made of it.")
    return found


def composed(
    digits: Mapping[str, Sequence[Pixels]], frames: int, step: int, seed: int, *, still: bool
) -> Iterator[tuple[int, list[Pixels]]]:
    """Each reading with its wheels. A wheel that is `still` keeps its picture for as long as its digit."""
    rng, shown = random.Random(seed), dict[int, tuple[str, Pixels]]()
    reading = rng.randrange(10**_WHEELS)
    for _ in range(frames):
        reading = (reading + rng.randint(0, step)) % 10**_WHEELS
        for wheel, digit in enumerate(f"{reading:0{_WHEELS}d}"):
            if not (still and wheel in shown and shown[wheel][0] == digit):
                shown[wheel] = digit, rng.choice(digits[digit])
        yield reading, [image for _, image in shown.values()]


def score(name: str, model: Path, moments: Sequence[tuple[int, list[Pixels]]]) -> Score:
    joined, exact, readings = 0, 0, []
    with Predictor(model, device="cpu") as predictor:
        meter = Meter(_WHEELS)
        for truth, wheels in moments:
            predictions = predictor.predict_batch(wheels)
            joined += "".join(p.label for p in predictions) == f"{truth:0{_WHEELS}d}"
            if (value := meter(predictions)).status == "ok" and value.value is not None:
                exact += value.value == truth
                readings.append((value.value, truth))
    falls = sum(after[0] < before[0] and after[1] >= before[1] for before, after in pairwise(readings))
    percent = 100 / len(moments)
    return Score(name, percent * joined, percent * exact, percent * (len(readings) - exact), falls)


def table(scores: Sequence[Score]) -> Table:
    return by_site("Composed meters", "The mean over the draws.", _COLUMNS, scores)
