"""Whether a region shows something like what the model was trained on or taught, and the caution that follows.

A region is unfamiliar when the recent mean of its pictures' strangeness passes a limit, or rises well above its own
usual level.
"""

import numpy as np

from edgeunidg.sensing.recent_mean import RecentMean
from edgeunidg.teaching.strangeness import AT_HOME
from edgeunidg.types import Floats

_RATE, _USUAL_RATE = 0.15, 0.005
_LIMIT, _RISE, _HYSTERESIS = 0.95, 0.6, 0.15
_UNLIKE = 1.5  # the strangeness of a picture that has nothing in common with an example
_RESIDUAL_AT_HOME, _FADING_AT_HOME = 2.0, 0.55
_SITE_AT_HOME, _SITE_PICTURES = 0.5, 30  # the same for the mean over a site, and the pictures that it goes by


def strangeness_of(residuals: Floats, fading: Floats) -> Floats:
    """Without a model, a picture is strange for what it has beyond the examples, or for what it has lost."""
    away = np.maximum(residuals / _RESIDUAL_AT_HOME, fading / _FADING_AT_HOME)
    return (AT_HOME * away**2).clip(max=_UNLIKE)


def untaught_strangeness(strangeness: Floats, likeness: Floats) -> Floats:
    """What the examples leave of it. `likeness` is to the nearest one, and 1 for the same picture."""
    return np.minimum(strangeness, _UNLIKE * (1 - likeness))


def caution(strangeness: Floats, of_site: Floats) -> Floats:
    """From 0 to 1: how much of a model's log-odds holds for such pictures, at a site that is so strange on the whole.

    Where most pictures are strange, a model is wrong about the homely ones too.
    """
    for_pictures = (AT_HOME / strangeness.clip(min=AT_HOME)) ** 2
    return for_pictures * (_SITE_AT_HOME / of_site.clip(min=_SITE_AT_HOME)) ** 6


class SiteStrangeness(RecentMean):
    """The mean over a site's last pictures. Until it has seen some, it is taken to be a little away from home."""

    def __init__(self) -> None:
        super().__init__(_SITE_AT_HOME, 1, _SITE_PICTURES)

    def add(self, value: float) -> None:
        super().add(min(value, 1.0))


class Familiarity:
    """One region's. A single odd frame is common, so this goes by the last few."""

    def __init__(self) -> None:
        self._level, self._usual, self._seen, self.strange = 0.6, AT_HOME, 0, False

    def is_strange(self, strangeness: float) -> bool:
        self._seen += 1
        self._level += max(_RATE, 1 / (self._seen + 1)) * (strangeness - self._level)
        limit = min(_LIMIT, max(0.0, self._usual) + _RISE)
        self.strange = self._level > limit - _HYSTERESIS * self.strange
        if not self.strange:
            self._usual += max(_USUAL_RATE, 1 / (self._seen + 10)) * (strangeness - self._usual)
        return self.strange
