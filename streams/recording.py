"""An annotated video that plays however its writer ends."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from edgeunidg.errors import UserError, first_line
from edgeunidg.files import cannot_write
from edgeunidg.streams.overlay import annotate, canvas_size
from edgeunidg.streams.rotation import Rotation
from edgeunidg.types import Prediction

log = logging.getLogger(__name__)

# Each piece of about a second is complete in itself, so there is no index to lose.
_FRAGMENTS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000"}
_OPTIONS = {".mp4": _FRAGMENTS, ".mov": _FRAGMENTS, ".mkv": {"cluster_time_limit": "1000"}, ".avi": {}}
_RETRY_S = 30.0


class AnnotatedVideo:
    """Every frame is fitted to the size of a file's first. The file is not touched until then.

    A camera's has a `rotation`, and outlasts a full disk. It follows the frames' own times, with outages cut to a
    second, except in an AVI, which has one rate.
    """

    def __init__(self, path: Path, fps: Callable[[], float | None], rotation: Rotation | None = None) -> None:
        if path.suffix.lower() not in _OPTIONS:
            raise UserError(f"Cannot write a video called {path}. End the name in {', '.join(_OPTIONS)}.")
        self._path, self._fps, self._rotation = path, fps, rotation
        self._timed = rotation is not None and path.suffix.lower() != ".avi"
        self._container: Any = None
        self._stream: Any = None
        self._size, self._stamp, self._last, self._retry_at = 0, 0, 0.0, 0.0

    def write(self, prediction: Prediction) -> None:
        if time.monotonic() < self._retry_at:
            return
        try:
            self._write(prediction)
        except (OSError, av.FFmpegError) as error:
            self.close()
            if self._rotation is None:
                raise cannot_write(self._path, error) from error
            if not self._retry_at:
                log.warning("Cannot write %s: %s. Prediction goes on without it.", self._path, first_line(error))
            self._retry_at = time.monotonic() + _RETRY_S
        else:
            self._retry_at = 0.0

    def _write(self, prediction: Prediction) -> None:
        if self._rotation and self._rotation.full(self._size):
            self.close()
        if self._container is None:
            self._open(prediction)
        else:
            self._stamp += min(1000, max(1, round(1000 * (prediction.frame.time - self._last)))) if self._timed else 1
        picture = annotate(prediction, (self._stream.width, self._stream.height))
        frame = av.VideoFrame.from_ndarray(picture, "bgr24")
        frame.pts, self._last = self._stamp, prediction.frame.time
        for packet in self._stream.encode(frame):
            self._size += packet.size
            self._container.mux(packet)

    def _open(self, prediction: Prediction) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._rotation:
            self._rotation.set_aside(self._path)
        options = {**_OPTIONS[self._path.suffix.lower()], "flush_packets": "1"}
        self._container = av.open(str(self._path.absolute()), "w", container_options=options)
        rate = 1 / Fraction(1 / (self._fps() or 2)).limit_denominator(60_000)  # the finest that MPEG-4 takes
        self._stream = self._container.add_stream("mpeg4", rate, options={"qmin": "3", "qmax": "5"})
        self._stream.width, self._stream.height = canvas_size(prediction.frame.image)
        self._stream.codec_context.time_base = Fraction(1, 1000) if self._timed else 1 / rate
        self._stamp = 0

    def close(self) -> None:
        container, self._container, self._size = self._container, None, 0
        if container is not None:
            with suppress(OSError, av.FFmpegError):  # the encoder holds no frame back, and what is written plays
                container.close()
