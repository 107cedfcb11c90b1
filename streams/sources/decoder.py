"""Decoding a video stream, and knowing which of its pictures are damaged.

FFmpeg paints what it lacks and goes on, and a picture's damage passes to the later ones until the next keyframe.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from edgeunidg.streams.sources.nal import Units
from edgeunidg.types import Pixels

_DECODING_PIXELS = 40_000_000  # each of the decoder's threads holds a frame
_MOST_THREADS = 16
_STRICT = ("hevc", "mjpeg")  # these report a bad slice only if they are told to stop at it. The others mark its frame
_LEADING = 16  # this many frames after the first keyframe may depend on what came before it, and nothing on them
_REMEMBERED = 1000
_JUNK = b"\xff" * 512
"""FFmpeg reads on past the end of an H.265 slice that is cut short, and mostly reports nothing. So this is put there."""
JUNK_SIGN = "cabac_max_bin"
"""What FFmpeg mostly logs when it reads that."""


@dataclass(frozen=True)
class Picture:
    frame: av.VideoFrame
    time: float | None
    """On the stream's own clock."""
    damaged: bool


@dataclass(frozen=True)
class _Sent:
    """What is known of a packet whose picture has not come out yet."""

    stamp: int | None
    key: bool
    hidden: bool = False
    """Whether an edit has cut it out, though later frames need it."""
    expected: bool = False
    """Whether it is a loss if no picture comes."""
    twin: list[av.VideoFrame] | None = None
    """See `_Twin`."""


