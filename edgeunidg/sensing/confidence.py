"""Confidence, which is the chance that a label is right at this site. docs/status.md has the method."""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.sensing.familiarity import Strangeness, caution
from edgeunidg.teaching.head import Head
from edgeunidg.types import Floats

_SCALES = np.geomspace(0.1, 10, 93)
_SPREAD = 0.7  # of the prior, in the scale's logarithm
_FROM_NOTHING = 0.75  # the prior's centre without a model
_WORST_OVER_MEAN = 10  # among `ok` labels, the greatest chance of being wrong over the mean one

Odds = NDArray[np.float64]
"""The logarithm of the odds on each picture's best class."""


def least_confidence(max_error: float) -> float:
    """From which a label is `ok`, if this share of those may be wrong. It is never more likely wrong than right."""
    return max(0.5, 1 - _WORST_OVER_MEAN * max_error)


def fit_scale(odds: Odds, right: NDArray[np.bool_], centre: float = 1.0) -> float:
    """The likeliest factor. Labels that are few, or all easy, leave it near the prior's `centre`."""
    losses = np.logaddexp(0, np.where(right, -1, 1) * _scaled(odds, centre * _SCALES[:, None])).sum(1)
    return centre * float(_SCALES[(losses + (np.log(_SCALES) / _SPREAD) ** 2 / 2).argmin()])


def log_odds(probabilities: Floats, labels: NDArray[np.intp], *, runner_up: bool = False) -> Odds:
    """Against all the other classes, or only the `runner_up`."""
    rows, others = np.arange(len(labels)), probabilities.astype(float)
    others[rows, labels] = 0
    against = others.max(1) if runner_up else others.sum(1)
    return np.log(probabilities[rows, labels].clip(min=1e-30) / against.clip(min=1e-30))


class Calibration:
    """For one head, or for a model without one."""

    def __init__(self, head: Head | None, strangeness: Strangeness | None) -> None:
        self.head, self._scale = head, 1.0
        # Ridge regression gives the classes that it rules out a score of about nothing, however sure it is.
        self._runner_up = head is not None and not head.corrects
        if head:
            tried = head.left_out
            guesses = tried.probabilities.argmax(1)
            odds = log_odds(tried.probabilities, guesses, runner_up=self._runner_up)
            if strangeness:
                odds = _scaled(odds, caution(strangeness(tried.features), tried.likeness))
            self._scale = fit_scale(odds, guesses == tried.labels, 1.0 if head.corrects else _FROM_NOTHING)

    def __call__(self, own: Floats, smoothed: Floats, cautions: Floats) -> Odds:
        """The smoothed probabilities in the same order, with the best one as the chance that it is right.

        Frames that agree mostly share their mistakes, so smoothing may choose a label but does not make it surer.
        """
        best, rows = smoothed.argmax(1), np.arange(len(smoothed))
        if smoothed.shape[1] < 2:
            return smoothed.astype(float)
        alone, together = (log_odds(x, best, runner_up=self._runner_up) for x in (own, smoothed))
        odds = _scaled(np.minimum(together, np.maximum(alone, together / 2)), self._scale * cautions)
        chance, others = np.exp(-np.logaddexp(0, -odds)), smoothed.astype(float).clip(min=1e-30)
        others[rows, best] = 0
        calibrated = others * ((1 - chance) / others.sum(1))[:, None]
        calibrated[rows, best] = chance
        return calibrated


def _scaled(odds: Odds, scale: Odds | Floats) -> Odds:
    """A label that is less likely than not stays as it is: a small scale would bring it nearer to even odds."""
    return np.where(odds > 0, scale * odds, odds)
