"""Finding the H.265 frames that have lost a part, which FFmpeg mostly decodes without a word.

It reads on past the end of a slice that is cut short. So junk is put there, which a whole slice never reaches. A second
decoder then looks at each keyframe, and at the frames that were being decoded when FFmpeg's log complained.
"""

import logging
from collections import deque
from contextlib import suppress
from functools import cache

import av
import av.logging
import numpy as np

from edgeunidg.streams.sources.nal import Units

_JUNK = b"\xff" * 512
_SIGNS = ("CABAC_MAX_BIN", "undecodable NALU")  # what FFmpeg mostly logs when it reads that


class Inspector:
    def __init__(self, original: av.VideoCodecContext, max_pixels: int) -> None:
        self._units, self._context = Units("hevc", original.extradata), av.CodecContext.create("hevc", "r")
        self._context.extradata = original.extradata
        self._context.options = {"max_pixels": str(max_pixels), "flags2": "showall"}  # it is given no references
        self._context.thread_count = 1  # so that its messages can be told from all others
        self._recent: deque[tuple[int, av.Packet]] = deque(maxlen=original.thread_count)
        self._heard = _complaints().count

    def prepare(self, number: int, packet: av.Packet, units: list[bytes]) -> tuple[av.Packet, av.VideoFrame | None]:
        """What to decode in this packet's place. For a keyframe, also a copy of its picture: see `differs`."""
        # Cameras often write these wrongly, and FFmpeg would complain of every frame.
        units = [unit for unit in units if not self._units.is_remark(unit)] or units
        padded = self._refilled(packet, [unit + _JUNK if self._units.is_slice(unit) else unit for unit in units])
        if any(map(self._units.is_key, units)):
            return self._refilled(packet, units), self._decode(padded)[0]
        if parameters := [unit for unit in units if not self._units.is_slice(unit)]:
            self._decode(self._refilled(packet, parameters))
        self._recent.append((number, padded))
        return padded, None

    def find_cut(self) -> list[int]:
        """The numbers of the recent frames that are cut short. Ask after each packet."""
        if self._heard == (heard := _complaints().count):
            return []
        cut = [number for number, packet in self._recent if self._decode(packet)[1]]
        self._heard = heard
        self._recent.clear()
        return cut

    def _refilled(self, packet: av.Packet, units: list[bytes]) -> av.Packet:
        new = av.Packet(self._units.join(units))
        new.dts = packet.dts
        for extra in packet.iter_sidedata():  # such as new parameters, where two recordings are joined
            new.set_sidedata(extra)
        return new

    def _decode(self, packet: av.Packet) -> tuple[av.VideoFrame | None, bool]:
        """The picture, if there is one, and whether FFmpeg complained."""
        frames = []
        with av.logging.Capture() as messages, suppress(av.FFmpegError):
            frames = self._context.decode(packet) + self._context.decode(None)
        self._context.flush_buffers()
        return next(iter(frames), None), _is_complaint(str(messages))


def differs(keyframe: av.VideoFrame, copy: av.VideoFrame) -> bool:
    """Only a whole keyframe comes out the same with junk and without."""
    return not np.array_equal(_luma(keyframe), _luma(copy))


def _luma(frame: av.VideoFrame) -> np.ndarray:
    """Without what pads each row."""
    depth = 1 if frame.format.components[0].bits <= 8 else 2
    return np.frombuffer(memoryview(frame.planes[0]), np.uint8).reshape(frame.height, -1)[:, : depth * frame.width]


def _is_complaint(text: str) -> bool:
    return any(words in text for words in _SIGNS)


class _Complaints(logging.Filter):
    """Counts those of the whole process, as a message does not say which decoder or frame it is about."""

    def __init__(self) -> None:
        super().__init__()
        self.count, self._wanted = 0, av.logging.get_level() is not None
        if not self._wanted:
            logging.getLogger("libav").setLevel(logging.CRITICAL + 1)
            av.logging.set_level(av.logging.WARNING)
        av.logging.set_skip_repeated(False)
        logging.getLogger("libav.hevc").setLevel(logging.WARNING)
        logging.getLogger("libav.hevc").addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        """FFmpeg's messages go no further, unless the program had asked for them."""
        self.count += _is_complaint(record.getMessage())
        return self._wanted


@cache
def _complaints() -> _Complaints:
    """FFmpeg's log is left alone until there is H.265 to decode."""
    return _Complaints()
