"""What shows only over time: that a camera is stuck, and that a status has changed."""

import zlib
from collections.abc import Iterable

import numpy as np

from edgeunidg.types import Event, Pixels, Prediction

_STUCK_FRAMES, _FEWEST_FRAMES, _STUCK_S = 150, 10, 10.0
_UNSURE_FRAMES = 5
_MEANINGS = {
    "ok": "all is well again",
    "unsure": "the model is not confident",
    "unfamiliar": "the picture is unlike those that the model was trained on",
    "blank": "the picture is blank, or the camera is covered",
    "stuck": "the camera gives the same frame again and again",
    "untaught": "it needs an example of at least two classes",
    "not-finite": "the model's output has overflowed",
}


class Repeats:
    """A sensor's noise changes every frame. But a codec can repeat a still scene for some seconds, so this waits."""

    def __init__(self) -> None:
        self._last: list[int] = []
        self._count, self._since = 0, 0.0

    def is_stuck(self, images: Iterable[Pixels], time: float) -> bool:
        marks = [zlib.crc32(np.ascontiguousarray(image[:: -(-len(image) // 128)]).data) for image in images]
        if marks != self._last:
            self._last, self._count, self._since = marks, 0, time
        self._count += 1
        return self._count >= _STUCK_FRAMES or (self._count >= _FEWEST_FRAMES and time - self._since >= _STUCK_S)


class StatusChanges:
    """One region's. Confidence comes and goes by the frame, so a change between `ok` and `unsure` must last a few."""

    def __init__(self, *, unsure: bool) -> None:
        """Without `unsure`, that status counts as `ok`."""
        self._unsure, self._told, self._waited = unsure, "ok", 0

    def event(self, prediction: Prediction) -> Event | None:
        status, frame = prediction.status, prediction.frame
        status = "ok" if status == "unsure" and not self._unsure else status
        self._waited = 0 if status == self._told else self._waited + 1
        if self._waited < (_UNSURE_FRAMES if {status, self._told} == {"ok", "unsure"} else 1):
            return None
        self._told, self._waited = status, 0
        place = prediction.camera, prediction.region
        return Event("status", _MEANINGS[status], frame.index, frame.time, frame.source, *place, status)
