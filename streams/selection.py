"""A part of each frame, and a part of the frames."""

import math
import re
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from edgeunidg.errors import UserError
from edgeunidg.streams.source import TICK_S, Item, Prepare, Sample, Source
from edgeunidg.types import Pixels


class Crop:
    """In shares of the frame or in pixels of the first, so that it shows the same scene at any resolution."""

    def __init__(self, box: str | Sequence[float]) -> None:
        try:
            x, y, width, height = self._box = [
                float(n) for n in (re.split(r"[,\s]+", box.strip()) if isinstance(box, str) else box)
            ]
        except ValueError:
            x = y = width = height = math.nan
        if not (x >= 0 and y >= 0 and width > 0 and height > 0):
            raise UserError(
                f"The crop is {box!r}. Give left,top,width,height in pixels or as shares, such as 0.25,0,0.5,1."
            )
        self._shares = self._fitted(1, 1) if max(self._box) <= 1 else None

    def _fitted(self, width: int, height: int) -> tuple[float, ...]:
        x, y, w, h = (n / whole for n, whole in zip(self._box, [width, height] * 2, strict=True))
        if max(x + w, y + h) > 1 + 1e-9:
            frame = f"the frame, which is {width} x {height}" if width > 1 else "the frame"
            raise UserError(f"The crop reaches outside {frame}. Its numbers are left,top,width,height.")
        return x, y, x + w, y + h

    def __call__(self, image: Pixels) -> Pixels:
        height, width = image.shape[:2]
        self._shares = self._shares or self._fitted(width, height)
        left, top, right, bottom = (round(s * n) for s, n in zip(self._shares, [width, height] * 2, strict=True))
        left, top = min(left, width - 1), min(top, height - 1)
        return image[top : max(bottom, top + 1), left : max(right, left + 1)].copy()


class Selection:
    def __init__(self, crop: str | Sequence[float] | None = None, max_fps: float | None = None) -> None:
        if max_fps is not None and not 0 < max_fps < math.inf:
            raise UserError(f"The frame rate's limit is {max_fps}. Give a number above 0, such as 5.")
        self._crop = None if crop is None else Crop(crop)
        self._interval = 1 / max_fps if max_fps else 0.0

    def items(self, source: Source, resize: Prepare) -> Generator[Item, None, None]:
        """A camera is asked less often. A file's frames are passed over by their times, and keep their numbers."""
        due = -math.inf
        with closing(source.items((lambda image: image) if self._crop else resize)) as items:
            for item in items:
                if not isinstance(item, Sample):
                    yield item
                    continue
                now = time.monotonic() if source.live else item.frame.time
                if now < due - 1e-6 and not source.live:
                    continue
                due = (due if now < due + self._interval else now) + self._interval
                if self._crop:
                    image = self._crop(item.frame.image)
                    item = replace(item, frame=replace(item.frame, image=image), pixels=resize(image))
                yield item
                while source.live and (left := due - time.monotonic()) > 0:
                    time.sleep(min(left, TICK_S))
                    yield None
