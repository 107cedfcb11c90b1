"""Frames from a video file."""

import logging
from collections.abc import Generator
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path

from edgeunidg.errors import UserError
from edgeunidg.images import Resize
from edgeunidg.streams.opencv import frame_rate, opencv
from edgeunidg.streams.source import Sample, Source, read_ahead
from edgeunidg.types import Frame

log = logging.getLogger(__name__)


class Video(Source):
    fps: float

    def __init__(self, path: Path) -> None:
        self._cv2 = cv2 = opencv()
        self._name, self.files = str(path), [path]
        # Absolute, or FFmpeg would take the start of "12:30.mp4" for a protocol.
        self._capture = cv2.VideoCapture(str(path.absolute()))
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        if not self._capture.grab():
            self.close()
            raise UserError(
                f"No frame of {path} can be decoded: it is empty, damaged, not a video, or in a codec that OpenCV "
                "lacks. Check that it plays, and convert it to H.264 if it does."
            )
        self.fps = frame_rate(self._capture)
        claimed = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.length = int(claimed) if 0 < claimed < 1e9 else None
        self._time = -1 / self.fps

    def read(self, resize: Resize) -> Generator[Sample, None, None]:
        tasks = (partial(self._next, index, resize) for index in count())
        with closing(read_ahead(tasks, threads=1)) as samples:
            frames, end = 0, 0.0
            while sample := next(samples):
                frames, end = frames + 1, sample.frame.time
                yield sample
        # The count is often an estimate from the duration, so both must fall short.
        if self.length and max(frames, end * self.fps + 1) < self.length - 2:
            log.warning("%s ended after %d of about %d frames: it may be cut short.", self._name, frames, self.length)

    def _next(self, index: int, resize: Resize) -> Sample | None:
        ok, bgr = self._capture.read() if index else self._capture.retrieve()
        if not ok:
            return None
        stamp = self._capture.get(self._cv2.CAP_PROP_POS_MSEC) / 1000
        self._time = stamp if stamp > self._time else self._time + 1 / self.fps
        image = self._cv2.cvtColor(bgr, self._cv2.COLOR_BGR2RGB)
        return Sample(Frame(image, index, self._time, self._name), resize(image))

    def close(self) -> None:
        self._capture.release()
