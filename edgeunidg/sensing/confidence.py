"""Confidence, which is the chance that a label is right at this site.

The label's log-odds are scaled by a factor that is learnt from the examples. Each of people's newest, audits too, is
labelled by a head that was fitted without it and its views, and the factor is the one that best explains which of those
were right. A log-normal prior holds it back while the examples are few or all easy. `familiarity` gives two more
factors, for a strange picture and for a strange site. Without a model, the odds are those against the second-best
class.
"""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.sensing.familiarity import Strangeness, caution, untaught_strangeness
from edgeunidg.sensing.odometer import Chances
from edgeunidg.teaching.head import Head
from edgeunidg.teaching.odds import Odds, fit_scale, log_odds, scaled
from edgeunidg.types import Floats

_FROM_NOTHING, _FROM_WORDS = 0.7, 0.55  # the prior's centre without a model: with people's labels, and a teacher's
_A_SLIP = 18.0  # how much the second shrinks, for the chance that a left-out example of the teacher's is missed
_UNDERSTATED, _FEW = 0.2, 60
"""Without a model, a head of so few examples is better than it seems with one left out, by this share of the odds.

With twice as many, nothing is made up for."""
_WORST_OVER_MEAN = 10  # among `ok` labels, the greatest chance of being wrong over the mean one


def least_confidence(max_error: float) -> float:
    """From which a label is `ok`, if this share of those may be wrong. It is never more likely wrong than right."""
    return max(0.5, 1 - _WORST_OVER_MEAN * max_error)


class Calibration:
    """For one head, or for a model without one."""

    def __init__(self, head: Head | None, strangeness: Strangeness | None) -> None:
        self.head, self._scale = head, 1.0
        # Ridge regression gives the classes that it rules out a score of about nothing, however sure it is.
        self._runner_up = head is not None and not head.corrects
        if head:
            tried, by_people = head.left_out, ~head.left_out.easy  # a teacher knows nothing of the pictures between
            guesses = tried.probabilities.argmax(1)
            odds = log_odds(tried.probabilities, guesses, runner_up=self._runner_up)
            if strangeness:
                untaught = untaught_strangeness(strangeness(tried.features), head.beyond_usual(tried.likeness))
                odds = scaled(odds, caution(untaught))
            right = guesses == tried.labels
            if not head.corrects:
                odds /= 1 + _UNDERSTATED * np.clip(2 - len(odds) / _FEW, 0, 1)
            self._scale = fit_scale(odds[by_people], right[by_people], _prior_scale(head))

    def __call__(self, own: Floats, smoothed: Floats, cautions: Floats) -> Chances:
        """The smoothed probabilities in the same order, with the best one as the chance that it is right.

        Frames that agree mostly share their mistakes, so smoothing may choose a label but does not make it surer.
        """
        best = smoothed.argmax(1)
        if smoothed.shape[1] < 2:
            return smoothed.astype(float)
        alone, together = (log_odds(x, best, runner_up=self._runner_up) for x in (own, smoothed))
        odds = scaled(np.minimum(together, np.maximum(alone, together / 2)), self._scale * cautions)
        return _with_odds(smoothed, best, odds)

    def no_surer_than(self, chances: Chances, other: Floats, caution: float) -> Chances:
        """One picture's, given the probabilities of another view of it. If the two disagree, the odds are even."""
        best = chances[None].argmax(1)
        odds = self._scale * caution * log_odds(other, best, runner_up=self._runner_up).clip(min=0)
        lowered = _with_odds(chances[None], best, odds)[0]
        return lowered if lowered.max() < chances.max() else chances


def _prior_scale(head: Head) -> float:
    tried = head.left_out
    if head.softening:  # its sharpening also magnifies a correction's error
        return float(head.softening.temperatures(tried.probabilities).mean()) ** -0.5
    if not tried.easy.any():
        return _FROM_NOTHING
    # If even the teacher's clear pictures are hard to tell apart, its words do not fit what the camera sees.
    slips = 1 - tried.probabilities[tried.easy, tried.labels[tried.easy]].mean()
    from_words = _FROM_WORDS / (1 + _A_SLIP * slips)
    return float(from_words + (_FROM_NOTHING - from_words) * head.examples.vouched)


def _with_odds(probabilities: Floats | Chances, best: NDArray[np.intp], odds: Odds) -> Chances:
    """The other classes share what is left, in the proportions that they had."""
    rows, chance = np.arange(len(best)), np.exp(-np.logaddexp(0, -odds))
    others = probabilities.astype(float).clip(min=1e-30)
    others[rows, best] = 0
    calibrated = others * ((1 - chance) / others.sum(1))[:, None]
    calibrated[rows, best] = chance
    return calibrated
