"""Whether a camera has stopped giving new pictures."""

import zlib
from collections import deque
from collections.abc import Iterable

import numpy as np

from edgeunidg.types import Pixels

_STUCK_FRAMES, _FEWEST_FRAMES, _STUCK_S = 150, 10, 10.0
_ROWS = 128  # that are read
_RENDERINGS, _ROUNDING = 16, 20  # of one picture by a codec, and the grey levels by which they may differ


class Repeats:
    """A sensor's noise changes every frame. But a codec can repeat a still scene for some seconds, so this waits."""

    def __init__(self) -> None:
        self._last: list[Pixels] = []
        self._marks = deque[list[int]](maxlen=_RENDERINGS)
        self._count, self._since = 0, 0.0

    def is_stuck(self, images: Iterable[Pixels], time: float) -> bool:
        rows = [image[:: -(-len(image) // _ROWS)].copy() for image in images]
        marks = [zlib.crc32(x.data) for x in rows]
        if self._marks and marks == self._marks[-1]:
            self._count += 1
        else:
            # After each keyframe, a codec goes through the same renderings of a frozen picture again.
            if marks not in self._marks or not self._is_like_last(rows):
                self._count, self._since = 1, time
            self._marks.append(marks)
        self._last = rows
        return self._count >= _STUCK_FRAMES or (self._count >= _FEWEST_FRAMES and time - self._since >= _STUCK_S)

    def _is_like_last(self, rows: list[Pixels]) -> bool:
        if [x.shape for x in rows] != [x.shape for x in self._last]:
            return False
        return all(abs(x.astype(np.int16) - y).max() <= _ROUNDING for x, y in zip(rows, self._last, strict=True))
