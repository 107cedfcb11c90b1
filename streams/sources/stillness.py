"""Whether a decoded picture shows anything new, judged without converting it."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.planes import planes_of
from edgeunidg.streams.sources.decoder import Picture

_LONGEST_S = 1.0  # so that even a change that is fainter than noise is seen
_PIXEL, _PATCH = 20, 2.5  # grey levels in one pixel, and in the mean of a patch. A codec's noise stays below these
_SIDE = 16  # of a patch
_ROWS = 16 * _SIDE  # at a time, which fit the CPU's cache


class Stillness:
    """Only between keyframes: in those, and in a stream that has none, noise is what shows that the camera is alive."""

    def __init__(self) -> None:
        self._shown: Picture | None = None
        self._shown_at = -math.inf

    def repeats(self, picture: Picture, allowed: bool) -> bool:
        """Whether the last picture that was shown can stand for this one. If not, this one is to be shown."""
        shown, now = self._shown, time.monotonic()
        if allowed and shown and now - self._shown_at < _LONGEST_S and _are_alike(shown, picture):
            return True
        self._shown, self._shown_at = picture if allowed and picture.keyframe else None, now
        return False


def _are_alike(shown: Picture, picture: Picture) -> bool:
    old, new = ((x.keyframe, x.damaged, x.frame.width, x.frame.height, x.frame.format.name) for x in (shown, picture))
    level = 2 ** max(0, picture.frame.format.components[0].bits - 8)
    return old == new and not any(
        _differ(before[top : top + _ROWS], after[top : top + _ROWS], level)
        for before, after in zip(planes_of(shown.frame), planes_of(picture.frame), strict=True)
        for top in range(0, len(before), _ROWS)
    )


def _differ(before: NDArray[Any], after: NDArray[Any], level: int) -> bool:
    """Brightly in a pixel, or faintly in a patch."""
    distance = np.maximum(before, after)
    distance -= np.minimum(before, after)
    if (largest := distance.max()) <= _PATCH * level or largest > _PIXEL * level:
        return bool(largest > _PIXEL * level)
    change = (after - before).view(f"i{after.itemsize}")  # it is too small to wrap around
    down, across = (side // _SIDE for side in change.shape)
    rows = change[: down * _SIDE, : across * _SIDE].reshape(down, _SIDE, across * _SIDE).sum(1, np.int16)
    patches = rows.reshape(down, across, _SIDE).sum(2)
    return bool(abs(patches).max(initial=0) > _PATCH * level * _SIDE**2)
