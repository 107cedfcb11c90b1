"""Frames from a local camera."""

import threading
import time
from collections.abc import Generator
from itertools import count
from pathlib import Path
from typing import Any

from edgeunidg.errors import UserError
from edgeunidg.images import Resize
from edgeunidg.streams.opencv import frame_rate, opencv
from edgeunidg.streams.source import Sample, Source
from edgeunidg.types import Frame

_PATIENCE_S = 5.0


def open_camera(name: str, device: int | str) -> "Camera":
    capture = opencv().VideoCapture(device)
    if not capture.isOpened():
        found = ", ".join(sorted(map(str, Path("/dev").glob("video*"))))
        cure = f"This machine has {found}: check that yours is free and that you may use it" if found else "Plug one in"
        raise UserError(f"No camera opens as {name!r}. {cure}, or give --source a video or a folder.")
    return Camera(name, capture)


class Camera(Source):
    """Reads as fast as the camera delivers and keeps only the newest frame, so lag never builds up."""

    live = True

    def __init__(self, name: str, capture: Any) -> None:
        self._name, self._capture = name, capture
        self.fps = frame_rate(capture)
        self._newest: tuple[Any, float, float] | None = None
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._pump, name="edgeunidg-camera", daemon=True)

    def read(self, resize: Resize) -> Generator[Sample, None, None]:
        cv2 = opencv()
        self._reader.start()
        for index in count():
            with self._changed:
                self._changed.wait_for(lambda: self._newest is not None, _PATIENCE_S)
                newest, self._newest = self._newest, None
            if newest is None:
                raise UserError(
                    f"The camera {self._name!r} gave no frame for {_PATIENCE_S:g} s. Check its cable, and that no "
                    "other program is using it."
                )
            bgr, wall_time, captured = newest
            image = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
            yield Sample(Frame(image, index, wall_time, self._name), resize(image), captured)

    def _pump(self) -> None:
        try:
            while not self._closing.is_set():
                ok, bgr = self._capture.read()
                if not ok:
                    self._closing.wait(0.05)
                    continue
                with self._changed:
                    self.dropped += self._newest is not None
                    self._newest = (bgr, time.time(), time.perf_counter())
                    self._changed.notify()
        finally:
            self._capture.release()

    def close(self) -> None:
        self._closing.set()
        if self._reader.ident is None:
            self._capture.release()
        else:
            self._reader.join(_PATIENCE_S)  # it releases the camera itself: doing so during a read can crash
