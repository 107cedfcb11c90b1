"""Confidence, which is the chance that a label is right at this site.

The label's log-odds are scaled by a factor that is learnt from the examples. Each of people's newest, audits too, is
labelled by a head that was fitted without it and its views, and the factor is the one that best explains which of those
were right. A log-normal prior holds it back while the examples are few or all easy. `familiarity` gives a second
factor, the caution about a strange picture or site. Without a model, the odds are those against the second-best class.

A label stays a guess unless people's examples bear it out. Descriptions cannot, as they may not fit what the camera
sees, and a handful of examples can only so far as they are `grounds` for it.
"""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.sensing.familiarity import caution, untaught_strangeness
from edgeunidg.sensing.odometer import Chances
from edgeunidg.teaching.classifier_head import ClassifierHead
from edgeunidg.teaching.correction_head import CorrectionHead
from edgeunidg.teaching.head import Encoded, Head
from edgeunidg.teaching.odds import Odds, Prior, chance_of, fit_scale, log_odds, scaled
from edgeunidg.teaching.snapshot import Snapshot
from edgeunidg.teaching.strangeness import Strangeness
from edgeunidg.types import Floats

_A_GUESS = 0.75  # the greatest confidence in a label that people's examples do not bear out
_HELD, _GRANTED = 0.8, 4  # the usual share of left-out examples that are right, and so many are granted
# A user's model may be sure or shy, but the head without one is the same at every site. A few dozen examples that
# happen to hold, or one slip among them, must not move it far.
_WITHOUT_MODEL = Prior(spread=0.3)


class Calibration:
    """For one head, or for a model without one."""

    def __init__(self, head: Head | None, strangeness: Strangeness | None) -> None:
        self.head, self._scale = head, 1.0
        self._without_model = isinstance(head, ClassifierHead)
        if head:
            tried, telling = head.left_out, head.left_out.telling
            guesses = tried.probabilities.argmax(1)
            odds, right = self._odds(tried.probabilities, guesses)[telling], (guesses == tried.labels)[telling]
            cautions = _left_out_cautions(head, strangeness)[telling]
            self._scale = fit_scale(odds, right, _prior(head, right), lambda x: self._factors(x, cautions))

    def __call__(self, own: Floats, smoothed: Floats, cautions: Floats) -> Chances:
        """The smoothed probabilities in the same order, with the best one as the chance that it is right.

        Frames that agree mostly share their mistakes, so smoothing may choose a label but does not make it surer.
        """
        best = smoothed.argmax(1)
        alone, together = self._odds(own, best), self._odds(smoothed, best)
        odds = scaled(np.minimum(together, np.maximum(alone, together / 2)), self._factors(self._scale, cautions))
        return _with_chance(smoothed, best, chance_of(odds))

    def after_second_look(self, chances: Chances, closer: Floats, cautions: Floats) -> Chances:
        odds = self._factors(self._scale, cautions) * self._odds(closer, chances.argmax(1))
        return _at_most(chances, chance_of(odds).clip(min=0.5))

    def borne_out(self, chances: Chances, pictures: Encoded, snapshot: Snapshot, cautions: Floats) -> Chances:
        """Lowered as far as people's examples leave each label a guess."""
        best = chances.argmax(1)
        odds = log_odds(chances, best)
        if snapshot.has_words:
            odds = np.minimum(odds, cautions * self._odds(snapshot.without_words(pictures), best))
        support = snapshot.grounds_for(pictures, best)
        return _at_most(chances, chance_of(odds * support.shares).clip(_A_GUESS, support.ceilings))

    def _odds(self, probabilities: Floats, labels: NDArray[np.intp]) -> Odds:
        """Ridge regression gives the classes that it rules out a score of about nothing, however sure it is."""
        return log_odds(probabilities, labels, runner_up=self._without_model)

    def _factors(self, scale: Odds | float, cautions: Floats) -> Odds:
        """Labels that hold lift the caution about a model, but never make it surer than it is at home."""
        if self._without_model:
            return scale * cautions.astype(float)
        return np.minimum(scale, 1) * cautions ** (1 / np.maximum(scale, 1))


def _left_out_cautions(head: Head, strangeness: Strangeness | None) -> Floats:
    """The examples stand for the site."""
    tried = head.left_out
    if strangeness is None:
        return np.ones(len(tried.labels), np.float32)
    nearness = head.beyond_usual(tried.likeness)
    untaught = untaught_strangeness(strangeness(tried.features), nearness)
    return caution(untaught, untaught_strangeness(untaught.clip(max=1).mean(keepdims=True), nearness))


def _prior(head: Head, right: NDArray[np.bool_]) -> Prior:
    """`right` says which of people's examples were labelled rightly when left out."""
    if not isinstance(head, CorrectionHead):
        return _WITHOUT_MODEL
    held = (right.sum() + _GRANTED) / (len(right) + _GRANTED)
    scale = min(1, held / _HELD) ** 2  # where many are missed, the features confuse the classes
    sharpening = head.softening.temperatures(head.left_out.probabilities).mean()  # which magnifies a correction's error
    return Prior(float(scale * sharpening**-0.5))


def _at_most(chances: Chances, limits: Chances) -> Chances:
    return np.where((limits < chances.max(1))[:, None], _with_chance(chances, chances.argmax(1), limits), chances)


def _with_chance(probabilities: Floats | Chances, best: NDArray[np.intp], chance: Chances) -> Chances:
    """The other classes share what is left, in the proportions that they had."""
    rows = np.arange(len(best))
    others = probabilities.astype(float).clip(min=1e-30)
    others[rows, best] = 0
    calibrated = others * ((1 - chance) / others.sum(1))[:, None]
    calibrated[rows, best] = chance
    return calibrated
