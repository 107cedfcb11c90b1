"""Whether a camera has stopped giving new pictures."""

import zlib
from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from edgeunidg.streams.sources.fingerprints import Fingerprint
from edgeunidg.types import Floats, Pixels

_STUCK_FRAMES, _FEWEST_FRAMES, _STUCK_S = 150, 10, 10.0
_ROWS = 128  # that are read
_RENDERINGS, _ROUNDING = 16, 20  # of one picture by a codec, and the grey levels by which they may differ
_KEYFRAMES, _PATIENCE = 32, 8  # that are remembered, and that may differ while a rate control hunts
_RECURS, _PROOF = 0.3, 0.9  # of a keyframe's grain, and the sum of such shares
_IDENTICAL = 10  # keyframes in a row, without grain
_STIRRED = 32  # grey levels in a cell, which is more than two renderings differ by


def _has_lasted(frames: int, seconds: float) -> bool:
    return frames >= _STUCK_FRAMES or (frames >= _FEWEST_FRAMES and seconds >= _STUCK_S)


class Repeats:
    """A sensor's noise changes every frame. But an unseen codec can repeat a still scene for a while, so this waits."""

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
        return _has_lasted(self._count, time - self._since)

    def _is_like_last(self, rows: list[Pixels]) -> bool:
        if [x.shape for x in rows] != [x.shape for x in self._last]:
            return False
        return all(abs(x.astype(np.int16) - y).max() <= _ROUNDING for x, y in zip(rows, self._last, strict=True))


class Recurrences:
    """For a stream with keyframes. The frames between them repeat a still scene whether it is live or not."""

    def __init__(self) -> None:
        self._cells: Sequence[Floats] = []
        self._last: Fingerprint | None = None
        self._grains = deque[set[int]](maxlen=_KEYFRAMES)
        self._count, self._since = 0, 0.0
        self._proof, self._identical = 0.0, 0
        self._hits, self._misses = 0, 0  # keyframes in a row that recurred, and then those that did not

    def is_stuck(self, cells: Sequence[Floats], keyframe: Fingerprint, time: float) -> bool:
        """For each frame in turn, with the cells of its parts."""
        if self._has_stirred(cells):
            self._grains.clear()
            self._count, self._since, self._proof, self._identical = 0, time, 0.0, 0
        if self._last is None or keyframe.number != self._last.number:
            self._compare(keyframe)
        self._cells, self._last, self._count = cells, keyframe, self._count + 1
        return self._proof >= _PROOF and _has_lasted(self._count, time - self._since)

    def _has_stirred(self, cells: Sequence[Floats]) -> bool:
        if [x.shape for x in cells] != [x.shape for x in self._cells]:
            return True
        return any(abs(x - y).max() > _STIRRED for x, y in zip(cells, self._cells, strict=True))

    def _compare(self, keyframe: Fingerprint) -> None:
        last, grain = self._last, set(keyframe.grain)
        if last and keyframe.number < last.number:  # a video that is played again has the same noise again
            self._grains.clear()
        same = last is not None and keyframe.whole is not None and keyframe.whole == last.whole
        self._identical = self._identical + 1 if same else 0
        share = max((len(grain & x) / len(grain) for x in self._grains if grain), default=0.0)
        self._grains.append(grain)
        self._weigh(1.0 if self._identical >= _IDENTICAL else share)

    def _weigh(self, share: float) -> None:
        """The more steadily they have recurred, the sooner it means life that they do not."""
        if share >= _RECURS:
            self._proof, self._hits, self._misses = self._proof + share, 1 if self._misses else self._hits + 1, 0
        else:
            self._misses += 1
            if self._misses > max(1, _PATIENCE - self._hits):
                self._proof = 0.0