class Decoder:
    """Packets are numbered in the order of decoding, and a picture carries its packet's number in place of a time."""

    def __init__(self, stream: av.VideoStream, max_pixels: int, has_met_junk: Callable[[], bool] | None = None) -> None:
        """Whoever has FFmpeg's log to themselves can say if it has told of `JUNK_SIGN` since they were last asked."""
        self.undecoded = 0
        """How many frames have given no picture."""
        self._context = context = stream.codec_context
        self._tick = stream.time_base or 0
        context.options = {"max_pixels": str(max_pixels)} | (
            {"err_detect": "explode"} if context.name in _STRICT else {}
        )
        room = max(1, _DECODING_PIXELS // max(1, context.width * context.height))
        self._units = Units(context.name, context.extradata) if context.name in ("h264", "hevc") else None
        context.thread_type = "FRAME" if self._units else "AUTO"  # with threads for slices, H.264 marks no frames
        context.thread_count = min(os.cpu_count() or 1, room, _MOST_THREADS)
        self._twin = _Twin(context, max_pixels) if context.name == "hevc" else None
        self._sent: dict[int, _Sent] = {}
        self._losses: set[float] = set()
        self._counted: deque[int] = deque(maxlen=_REMEMBERED)
        self._number = self._last_key = 0
        self._interlaced, self._has_met_junk = False, has_met_junk
        self._reformatter, self._turns = VideoReformatter(), -1

    def decode(self, packet: av.Packet, *, lossy: bool = False) -> Iterator[Picture]:
        """The pictures that are ready after this packet. `lossy` says that a part of it, or before it, is missing."""
        self._number += 1
        if lossy:
            self._losses.add(self._number)
        if packet.is_corrupt:
            # MPEG-TS marks the packet before the one with a gap. Where two recordings are joined it sees a gap that
            # is none, and a keyframe follows. So this counts from just before that keyframe's place.
            self._losses.add(self._number + 1.5)
        yield from self._pictures(self._numbered(packet))

    def finish(self) -> Iterator[Picture]:
        """The pictures that were held back."""
        self._number += 1
        yield from self._pictures(None)
        self._give_up(list(self._sent))

    def rgb(self, picture: Picture) -> Pixels:
        """Upright. One other thread may call this while decoding goes on."""
        if self._turns < 0:
            self._turns = round(picture.frame.rotation / 90) % 4
        frame = self._reformatter.reformat(picture.frame, format="rgb24", interpolation="BICUBIC", threads=1)
        return np.ascontiguousarray(np.rot90(frame.to_ndarray(), self._turns), np.uint8)

    def _numbered(self, packet: av.Packet) -> av.Packet:
        stamp, key, hidden, expected, twin = packet.pts, packet.is_keyframe, packet.is_discard, False, None
        if self._units:
            units = self._units.split(bytes(packet))
            expected = any(map(self._units.is_slice, units)) and not hidden
            # Cameras often write these wrongly, and a strict decoder would give up a good picture for that.
            needed = [unit for unit in units if not self._units.is_remark(unit)]
            if self._twin:
                twin = self._twin.decode(needed)
                if self._has_met_junk and twin is None:
                    needed = _with_junk(needed, self._units)
            if needed != units:
                packet = _refilled(packet, self._units.join(needed or units))
        self._sent[self._number] = _Sent(stamp, key, hidden, expected, twin)
        if self._number - _REMEMBERED in self._sent:
            self._give_up([self._number - _REMEMBERED])
        packet.pts = self._number
        return packet

    def _pictures(self, packet: av.Packet | None) -> Iterator[Picture]:
        try:
            frames = self._context.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            self._blame()
            return
        if self._has_met_junk and self._has_met_junk():  # in any of the frames that are being decoded
            self._losses.update(range(self._number - self._context.thread_count + 1, self._number + 1))
        for frame in frames:
            number = self._number if frame.pts is None else frame.pts
            if number in self._counted:  # one that failed can still come out, late
                continue
            sent = self._sent.pop(number, None) or _Sent(None, key=False)
            picture = self._judged(frame, number, sent)
            if not sent.hidden:
                yield picture

    def _blame(self) -> None:
        """With a thread for each frame, an error comes out as late as that frame would have."""
        if not self._units:
            self.undecoded += 1
            self._losses.add(self._number)
        elif (sent := self._sent.get(number := self._number - self._context.thread_count + 1)) and sent.expected:
            self._losses.add(number)

    def _judged(self, frame: av.VideoFrame, number: int, sent: _Sent) -> Picture:
        earlier = [other for other in self._sent if other < number]
        self._interlaced |= frame.interlaced_frame
        if not frame.key_frame:  # the last few may only be waiting for their turn to be shown
            earlier = [other for other in earlier if self._sent[other].expected]
            del earlier[max(0, len(earlier) - self._context.reorder_depth) :]
        self._give_up(earlier)
        if frame.is_corrupt or (sent.twin is not None and not any(_same(frame, twin) for twin in sent.twin)):
            self._losses.add(number)
        if frame.key_frame or sent.key:
            # A stream that is renewed a stripe at a time marks where each round begins, and is whole at its end.
            whole, self._last_key = number if frame.key_frame else self._last_key, number
            self._losses = {loss for loss in self._losses if loss >= whole}
        stamp = frame.dts if sent.stamp is None else sent.stamp
        time = None if stamp is None else float(stamp * self._tick)
        return Picture(frame, time, any(loss <= number for loss in self._losses))

    def _give_up(self, numbers: list[int]) -> None:
        lost = [number for number in numbers if self._sent.pop(number).expected]
        if self._interlaced:  # each field may have a packet of its own
            return
        self.undecoded += len(lost)
        self._counted.extend(lost)
        self._losses.update(number for number in lost if number > _LEADING or not self._context.reorder_depth)


class _Twin:
    """Decodes each H.265 keyframe a second time, with `_JUNK`. Only a whole one comes out the same."""

    def __init__(self, original: av.VideoCodecContext, max_pixels: int) -> None:
        self._units, self._context = Units("hevc", original.extradata), av.CodecContext.create("hevc", "r")
        self._context.extradata, self._context.options = original.extradata, {"max_pixels": str(max_pixels)}
        self._context.thread_type, self._context.thread_count = "SLICE", original.thread_count

    def decode(self, units: list[bytes]) -> list[av.VideoFrame] | None:
        """A keyframe's picture, if it gives one. Of any other packet, only the parameter sets are taken."""
        if any(map(self._units.is_key, units)):
            return self._run(_with_junk(units, self._units))
        if others := [unit for unit in units if not self._units.is_slice(unit)]:
            self._run(others)
        return None

    def _run(self, units: list[bytes]) -> list[av.VideoFrame]:
        frames = []
        with suppress(av.FFmpegError):
            frames = self._context.decode(av.Packet(self._units.join(units))) + self._context.decode(None)
        self._context.flush_buffers()
        return frames


def _with_junk(units: list[bytes], kinds: Units) -> list[bytes]:
    return [unit + _JUNK if kinds.is_slice(unit) else unit for unit in units]


def _refilled(packet: av.Packet, data: bytes) -> av.Packet:
    new: Any = av.Packet(data)
    new.dts = packet.dts
    for extra in packet.iter_sidedata():
        new.set_sidedata(extra)
    return new


def _same(a: av.VideoFrame, b: av.VideoFrame) -> bool:
    """In their luma, without what pads each row."""
    used = a.width * -(-a.format.components[0].bits // 8)
    rows = (np.frombuffer(x.planes[0], np.uint8).reshape(x.height, -1)[:, :used] for x in (a, b))
    return np.array_equal(*rows)
