"""Decoding a meter's wheels together, over time.

It is a hidden Markov model over whole readings, of which only the likeliest few are kept. A reading is likelier the
better it fits the wheels, and the more its step is like the meter's recent ones. Around a carry, a wheel may show its
neighbour. Any reading can also start afresh at a fixed cost, so a wrong one is never kept for good.

A reading is clear only if each higher wheel has shown its digit clearly of late, or was confirmed by a carry or a
person. The same doubtful picture seen again settles nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
"""Readings, in steps of the last wheel."""
Chances = NDArray[np.float64]
Flags = NDArray[np.bool_]

PROVEN = 4
"""The frames that a reading must have explained, from the start or from a jump."""
_KEPT = 20  # hypotheses
_NEXT = np.arange(13)  # the steps that are always tried
_MISREAD = 0.03  # the chance of any other digit, however sure the classifier is
_TURNING = 0.1  # the chance that a wheel shows its neighbour, just before or after a carry
_MEMORY = 0.98  # of the steps that the meter has taken
_SIMILAR = (0.04, 1, 0.04)  # a step also speaks for the sizes next to it
_JUMP = 17.0  # what it costs, in nats, to leave every hypothesis: after a wrong start, or for a new meter
_UNSEEN = 5.0  # what it costs that a wheel has turned, and its picture has not changed
_DOUBTFUL = 0.9  # a digit that costs less is one that the wheel may well show
_KEEPS = 0.4  # the share of its lead that a settled digit must keep
# With a model that is sure of its labels. With one that is not, the mean is longer and the lead greater:
_RATE = 0.24  # of the running mean of a wheel's costs
_LEAD = 1.25  # by which a digit must cost less than any other in that mean, for its wheel to be settled
# The most that a frame costs a hypothesis by misreading a wheel just as the frame before did:
_AGAIN = 3.0
_AGAIN_WITNESSED = 0.7  # if that wheel was seen to carry from one digit to the next, or was typed
_STILL_WITNESSED = 0.05  # and if its picture is also the same


class Hypotheses(NamedTuple):
    """The likeliest first."""

    counts: Counts
    chances: Chances
    ages: Counts
    """The frames that each has explained since it began."""
    witnessed: Flags
    """[hypotheses, wheels], as is the next."""
    settled: Flags
    costs: Chances
    """[hypotheses, wheels, 10]: what the wheel's digit has lately cost, and each digit so many above it."""


