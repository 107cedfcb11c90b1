"""Values, which several regions give together: a count, and a meter's number."""

import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

import numpy as np

from edgeunidg.config import MOST_DIGITS
from edgeunidg.errors import UserError
from edgeunidg.pictures.signature import coarse, has_changed, signature
from edgeunidg.sensing.appearance import Appearance, weighed
from edgeunidg.sensing.hold import Hold
from edgeunidg.sensing.odometer import PROVEN, Chances, Flags, Hypotheses, Odometer
from edgeunidg.sensing.proofs import Proofs, digit_of
from edgeunidg.teaching.classes import spelt
from edgeunidg.types import NO_PICTURE, Floats, Prediction, Value

_READABLE = ("ok", "unsure", "unfamiliar")
_MISCOUNTED = 0.025  # the share of the regions that an `ok` count may be expected to have wrong
_CLEAR, _LAST_WHEEL = 0.9, 0.6  # the chances that an `ok` reading needs: of being within ten, and of its last digit
_FALL_AFTER, _SLIP_AFTER = 3, 30  # clear frames below the last reading: by a turn of the last wheel, and by less
_GAP, _GAP_S = 5, 60.0  # times the usual time between frames, and at least


class Reader(ABC):
    """Call it with one moment's predictions of its regions, in their order."""

    def __init__(self, name: str, unit: str | None, hold: float) -> None:
        self.name, self.unit, self.hold = name, unit, Hold[float](hold)

    def __call__(self, predictions: Sequence[Prediction]) -> Value:
        if not predictions:
            raise UserError(f"{self.name} needs the prediction of at least one region.")
        value, status, detail = self._read(predictions)
        first, unknown = predictions[0], sum(p.state is None for p in predictions)
        frame = replace(first.frame, image=NO_PICTURE)
        state, since = self.hold.update(value, status, frame.time)
        return Value(self.name, value, status, frame, first.camera, state, since, unknown, self.unit, detail)

    @abstractmethod
    def _read(self, predictions: Sequence[Prediction]) -> tuple[float | None, str, str | None]:
        """The best guess, its status, and why it has fallen if a rising meter's has."""


class Count(Reader):
    """How many regions are in a class. One whose state is unknown, or has probably changed, counts as its label."""

    def __init__(self, label: str, *, name: str = "count", unit: str | None = None, hold: float = 10.0) -> None:
        super().__init__(name, unit, hold)
        self.label = label
        self.names: dict[str | None, str] | None = None
        """If a site knows them: the regions that can be given that class, and what each calls it now."""

    def _read(self, predictions: Sequence[Prediction]) -> tuple[float | None, str, None]:
        if self.names == {}:
            return None, "untaught", None
        count, doubt, faults = 0, 0.0, []
        for p in predictions:
            if p.state is None and p.status not in _READABLE:
                faults.append(p.status)
                continue
            guessed = p.state is None or (p.status == "unsure" and p.label != p.state)
            label = p.label if guessed else str(p.state)
            count += label == (self.names.get(p.region) if self.names else spelt(self.label, [label]))
            if guessed:
                doubt += 1 - p.confidence
            elif p.status == "unfamiliar" and p.label != p.state:
                doubt += p.confidence
        if doubt + len(faults) <= _MISCOUNTED * len(predictions):
            return count, "ok", None
        return None if len(faults) == len(predictions) else count, faults[0] if faults else "unsure", None


