"""How unlike a model's training images a picture is.

Its strangeness is `(1 - c / usual c) + r / (3 v)`, from its frozen unit feature. `c` is the cosine to the nearest class
prototype, with the prototypes' mean taken from both. `r` is the share of the feature that lies outside the span of the
prototypes, and `v` is the variance within a class.
"""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.backends.base import SourceFeatures
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats

AT_HOME = 0.35
"""The strangeness up to which a model's own confidence holds."""


def is_away(strangeness: Floats) -> NDArray[np.bool_]:
    return strangeness > AT_HOME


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