class Odometer:
    def __init__(self, wheels: int, *, rising: bool) -> None:
        self.size, self._rising = 10**wheels, rising
        self._places = 10 ** np.arange(wheels)[::-1]
        # Steps are counted in bins that grow: 0, 1, 2, 3, 4 to 5, 6 to 7, 8 to 10, and so on.
        self._bins = np.unique((2 ** np.arange(-2, self.size.bit_length() + 1, 0.5)).round().astype(int))
        self._steps = np.zeros(len(self._bins) - 1)
        self._shown = np.full(wheels, -1)
        self._held: Hypotheses | None = None

    def start_at(self, count: int, *, present: bool) -> None:
        """From a reading that is known. One that is not the `present` one has yet to be borne out."""
        counts, known = np.array([count % self.size]), np.full((1, len(self._places)), present)
        if not present:
            self._shown = self._digits(counts)[0]
        ages, costs = np.array([PROVEN if present else 0]), np.zeros((*known.shape, 10))
        self._held = Hypotheses(counts, np.ones(1), ages, known, known, costs)

    def __call__(self, digits: Chances, still: Flags, most: float, confidence: float, *, gap: bool) -> Hypotheses:
        """`digits` is [wheels, 10], and `still` says which wheels' pictures are as they were.

        Since the last frame the meter has moved by at `most` so much. After a `gap`, its usual steps say nothing.
        `confidence` is the model's mean one.
        """
        digits = (1 - _MISREAD) * digits + _MISREAD / 10
        before, self._shown = self._shown, digits.argmax(1)
        counts, repeated = self._candidates(digits), before == self._shown
        plain, costs = self._misreading(counts, digits)
        fresh = -plain[..., 0].sum(1)
        scores, ages = fresh, np.ones(len(counts), int)
        witnessed = settled = np.zeros(costs.shape[:2], bool)
        if held := self._held:
            kept = self._digits(counts)[:, None] == self._digits(held.counts)  # [counts, held, wheels]
            paid = _paid(costs[..., 0], costs[..., 0] < plain[..., 0], kept & repeated, still, held.witnessed)
            paid += _UNSEEN * (~kept & repeated & still).sum(2)
            steps = self._distance(held.counts, counts[:, None])
            paths = np.log(held.chances) + self._log_chance(steps, most, gap=gap) - paid
            rows, parents = np.arange(len(counts)), paths.argmax(1)
            scores = np.logaddexp(np.logaddexp.reduce(paths, 1), fresh - _JUMP)
            follows, taken = paths[rows, parents] > fresh - _JUMP, steps[rows, parents]
            ages = np.where(follows, held.ages[parents] + 1, 1)
            # What is known of a wheel holds for as long as it stands, or is moved only by carries.
            holds = follows[:, None] & (taken[:, None] < self._places)
            carried = (self._digits(held.counts[parents]) == before) & (self._digits(counts) == self._shown) & ~repeated
            witnessed, settled = holds & (held.witnessed[parents] | carried), holds & held.settled[parents]
            share = holds * (1 - np.maximum(_RATE * confidence**2, 1 / ages))[:, None]
            costs += share[..., None] * (held.costs[parents] - costs)
            if follows[best := scores.argmax()] and not gap:
                self._steps *= _MEMORY
                self._steps[self._bin(taken[best])] += 1
        chances = np.exp(scores - np.logaddexp.reduce(scores)).clip(min=1e-30)
        order = np.argsort(-scores)[:_KEPT]
        found = Hypotheses._make(x[order] for x in (counts, chances, ages, witnessed, settled, costs))
        self._held = self._reviewed(found, _LEAD / confidence)
        return self._held

    def may_show(self, count: int) -> Flags:
        """[wheels, 10]: each wheel's digit at this reading, and around a carry its neighbour."""
        counts, each = np.array([count]), np.eye(10, dtype=bool)
        return each[self._digits(counts)[0]] | each[(self._digits(counts) + self._turns(counts))[0] % 10]

    def _reviewed(self, found: Hypotheses, lead: float) -> Hypotheses:
        """A wheel that stands is judged by the mean of its costs. Their sum would take one mistake for many."""
        above = np.where(found.witnessed | (self._places == 1), 0, found.costs.argmin(2))
        counts = (self._digits(found.counts) + above) % 10 @ self._places
        costs = np.take_along_axis(found.costs, (above[..., None] + np.arange(10)) % 10, 2)
        was_settled = found.settled & (above == 0) & (found.ages > PROVEN)[:, None]
        leads = costs[..., 1:].min(2) - costs[..., 0] > np.where(was_settled, _KEEPS * lead, lead)
        return found._replace(counts=counts, settled=found.witnessed | leads, costs=costs)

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

    def _misreading(self, counts: Counts, digits: Chances) -> tuple[Chances, Chances]:
        """[counts, wheels, 10]: what each wheel's digit costs beside its likeliest, and each digit so many above it.

        Around a carry, a wheel that shows its neighbour speaks for its own digit. The first result is without that.
        """
        above, turn = np.arange(10), self._turns(counts)
        chances = digits[np.arange(len(digits))[:, None], (self._digits(counts)[..., None] + above) % 10]
        neighbour = (above == turn[..., None] % 10) & (above > 0)
        turning = np.where(neighbour, _MISREAD / 10, chances)
        turning[..., 0] = np.maximum(chances[..., 0], _TURNING * (chances * neighbour).sum(2))
        return np.log(digits.max(1)[:, None] / chances), np.log(digits.max(1)[:, None] / turning)

    def _turns(self, counts: Counts) -> Counts:
        """[counts, wheels]: 1 for a wheel that is about to carry, and -1 for one that just has."""
        below = counts[:, None] % self._places
        return np.where(self._places > 1, (below == self._places - 1).astype(int) - (below == 0), 0) * self._rising

    def _log_chance(self, steps: Counts, most: float, *, gap: bool) -> Chances:
        widths, sizes = np.diff(self._bins), self._bins[:-1] + 1
        mass = widths / sizes if gap else np.convolve(self._steps, _SIMILAR, "same") + widths / sizes**2.3
        return np.where(steps <= most, np.log(mass / mass.sum() / widths)[self._bin(steps)], -np.inf)

    def _bin(self, steps: Counts) -> Counts:
        return np.searchsorted(self._bins, steps, "right") - 1

    def _distance(self, before: Counts, after: Counts) -> Counts:
        return (after - before) % self.size if self._rising else abs(after - before)

    def _digits(self, counts: Counts) -> Counts:
        return counts[:, None] // self._places % 10


def _paid(costs: Chances, turning: Flags, again: Flags, still: Flags, witnessed: Flags) -> Chances:
    """[counts, hypotheses]: for all the wheels. A mistake that is made `again` is less of a surprise.

    Only one wheel is excused for having been witnessed, or a new meter would pass for the old one.
    """
    news = np.where(still & (turning | (costs < _DOUBTFUL)), 0, costs)  # a doubtful picture stays doubtful
    paid = np.where(again, np.minimum(news, _AGAIN)[:, None], costs[:, None])
    excused = (paid - np.where(still, _STILL_WITNESSED, _AGAIN_WITNESSED)).clip(min=0) * (again & witnessed)
    return paid.sum(2) - excused.max(2)
