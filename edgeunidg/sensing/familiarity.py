"""Whether a region shows something like what the model was trained on.

A picture's strangeness is `(1 - c / usual c) + r / (3 v)`, from its frozen unit feature. `c` is the cosine to the
nearest class prototype, with the prototypes' mean taken from both. `r` is the share of the feature that lies outside
the span of the prototypes, and `v` is the variance within a class. A region is unfamiliar when its recent mean passes a
limit, or rises well above its own usual level.
"""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.backends.base import SourceFeatures
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats

_RATE, _USUAL_RATE = 0.15, 0.005
_LIMIT, _RISE, _HYSTERESIS = 0.95, 0.6, 0.15
_AT_HOME = 0.35  # the strangeness up to which a model's own confidence holds
_UNLIKE = 1.5  # the strangeness of a picture that has nothing in common with an example
_RESIDUAL_AT_HOME, _FADING_AT_HOME = 2.0, 0.55
_SITE_AT_HOME, _SITE_PICTURES = 0.5, 30  # the same for the mean over a site, and the pictures that it goes by


def strangeness_of(residuals: Floats, fading: Floats) -> Floats:
    """Without a model, a picture is strange for what it has beyond the examples, or for what it has lost."""
    away = np.maximum(residuals / _RESIDUAL_AT_HOME, fading / _FADING_AT_HOME)
    return (_AT_HOME * away**2).clip(max=_UNLIKE)


def untaught_strangeness(strangeness: Floats, likeness: Floats) -> Floats:
    """What the examples leave of it. `likeness` is to the nearest one, and 1 for the same picture."""
    return np.minimum(strangeness, _UNLIKE * (1 - likeness))


def caution(strangeness: Floats, of_site: Floats) -> Floats:
    """From 0 to 1: how much of a model's log-odds holds for such pictures, at a site that is so strange on the whole.

    Where most pictures are strange, a model is wrong about the homely ones too.
    """
    for_pictures = (_AT_HOME / strangeness.clip(min=_AT_HOME)) ** 2
    return for_pictures * (_SITE_AT_HOME / of_site.clip(min=_SITE_AT_HOME)) ** 6


def is_away(strangeness: Floats) -> NDArray[np.bool_]:
    return strangeness > _AT_HOME


class SiteStrangeness:
    """The mean over a site's last pictures. Until it has seen some, it is taken to be a little away from home."""

    def __init__(self) -> None:
        self.mean, self._seen = _SITE_AT_HOME, 1

    def add(self, strangeness: float) -> None:
        self._seen = min(self._seen + 1, _SITE_PICTURES)
        self.mean += (min(strangeness, 1.0) - self.mean) / self._seen


class Strangeness:
    """About 0.3 for the source's images, and 1 or more for a picture of none of its classes.

    Both of its parts are relative to what the source statistics say is usual, so one scale serves every model.
    """

    def __init__(self, source: SourceFeatures) -> None:
        prototypes = source.prototypes
        self._mean = prototypes.mean(0)
        self._directions, apart = _directions(prototypes, self._mean), ((prototypes - self._mean) ** 2).sum(1)
        within = (1 - (prototypes**2).sum(1)).clip(min=1e-3)  # a class's variance, as its features have unit length
        self._usual, self._within = np.sqrt(apart / (apart + within)).clip(min=1e-3), within.mean()
        self._span = np.linalg.qr(prototypes.T)[0].T.copy()

    def __call__(self, features: Floats) -> Floats:
        unit = _directions(features)
        cosines = dots(_directions(unit, self._mean), self._directions)
        lost = 1 - cosines.max(1) / self._usual[cosines.argmax(1)]
        outside = 1 - (dots(unit, self._span) ** 2).sum(1)
        return lost + outside / self._within / 3


def _directions(features: Floats, centre: Floats | float = 0.0) -> Floats:
    """Less the centre, at unit length."""
    centred = np.nan_to_num(features - centre, posinf=0, neginf=0)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)


class Familiarity:
    """One region's. A single odd frame is common, so this goes by the last few."""

    def __init__(self) -> None:
        self._level, self._usual, self._seen, self.strange = 0.6, _AT_HOME, 0, False

    def is_strange(self, strangeness: float) -> bool:
        self._seen += 1
        self._level += max(_RATE, 1 / (self._seen + 1)) * (strangeness - self._level)
        limit = min(_LIMIT, max(0.0, self._usual) + _RISE)
        self.strange = self._level > limit - _HYSTERESIS * self.strange
        if not self.strange:
            self._usual += max(_USUAL_RATE, 1 / (self._seen + 10)) * (strangeness - self._usual)
        return self.strange
