"""Decoding a video stream, and knowing which of its pictures are damaged.

FFmpeg paints what it lacks and goes on, and a picture's damage passes to the later ones until the next keyframe.
"""

import os
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from edgeunidg.streams.sources.fingerprints import Fingerprint, next_fingerprint
from edgeunidg.streams.sources.h264 import FrameNumbers
from edgeunidg.streams.sources.hevc import Inspector, Suspicion, with_junk
from edgeunidg.streams.sources.nal import Units
from edgeunidg.types import Pixels

_DECODING_PIXELS = 40_000_000  # each of the decoder's threads holds a frame
_MOST_THREADS = 16
_MOST_OVERTAKING = 16  # so many frames can be decoded after one, and shown before it
_MOST_PENDING = 1000
_TRIAL_SHARE, _TRIAL_BURST_S = 1 / 3, 1.0  # of a live stream's time, or its pictures would fall ever further behind
_BT709 = 1  # these three are numbered as in H.273
_HIGH_DYNAMIC_RANGES = (16, 18)
_WIDE_GAMUTS = (9, 11, 12)
ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith(("17.", "18.")) else {}
"""For `av.open`. Before PyAV 19, which needs Python 3.12, a title that is not UTF-8 is an error."""


@dataclass(frozen=True)
class Picture:
    frame: av.VideoFrame
    time: float | None
    """On the stream's own clock."""
    damaged: bool
    keyframe: Fingerprint | None


@dataclass
class _Sent:
    """What is known of a packet whose picture has not been given out yet."""

    number: int
    stamp: int | None = None
    key: bool = False
    hidden: bool = False
    """Whether an edit has cut it out, though later frames need it."""
    expected: bool = False
    """Whether it is a loss if no picture comes."""
    untried: list[bytes] | None = None
    """An H.265 frame, until the `Inspector` has seen it."""
    overtaken: int = 0


