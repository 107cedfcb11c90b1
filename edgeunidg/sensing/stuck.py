"""Whether a camera has stopped giving new pictures."""

import zlib
from collections.abc import Iterable

import numpy as np

from edgeunidg.types import Pixels

_STUCK_FRAMES, _FEWEST_FRAMES, _STUCK_S = 150, 10, 10.0


class Repeats:
    """A sensor's noise changes every frame. But a codec can repeat a still scene for some seconds, so this waits."""

    def __init__(self) -> None:
        self._last: list[int] = []
        self._count, self._since = 0, 0.0

    def is_stuck(self, images: Iterable[Pixels], time: float) -> bool:
        marks = [zlib.crc32(np.ascontiguousarray(image[:: -(-len(image) // 128)]).data) for image in images]
        if marks != self._last:
            self._last, self._count, self._since = marks, 0, time
        self._count += 1
        return self._count >= _STUCK_FRAMES or (self._count >= _FEWEST_FRAMES and time - self._since >= _STUCK_S)
