"""Encoding a frame once.

While the evidence is clear, one encoder leads, and the other reads only the frames that check it. Otherwise both read
every frame. It takes torch's tensors and numpy's arrays alike: `xp` is their library.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

UNDECIDED = 0.5
GOLDEN = (5**0.5 - 1) / 2  # its multiples are spread evenly over the frames of any number of regions
_CLEAR = 0.97  # of the recent checks, that an encoder must have won
_CHECKED_SHARE = 1 / 8
_NEITHER, _FROZEN, _ADAPTED = range(3)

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
    def __init__(self, state: NDArray[np.int64]) -> None:
        """It keeps the frames seen and the leader in `state`, which starts as two zeros."""
        self._state = state

    def choose(self, wins: float) -> None:
        """`wins` is the share of the recent checks that the adapted encoder has won."""
        self._state[1] = _ADAPTED if wins > _CLEAR else _FROZEN if wins < 1 - _CLEAR else _NEITHER

    def read(self, xp: Any, images: Any, frozen: Encoder, adapted: Encoder | None) -> Features:
        """Of the stream's next frames. `adapted` is None if that encoder can never differ from `frozen`."""
        seen, leader = self._state.tolist()
        self._state[0] += len(images)
        if adapted is None or leader == _NEITHER:
            return Features(features := frozen(images), adapted(images) if adapted else features)
        checked = np.arange(seen, seen + len(images)) * GOLDEN % 1 < _CHECKED_SHARE
        if leader == _FROZEN:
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
