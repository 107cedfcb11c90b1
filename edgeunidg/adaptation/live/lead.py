"""Encoding a frame once. One encoder leads, and the other reads only the few frames that check it.

It takes torch's tensors and numpy's arrays alike: `xp` is their library.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

CHECKED_SHARE = 1 / 8
_LEADS_FROM = 0.03  # the share of the distance to the prototypes that the adapted encoder must close
_GOLDEN = (5**0.5 - 1) / 2  # its multiples are spread evenly over the frames of any number of regions

Encoder = Callable[[Any], Any]


class Features(NamedTuple):
    """Each encoder's features of the same frames. A row of zeros is a frame that this encoder has not read."""

    frozen: Any
    adapted: Any


def was_read(features: Any) -> Any:
    return (features != 0).any(1)


def filled(xp: Any, features: Any, stand_in: Any) -> Any:
    return xp.where(was_read(features)[:, None], features, stand_in)


class Lead:
    def __init__(self, checked_share: float = CHECKED_SHARE) -> None:
        self._checked_share, self._frames = checked_share, 0
        self._adapted_leads = False

    def choose(self, frozen_distance: float, adapted_distance: float) -> None:
        """From the evidence: how far each encoder's features have lately been from the source's prototypes."""
        self._adapted_leads = frozen_distance - adapted_distance > _LEADS_FROM * frozen_distance

    def restart(self) -> None:
        self._frames = 0

    def read(self, xp: Any, images: Any, frozen: Encoder, adapted: Encoder | None) -> Features:
        """Of the stream's next frames. `adapted` is None if it is the same encoder as `frozen`."""
        checked = np.arange(self._frames, self._frames + len(images)) * _GOLDEN % 1 < self._checked_share
        self._frames += len(images)
        if adapted is None:
            return Features(features := frozen(images), features)
        if not self._adapted_leads:
            return Features(features := frozen(images), _some(xp, adapted, images, checked, features))
        features = adapted(images)
        broken = ~np.array(xp.isfinite(features).all(1).tolist())  # these get the frozen model's label
        return Features(_some(xp, frozen, images, checked | broken, features), features)


def _some(xp: Any, encoder: Encoder, images: Any, wanted: Any, like: Any) -> Any:
    if wanted.all():
        return encoder(images)
    features = xp.zeros_like(like)
    if rows := np.flatnonzero(wanted).tolist():
        features[rows] = encoder(images[rows])
    return features
