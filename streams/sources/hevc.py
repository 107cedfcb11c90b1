"""Finding the H.265 frames that have lost a part, which FFmpeg mostly decodes without a word.

After a hole it reads nonsense, and stops at a place that has nothing to do with where the slice ends. A whole frame is
read exactly to its end, and fills the picture. So a second decoder tries the frame with other endings.
"""

from collections import deque
from contextlib import suppress

import av
import numpy as np

from edgeunidg.pictures.planes import planes_of
from edgeunidg.streams.sources.nal import START, Bits

_VPS, _SPS, _PPS = 32, 33, 34
_JUNK = b"\xff" * 512
_ENDING_BYTES = 16
_OTHER_ENDINGS = [_JUNK, *(bytes([byte]) * 24 + _JUNK for byte in range(5, 255, 50))]
_LEAST_BYTES = 500  # a slice with a hole still has its first network packet
_MOST_SLICES = 4  # each costs a trial
_MARK = np.uint64(0x01F7_02C5_03A9_0063)  # no picture has these bytes in a row
_RAW_PICTURES = {"flags2": "showall", "skip_loop_filter": "all", "apply_cropping": "0"}
_SMALL_PIXELS = 640 * 480
_REMEMBERED = 64  # frames
_LEAST_ROWS = 4
_ABRUPT_SHARE = 1 / 8


class Inspector:
    def __init__(self, max_pixels: int) -> None:
        self._max_pixels = max_pixels
        self._context = self._new_context()
        self._parameter_sets: dict[tuple[int, int], bytes] = {}
        self._trust = 3  # plus the frames that were read to their end, less those that were not

    def standalone(self, units: list[bytes]) -> list[bytes]:
        """What `is_broken` needs to know of this packet. Give it all of them, in the order of decoding."""
        slices = []
        for unit in units:
            kind = unit[0] >> 1
            if len(unit) < 3 or unit[0] % 2 or unit[1] >> 3:  # FFmpeg shows only the first layer
                continue
            if kind in (8, 9):  # it would pass over a leading frame that comes alone
                slices.append(bytes([unit[0] - 16]) + unit[1:])
            elif kind < _VPS:
                slices.append(unit)
            elif kind <= _PPS:
                with suppress(ValueError):
                    self._parameter_sets[kind, Bits(unit[2:6]).golomb() % 64 if kind == _PPS else 0] = unit
        return [unit for _, unit in sorted(self._parameter_sets.items())] + slices

    def is_broken(self, units: list[bytes]) -> bool:
        if (plain := self._trial(units)) is None:
            return False
        extended = with_junk(units)
        picture = self._trial(extended)
        if picture is None or _MARK in picture:
            return True
        if not _same(picture, plain):  # in a fade, the motion left from the last trial can cause that
            return not _same(self._trial(extended, afresh=True), self._trial(units, afresh=True))
        long = [index for index, unit in enumerate(units) if _is_slice(unit) and len(unit) > _LEAST_BYTES]
        if not long:
            return False
        unread = any(self._ends_unread(units, index, plain) for index in long[-_MOST_SLICES:])
        self._trust += -1 if unread else 1  # if most frames end so, the camera pads them
        return unread and self._trust >= 0

    def _ends_unread(self, units: list[bytes], index: int, plain: np.ndarray) -> bool:
        """One other ending may give the same picture by chance."""
        start = units[index].rstrip(b"\0\3")[:-_ENDING_BYTES]  # the standard's own padding
        trials = (self._trial([*units[:index], start + ending, *units[index + 1 :]]) for ending in _OTHER_ENDINGS)
        return all(_same(picture, plain) for picture in trials)

    def _trial(self, units: list[bytes], *, afresh: bool = False) -> np.ndarray | None:
        """The picture, eight bytes at a time. FFmpeg paints the next in the same memory, so marks are left there."""
        if afresh:
            self._context = self._new_context()
        frames = []
        with suppress(av.FFmpegError):
            frames = self._context.decode(av.Packet(START + START.join(units))) + self._context.decode(None)
        self._context.flush_buffers()
        if not frames:
            return None
        picture = np.concatenate(planes_of(frames[0]), axis=None).view(np.uint64)
        np.frombuffer(memoryview(frames[0].planes[0]), np.uint64).fill(_MARK)
        return picture

    def _new_context(self) -> av.VideoCodecContext:
        """It is given no reference frames, which the reading of a slice does not depend on."""
        context = av.CodecContext.create("hevc", "r")
        context.options = {"max_pixels": str(self._max_pixels), **_RAW_PICTURES}
        context.thread_count = 1
        return context


class Suspicion:
    """Trials cost too much for every frame of a large video, so this picks those that look as if they had a hole."""

    def __init__(self) -> None:
        self._last: np.ndarray = np.empty(0)
        self._change: np.ndarray = np.empty(0)
        self._jumps: deque[float] = deque(maxlen=_REMEMBERED)
        self._row_sums: deque[np.ndarray] = deque(maxlen=_REMEMBERED)

    def falls_on(self, frame: av.VideoFrame) -> bool:
        """Give it all frames, in the order of showing."""
        if frame.width * frame.height <= _SMALL_PIXELS:
            return True
        step = max(1, frame.height // 256)
        rows = planes_of(frame)[0][::-step, ::step].astype(np.int16)  # from the bottom up, where all damage ends
        last, self._last = self._last, rows
        if last.shape != rows.shape:
            self._row_sums.clear()
            self._row_sums.append(rows.sum(1))
            self._change = np.full(len(rows), np.inf)
            return True
        return any([self._looks_unpainted(rows.sum(1)), self._changes_abruptly(np.abs(rows - last).mean(1))])

    def _looks_unpainted(self, sums: np.ndarray) -> bool:
        """From where FFmpeg has given up, the memory is empty or still holds an older picture."""
        *older, last = np.cumprod(sums == [np.zeros_like(sums), *self._row_sums], axis=1).sum(1)
        self._row_sums.append(sums)
        return bool(max(older) >= last + _LEAST_ROWS)

    def _changes_abruptly(self, by_row: np.ndarray) -> bool:
        """Whether some lower part changes more than it did a frame ago, by a rare factor."""
        change = by_row.cumsum() / np.arange(1, len(by_row) + 1)
        jump, self._change = ((change + 0.5) / (self._change + 0.5))[_LEAST_ROWS:].max(initial=0), change
        rivals = sum(other >= jump for other in self._jumps)
        self._jumps.append(jump)
        return bool(rivals < _ABRUPT_SHARE * len(self._jumps))


def with_junk(units: list[bytes]) -> list[bytes]:
    """A whole slice never reaches it. One that does mostly makes FFmpeg give up."""
    return [unit + _JUNK if _is_slice(unit) else unit for unit in units]


def _is_slice(unit: bytes) -> bool:
    return unit[0] >> 1 < _VPS


def _same(picture: np.ndarray | None, other: np.ndarray | None) -> bool:
    return picture is not None and other is not None and np.array_equal(picture, other)
