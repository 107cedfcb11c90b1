"""Decoding a meter's wheels together, over time. docs/values.md has the method.

It is a hidden Markov model over whole readings, of which only the likeliest few are kept.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
"""Readings, in steps of the last wheel."""
Chances = NDArray[np.float64]
Flags = NDArray[np.bool_]

_KEPT = 20  # hypotheses
_NEXT = np.arange(13)  # the steps that are always tried
_MISREAD = 0.03  # the chance of any other digit, however sure the classifier is
_TURNING = 0.3  # the chance that a wheel shows its neighbour, just before or after a carry
_MEMORY = 0.98  # of the steps that the meter has taken
_JUMP = 17.0  # what it costs, in nats, to leave every hypothesis: after a wrong start, or for a new meter
_UNSEEN = 5.0  # what it costs that a wheel has turned, and its picture has not changed
_FLICKER = 0.35  # the share of the frames in which a standing wheel may change its label
_DOUBTFUL = 1.5  # a digit that costs less is one that the wheel may well show
# The most that a frame costs a hypothesis by misreading a wheel just as the frame before did:
_AGAIN = 3.0
_AGAIN_WITNESSED = 0.7  # if that wheel reached its digit by a carry, or was typed
_STILL_WITNESSED = 0.05  # and if its picture is also the same


class Hypotheses(NamedTuple):
    """The likeliest first."""

    counts: Counts
    chances: Chances
    ages: Counts
    """The frames that each has explained since it began."""
    witnessed: Flags
    """[hypotheses, wheels]"""


class Odometer:
    def __init__(self, wheels: int, *, rising: bool) -> None:
        self.size, self._rising = 10**wheels, rising
        self._places = 10 ** np.arange(wheels)[::-1]
        # Steps are counted in bins of 0, 1, 2 to 3, 4 to 7 and so on.
        self._widths = np.array([1, *(2**bit for bit in range(self.size.bit_length()))])
        self._steps = np.zeros(len(self._widths))
        self._shown = np.full(wheels, -1)
        self._held: Hypotheses | None = None
        self._flickers = deque[Flags](maxlen=20)

    @property
    def flickers(self) -> bool:
        """Whether a wheel that stands still keeps being read otherwise, and no carry has told its digit."""
        if not (self._held and self._flickers):
            return False
        return bool(((np.mean(self._flickers, 0) > _FLICKER) & ~self._held.witnessed[0])[:-1].any())

    def start_at(self, count: int, age: int) -> None:
        """From a reading that is known. One without an age is from before, and has yet to be borne out."""
        witnessed = np.full((1, len(self._places)), age > 0)
        if not age:
            self._shown = self._digits(np.array([count]))[0]
        self._held = Hypotheses(np.array([count % self.size]), np.ones(1), np.array([age]), witnessed)

    def __call__(self, digits: Chances, still: Flags, most: float, *, gap: bool) -> Hypotheses:
        """`digits` is [wheels, 10], and `still` says which wheels' pictures are as they were.

        Since the last frame the meter has moved by at `most` so much. After a `gap`, its usual steps say nothing.
        """
        digits = (1 - _MISREAD) * digits + _MISREAD / 10
        repeated, self._shown = digits.argmax(1) == self._shown, digits.argmax(1)
        counts = self._candidates(digits)
        costs = self._misreading(counts, digits)
        fresh = -costs.sum(1)
        scores, ages, witnessed = fresh, np.ones(len(counts), int), np.zeros(costs.shape, bool)
        if held := self._held:
            kept = self._digits(counts)[:, None] == self._digits(held.counts)  # [counts, held, wheels]
            paid = _paid(costs, kept & repeated, still, held.witnessed)
            paid += _UNSEEN * (~kept & repeated & still).sum(2)
            steps = self._distance(held.counts, counts[:, None])
            paths = np.log(held.chances) + self._log_chance(steps, most, gap=gap) - paid
            rows, parents = np.arange(len(counts)), paths.argmax(1)
            scores = np.logaddexp(np.logaddexp.reduce(paths, 1), fresh - _JUMP)
            follows = paths[rows, parents] > fresh - _JUMP
            ages = np.where(follows, held.ages[parents] + 1, 1)
            carried = ~kept[rows, parents] & ~repeated & (steps[rows, parents, None] < self._places)
            witnessed = follows[:, None] & (carried | held.witnessed[parents] & kept[rows, parents])
            best = scores.argmax()
            self._flickers.append(kept[best, 0] & ~repeated)
            if follows[best] and not gap:
                self._steps *= _MEMORY
                self._steps[int(steps[best, parents[best]]).bit_length()] += 1
        order = np.argsort(-scores)[:_KEPT]
        chances = np.exp(scores[order] - np.logaddexp.reduce(scores)).clip(min=1e-30)
        self._held = Hypotheses(counts[order], chances, ages[order], witnessed[order])
        return self._held

    def _candidates(self, digits: Chances) -> Counts:
        """What the wheels show, what follows from each hypothesis, and the two joined at a wheel."""
        shown, scores = np.zeros(1, int), np.zeros(1)
        for wheel in np.log(digits):
            shown, scores = (10 * shown[:, None] + np.arange(10)).ravel(), (scores[:, None] + wheel).ravel()
            best = np.argsort(-scores)[:_KEPT]
            shown, scores = shown[best], scores[best]
        found = [shown]
        if held := self._held:
            found.append(held.counts[:, None] + (_NEXT if self._rising else np.r_[-_NEXT, _NEXT]))
            before = held.counts[:5, None, None]
            found.append(before + (shown[:5, None] - before) % self._places)
        return np.unique(np.concatenate([part.ravel() for part in found]) % self.size)

    def _misreading(self, counts: Counts, digits: Chances) -> Chances:
        """[counts, wheels]: what it costs that each wheel shows what it does, beside its likeliest digit."""
        own, wheels = self._digits(counts), np.arange(len(digits))
        below = counts[:, None] % self._places
        turn = np.where(self._places > 1, (below == self._places - 1).astype(int) - (below == 0), 0) * self._rising
        chances = np.maximum(digits[wheels, own], _TURNING * digits[wheels, (own + turn) % 10])
        return np.log(digits.max(1) / chances)

    def _log_chance(self, steps: Counts, most: float, *, gap: bool) -> Chances:
        bins = np.arange(len(self._widths))
        mass = np.ones(len(bins)) if gap else self._steps + 0.4**bins
        chances = (mass / mass.sum() / self._widths)[np.frexp(steps)[1]]
        return np.where(steps <= most, np.log(chances), -np.inf)

    def _distance(self, before: Counts, after: Counts) -> Counts:
        return (after - before) % self.size if self._rising else abs(after - before)

    def _digits(self, counts: Counts) -> Counts:
        return counts[:, None] // self._places % 10


def _paid(costs: Chances, again: Flags, still: Flags, witnessed: Flags) -> Chances:
    """[counts, hypotheses]: for all the wheels. A mistake that is made `again` is less of a surprise.

    Only one wheel is excused for having been witnessed, or a new meter would pass for the old one.
    """
    settled = np.where(still & (costs < _DOUBTFUL), 0, costs)  # to see a doubtful picture again settles nothing
    paid = np.where(again, np.minimum(settled, _AGAIN)[:, None], costs[:, None])
    excused = (paid - np.where(still, _STILL_WITNESSED, _AGAIN_WITNESSED)).clip(min=0) * (again & witnessed)
    return paid.sum(2) - excused.max(2)