class Decoder:
    """Packets are numbered in the order of decoding, and a picture carries its packet's number in place of a time."""

    def __init__(self, stream: av.VideoStream, max_pixels: int, *, live: bool = False) -> None:
        """Unless it is `live`, a B-frame is held back until it is known whether the frame after it is whole."""
        self.undecoded = 0
        """How many frames have given no picture."""
        self._context = context = stream.codec_context
        self._tick, self._live = stream.time_base or 0, live
        self._guessed = stream.container.format.name == "avi"  # it holds only the times of decoding
        self._units = Units(context.name, context.extradata) if context.name in ("h264", "hevc") else None
        context.options = {"max_pixels": str(max_pixels)}
        if context.name == "mjpeg":  # or half a picture would pass for a whole one
            context.options["err_detect"] = "explode"
        context.thread_type = "FRAME" if self._units else "AUTO"  # with threads for slices, H.264 marks no frames
        room = max(1, _DECODING_PIXELS // max(1, context.width * context.height))
        context.thread_count = min(os.cpu_count() or 1, room, _MOST_THREADS)
        self._frame_numbers = FrameNumbers() if context.name == "h264" else None
        self._inspector = Inspector(max_pixels) if context.name == "hevc" else None
        self._suspicion, self._rested = Suspicion(), 0.0
        self._pending: dict[int, _Sent] = {}
        self._held: deque[tuple[av.VideoFrame, _Sent]] = deque()
        self._losses: set[float] = set()
        self._number = self._last_key = 0
        self._key_stamp: int | None = None
        self._fingerprint: Fingerprint | None = None
        self._begun = self._interlaced = False
        self._reformatter = VideoReformatter()
        self._turns: int | None = None

    def decode(self, packet: av.Packet, *, lossy: bool = False) -> Iterator[Picture]:
        """The pictures that are ready after this packet. `lossy` says that a part of it, or before it, is missing."""
        self._number += 1
        if lossy:
            self._losses.add(self._number)
        if packet.is_corrupt:
            # MPEG-TS marks the packet before the one with a gap. Where two recordings are joined it sees a gap that
            # is none, and a keyframe follows. So this counts from just after that keyframe's place.
            self._losses.add(self._number + 1.5)
        self._send(self._numbered(packet))
        self._give_up(self._number - _MOST_PENDING)
        return self._release()

    def finish(self) -> Iterator[Picture]:
        """The pictures that were held back."""
        self._send(None)
        self._give_up(*self._pending)
        return self._release()

    def restart(self) -> int:
        """Go on at a keyframe as if the stream began there. Returns how many pictures were yet to come."""
        self._context.flush_buffers()
        abandoned, self._begun = len(self._pending), False
        self._pending.clear()
        self._losses.clear()
        if self._frame_numbers:
            self._frame_numbers.restart()
        return abandoned

    def rgb(self, picture: Picture) -> Pixels:
        """Upright, and in the colours of an ordinary screen. One other thread may call this while decoding goes on."""
        frame = picture.frame
        if self._turns is None:
            self._turns = round(frame.rotation / 90)
        # The rest need no mapping, and some that cameras claim would be refused.
        if frame.color_trc not in _HIGH_DYNAMIC_RANGES:
            frame.color_trc = _BT709
        if frame.color_primaries not in _WIDE_GAMUTS:
            frame.color_primaries = _BT709
        frame = self._reformatter.reformat(
            frame, format="rgb24", interpolation="BICUBIC", dst_color_trc=_BT709, dst_color_primaries=_BT709, threads=1
        )
        return np.ascontiguousarray(np.rot90(frame.to_ndarray(), self._turns), np.uint8)

    def close(self) -> None:
        """Wait for FFmpeg's threads. PyAV 17 would do so while it holds the GIL, which they need in order to log."""
        self._context.flush_buffers()

    def _numbered(self, packet: av.Packet) -> av.Packet:
        self._pending[self._number] = sent = _Sent(self._number, packet.pts, packet.is_keyframe, packet.is_discard)
        if self._units:
            units = self._units.split(packet)
            if sent.key:
                self._key_stamp = sent.stamp
            # One that is shown before its keyframe cannot be decoded after a cut, and no later one needs it.
            early = sent.stamp is not None and self._key_stamp is not None and sent.stamp < self._key_stamp
            leading = early or any(map(self._units.is_leading, units))
            sent.expected = any(map(self._units.is_slice, units)) and not (sent.hidden or leading)
            if self._frame_numbers and self._frame_numbers.gap_before(units):
                self._losses.add(self._number - 0.5)
            if self._inspector and units:
                sent.untried = self._inspector.standalone(units)
                packet = self._units.refill(packet, with_junk(units))
        packet.pts = self._number
        return packet

    def _send(self, packet: av.Packet | None) -> None:
        try:
            for frame in self._context.decode(packet):
                self._receive(frame)
        except MemoryError:
            raise
        except av.FFmpegError:
            if not self._units:  # H.264 and H.265 are counted when their pictures fail to come
                self.undecoded += 1
                self._losses.add(self._number)

    def _receive(self, frame: av.VideoFrame) -> None:
        number = self._number if frame.pts is None else frame.pts
        sent = self._pending.pop(number, None) or _Sent(number)
        if frame.is_corrupt:
            self._losses.add(number)
        self._inspect(frame, sent)
        if not (self._begun or frame.key_frame):
            if self._units:  # FFmpeg withholds the first round of stripes: see `_release`
                self._pending = {later: other for later, other in self._pending.items() if later > number}
            elif not sent.key:  # other codecs paint grey for the keyframe that they have not seen
                self._losses.add(number)
        self._begun = True
        self._held.append((frame, sent))
        self._interlaced |= frame.interlaced_frame
        patience = _MOST_OVERTAKING if self._context.reorder_depth and not frame.key_frame else 0
        for earlier in [other for other in self._pending.values() if other.number < number]:
            earlier.overtaken += 1
            if earlier.overtaken > patience:
                self._give_up(earlier.number)

    def _inspect(self, frame: av.VideoFrame, sent: _Sent) -> None:
        """The damage that a B-frame shows may be that of a frame which is yet to be shown."""
        if not self._inspector:
            return
        now, spent = time.monotonic(), time.thread_time()
        affordable = not self._live or self._rested - now < _TRIAL_BURST_S / _TRIAL_SHARE
        if (self._suspicion.falls_on(frame) and affordable) or sent.key:
            for suspect in [sent, *(other for other in self._pending.values() if other.number < sent.number)]:
                if suspect.untried and self._inspector.is_broken(suspect.untried):
                    self._losses.add(suspect.number)
                suspect.untried = None
            self._rested = max(self._rested, now) + (time.thread_time() - spent) / _TRIAL_SHARE

    def _give_up(self, *numbers: int) -> None:
        for number in numbers:
            sent = self._pending.pop(number, None)
            if sent and sent.expected and not self._interlaced:  # a field may have a packet of its own
                self.undecoded += 1
                self._losses.add(number)

    def _release(self) -> Iterator[Picture]:
        while self._held and (self._live or not self._awaits(self._held[0][1])):
            frame, sent = self._held.popleft()
            if frame.key_frame or sent.key:
                # A stream that is renewed a stripe at a time marks where each round begins, and is whole at its end.
                whole = sent.number if frame.key_frame else self._last_key
                self._losses = {loss for loss in self._losses if loss >= whole}
                self._last_key = sent.number
                self._fingerprint = next_fingerprint(self._fingerprint, frame, self._context.codec)
            if not sent.hidden:
                stamp = frame.dts if sent.stamp is None or self._guessed else sent.stamp
                seconds = None if stamp is None else float(stamp * self._tick)
                yield Picture(frame, seconds, any(loss <= sent.number for loss in self._losses), self._fingerprint)

    def _awaits(self, sent: _Sent) -> bool:
        return any(other.expected and other.number < sent.number for other in self._pending.values())
