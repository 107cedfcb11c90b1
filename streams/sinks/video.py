"""An annotated video that plays however its writer ends."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from edgeunidg.errors import UserError, first_line
from edgeunidg.files import is_still_at
from edgeunidg.streams.sinks.overlay import Overlay, canvas_size
from edgeunidg.streams.sinks.rotation import Rotation
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Scene

# Each piece of about a second is complete in itself, so there is no index to lose.
_FRAGMENTS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000"}
_OPTIONS = {".mp4": _FRAGMENTS, ".mov": _FRAGMENTS, ".mkv": {"cluster_time_limit": "1000"}, ".avi": {}}
_RETRY_S = 30.0


class AnnotatedVideo(Sink):
    """Every frame is fitted to the size of a file's first. The file is not touched until then.

    A camera's has a `rotation`. It follows the frames' own times, with outages cut to a second,
    except in an AVI, which has one rate.
    """

    pictures = True

    def __init__(
        self, path: Path, fps: Callable[[], float | None], rotation: Rotation | None = None, camera: str | None = None
    ) -> None:
        if path.suffix.lower() not in _OPTIONS:
            raise UserError(f"Cannot write a video called {path}. End the name in {', '.join(_OPTIONS)}.")
        self.name, self._path, self._fps, self._rotation, self._camera = str(path), path, fps, rotation, camera
        self._timed, self._overlay = rotation is not None and path.suffix.lower() != ".avi", Overlay()
        self._container: Any = None
        self._stream: Any = None
        self._opened: os.stat_result | None = None
        self._size, self._stamp, self._last, self._retry_at, self._trouble = 0, 0, 0.0, 0.0, ""

    def wants(self, item: Scene | Event) -> bool:
        return isinstance(item, Scene) and item.camera == self._camera

    def write(self, item: Scene | Event) -> None:
        assert isinstance(item, Scene)
        if time.monotonic() < self._retry_at:  # each attempt starts another file
            raise OSError(self._trouble)
        try:
            self._write(item)
        except (OSError, av.FFmpegError) as error:
            self.close()
            self._trouble, self._retry_at = first_line(error), time.monotonic() + _RETRY_S
            raise OSError(self._trouble) from error

    def _write(self, scene: Scene) -> None:
        moved = self._opened and not is_still_at(self._path, self._opened)
        if moved or (self._rotation and self._rotation.full(self._size)):
            self.close()
        if self._container is None:
            self._open(scene)
        else:
            self._stamp += min(1000, max(1, round(1000 * (scene.frame.time - self._last)))) if self._timed else 1
        encoder = self._stream.codec_context
        frame = av.VideoFrame.from_ndarray(self._overlay(scene, (encoder.width, encoder.height)), "bgr24")
        frame.pts, self._last = self._stamp, scene.frame.time
        for packet in self._stream.encode(frame):
            self._size += packet.size
            self._container.mux(packet)
        self._opened = self._opened or self._path.stat()

    def _open(self, scene: Scene) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._rotation:
            self._rotation.set_aside(self._path)
        options = {**_OPTIONS[self._path.suffix.lower()], "flush_packets": "1"}
        self._container = av.open(str(self._path.absolute()), "w", container_options=options)
        rate = 1 / Fraction(1 / (self._fps() or 2)).limit_denominator(60_000)  # the finest that MPEG-4 takes
        self._stream = self._container.add_stream("mpeg4", rate, options={"qmin": "3", "qmax": "5"})
        encoder = self._stream.codec_context
        encoder.width, encoder.height = canvas_size(scene.frame.image)
        encoder.time_base = Fraction(1, 1000) if self._timed else 1 / rate
        self._stamp = 0

    def close(self) -> None:
        container, self._container, self._opened, self._size = self._container, None, None, 0
        if container is not None:
            with suppress(OSError, av.FFmpegError):  # the encoder holds no frame back, and what is written plays
                container.close()
