"""Reading a network camera with FFmpeg, in the process of `grabber.py`."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import dropwhile
from typing import Any

import av
import av.logging
from av.container import InputContainer

from edgeunidg.streams.sources.decoder import Decoder

_HURRY = 1.001  # so that a camera's fast clock cannot build up a lag


class _Pace:
    """HLS comes several seconds at a time. This lets each frame through at its own time."""

    def __init__(self) -> None:
        self._due, self._stamp = 0.0, 0.0

    def wait(self, stamp: float) -> None:
        step, self._stamp = stamp - self._stamp, stamp
        self._due = max(self._due + step / _HURRY * (0 < step < 2), time.monotonic() - 0.2)  # not across a gap
        time.sleep(max(0.0, self._due - time.monotonic()))


def frames(container: InputContainer, max_pixels: int, *, over_http: bool) -> Generator[dict[str, Any], None, None]:
    stream = container.streams.video[0]
    predicted = stream.codec_context.name in ("h264", "hevc")
    pace = _Pace() if over_http and predicted else None  # MJPEG has no true times
    facts = {"fps": float(stream.average_rate or stream.guessed_rate or 0), "segmented": bool(pace)}
    # Joining between two keyframes is no loss.
    packets = dropwhile(lambda packet: predicted and not packet.is_keyframe, container.demux(stream))
    counted = 0
    with closing(Decoder(stream, max_pixels, live=True)) as decoder:
        for packet, lossy in _with_gaps(packets):
            if not packet.size and packet.dts is not None:
                continue
            for picture in decoder.decode(packet, lossy=lossy) if packet.size else decoder.finish():
                if pace:
                    pace.wait(picture.time or 0.0)
                rgb = partial(decoder.rgb, picture)
                yield {**facts, "damaged": picture.damaged, "keyframe": picture.keyframe, "rgb": rgb}
            if decoder.undecoded > counted:
                yield {"undecoded": decoder.undecoded - counted}
                counted = decoder.undecoded


def _with_gaps(packets: Iterator[av.Packet]) -> Iterator[tuple[av.Packet, bool]]:
    """Each packet, and whether RTP has lost any since the last."""
    while True:
        with av.logging.Capture() as messages:
            packet = next(packets, None)
        if packet is None:
            return
        yield packet, "RTP: missed" in str(messages)
