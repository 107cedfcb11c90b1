"""Reading a network camera with FFmpeg, in the process of `grabber.py`."""

import os
import ssl
import time
from collections.abc import Callable, Generator
from functools import partial
from itertools import dropwhile
from typing import Any

import av
import av.logging

from edgeunidg.streams.sources.decoder import JUNK_SIGN, Decoder

_GAP_SIGN = "rtp: missed"
SIGNS = (_GAP_SIGN, JUNK_SIGN)
_HURRY = 1.001  # so that a camera's fast clock cannot build up a lag


class _Pace:
    """HLS comes several seconds at a time. This lets each frame through at its own time."""

    def __init__(self) -> None:
        self._due, self._stamp = 0.0, 0.0

    def wait(self, stamp: float) -> None:
        step, self._stamp = stamp - self._stamp, stamp
        self._due = max(self._due + step / _HURRY * (0 < step < 2), time.monotonic() - 0.2)  # not across a gap
        time.sleep(max(0.0, self._due - time.monotonic()))


def read(url: str, plan: dict[str, Any], logged: Callable[[str], bool]) -> Generator[dict[str, Any], None, None]:
    """One visit, as `grabber.py` describes it. `logged` says if the log has had a sign since it was last asked."""
    av.logging.restore_default_callback()
    av.logging.set_libav_level(av.logging.WARNING)  # HTTP's refusals and RTP's losses are only warnings
    try:
        with av.open(url, options=_options(), timeout=plan["open_seconds"], metadata_errors="replace") as container:
            if not (container.streams.video and (codec := container.streams.video[0].codec_context)):
                return
            if codec.width * codec.height > plan["max_pixels"]:
                yield {"too_large": True}
                return
            stream = container.streams.video[0]
            decoder, counted = Decoder(stream, plan["max_pixels"], partial(logged, JUNK_SIGN)), 0
            pace = _Pace() if url.startswith("http") and codec.name in ("h264", "hevc") else None  # MJPEG has no times
            facts = {"fps": float(stream.average_rate or stream.guessed_rate or 0), "segmented": bool(pace)}
            packets = container.demux(stream)
            if codec.name in ("h264", "hevc"):  # joining between two keyframes is no loss
                packets = dropwhile(lambda packet: not packet.is_keyframe, packets)
            for packet in packets:
                if packet.size:
                    pictures = decoder.decode(packet, lossy=logged(_GAP_SIGN))
                else:
                    pictures = decoder.finish() if packet.dts is None else iter(())
                for picture in pictures:
                    if pace:
                        pace.wait(picture.time or 0.0)
                    yield {**facts, "damaged": picture.damaged, "rgb": partial(decoder.rgb, picture)}
                if decoder.undecoded > counted:
                    yield {"undecoded": decoder.undecoded - counted}
                    counted = decoder.undecoded
    except (av.FFmpegError, OSError) as error:
        os.write(2, f"{error.strerror}\n".encode())  # the log is searched for the cause


def _options() -> dict[str, str]:
    options = {
        "rtsp_transport": "tcp",
        "allowed_media_types": "video",
        "fpsprobesize": "0",
        "analyzeduration": "1000000",
    }
    options["tls_verify"] = "1"
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    for option in filter(None, os.environ.get("OPENCV_FFMPEG_CAPTURE_OPTIONS", "").split("|")):
        name, _, value = option.partition(";")
        options[name] = value
    if options["rtsp_transport"] == "tcp":  # without a queue, FFmpeg does not look for gaps in the packets' numbers
        options.setdefault("reorder_queue_size", "2")
    return options