class Meter(Reader):
    """A number from regions whose classes are the digits, the highest place first."""

    def __init__(
        self,
        digits: int,
        *,
        decimals: int = 0,
        rising: bool = True,
        max_rate: float | None = None,
        name: str = "meter",
        unit: str | None = None,
        hold: float = 10.0,
    ) -> None:
        """`max_rate` is in units an hour."""
        if not 0 < digits <= MOST_DIGITS or not 0 <= decimals <= MOST_DIGITS:
            raise UserError(f"A meter cannot have {digits} digits and {decimals} decimals. Give up to {MOST_DIGITS}.")
        super().__init__(name, unit, hold)
        self.digits, self.decimals, self.rising, self._max_rate = digits, decimals, rising, max_rate
        self._odometer, self._lock = Odometer(digits, rising=rising), threading.Lock()
        self.appearance, self._looks = Appearance(), np.ones((digits, 10))
        self._proofs = Proofs(digits)
        self._best: int | None = None
        self._pictures: list[Floats] = []  # of each wheel, when it last changed
        self._time: float | None = None
        self._intervals = deque[float](maxlen=5)
        self._published: int | None = None
        self._below = 0
        self._confidences = deque[float](maxlen=20)

    def set(self, reading: float, time: float | None = None) -> None:
        """What the meter reads now, or read at an earlier `time` on the frames' clock. Any thread may call this."""
        count = round(abs(reading) * 10**self.decimals) if math.isfinite(reading) else -1
        if not 0 <= count < self._odometer.size or (reading < 0 and self.rising):
            raise UserError(
                f"{self.name} has {self.digits} digits, {self.decimals} of them decimals, so it cannot read {reading}."
            )
        with self._lock:
            if time is None and self._best is not None and abs(self._best - count) > 1:
                # What it has learnt may be the cause of its mistake.
                self.appearance, self._looks = Appearance(), np.ones((self.digits, 10))
            self._odometer.start_at(count, present=time is None)
            self._proofs.grant(count)
            self._published, self._below = count, 0
            self._time = self._time if time is None else time

    def _read(self, predictions: Sequence[Prediction]) -> tuple[float | None, str, str | None]:
        if len(predictions) != self.digits:
            raise UserError(f"{self.name} has {self.digits} digits, but was given {len(predictions)} predictions.")
        if fault := next((p.status for p in predictions if p.status not in _READABLE), None):
            return None, fault, None
        with self._lock:
            still = self._are_still(predictions)
            found = self._decode(predictions, still)
            count, clear = _choice(found, between=self.rising and bool(still[-1]))
            digits, confidence = self._odometer.may_show(count), fmean(self._confidences)
            proven = self._proofs(count, digits, found.witnessed[0], self._looks, predictions, still, confidence)
            self._best, clear = count, clear and proven
            clear, detail = self._publish(count) if clear and self.rising else (clear, None)
        sign = -1 if not self.rising and any(p.label == "-" for p in predictions) else 1
        return sign * count / 10**self.decimals if self.decimals else sign * count, "ok" if clear else "unsure", detail

    def _are_still(self, predictions: Sequence[Prediction]) -> Flags:
        pictures, still = [coarse(signature(p.frame.image)) for p in predictions], np.zeros(self.digits, bool)
        if self._pictures:
            still = ~np.array(list(map(has_changed, self._pictures, pictures)))
        self._pictures = [self._pictures[wheel] if still[wheel] else x for wheel, x in enumerate(pictures)]
        return still

    def _decode(self, predictions: Sequence[Prediction], still: Flags) -> Hypotheses:
        guesses = np.stack([_digits(p) for p in predictions])
        now = predictions[0].frame.time
        passed = math.inf if self._time is None or now < self._time else now - self._time
        gap = passed > max(_GAP_S, _GAP * median(self._intervals or [0]))
        if passed < math.inf:
            self._intervals.append(passed)
        self._time = now
        most = 1 + self._max_rate * 10**self.decimals * passed / 3600 if self._max_rate else math.inf
        if self.rising and self.digits > 1 and not still.all():
            self._looks = self.appearance([p.frame.image for p in predictions], guesses)
        self._confidences.append(guesses.max(1).mean())
        return self._odometer(weighed(guesses, self._looks), still, most, fmean(self._confidences), gap=gap)

    def _publish(self, count: int) -> tuple[bool, str | None]:
        """Whether a clear reading may be `ok`. One below the last must prove itself, and is then explained."""
        last, size, detail = self._published, self._odometer.size, None
        if last is not None and count < last:
            self._below += 1
            if (count - last) % size < size // 10:
                detail = "the meter has rolled over"
            elif self._below >= (_FALL_AFTER if last - count >= 10 else _SLIP_AFTER):
                detail = "the reading before was wrong, or the meter has been replaced"
            else:
                return False, None
        self._published, self._below = count, 0
        return True, detail


def _digits(prediction: Prediction) -> Chances:
    chances = np.zeros(10)
    for label, chance in prediction.top_k:
        if (digit := digit_of(label)) is not None:
            chances[digit] += chance
    return chances + max(0.0, 1 - chances.sum()) / 10


def _choice(found: Hypotheses, *, between: bool) -> tuple[int, bool]:
    """The likeliest reading, and whether it is clear. A last wheel that may be `between` digits gives the lower."""
    best, proven = int(found.counts[0]), found.chances * (found.ages >= PROVEN)
    if not found.settled[0, :-1].all() or proven[abs(found.counts - best) < 10].sum() < _CLEAR:
        return best, False
    lower, own, higher = (proven[found.counts == best + step].sum() for step in (-1, 0, 1))
    if between and own < _LAST_WHEEL <= own + max(lower, higher):
        return best - 1 if lower > higher else best, True
    return best, bool(own >= _LAST_WHEEL)
