"""A part of the frames."""

import time
from collections.abc import Generator
from contextlib import closing

from edgeunidg.streams.sources.source import TICK_S, Item, Prepare, Sample, Source, unchanged
from edgeunidg.streams.sources.turning import Turning


class Pace:
    """A frame every so many seconds, on average."""

    def __init__(self, interval: float) -> None:
        self._interval, self._due = interval, 0.0
        self._origin: float | None = None  # sums of Unix times would be too coarse

    def wait(self, now: float) -> float:
        """The seconds until the next is due."""
        return 0.0 if self._origin is None else self._due - (now - self._origin)

    def take(self, now: float) -> None:
        if self._origin is None:
            self._origin = now
        since = now - self._origin
        self._due = (self._due if since < self._due + self._interval else since) + self._interval

    def admits(self, now: float) -> bool:
        """Takes the frame of that time, if one is due."""
        if due := self.wait(now) <= 1e-6:
            self.take(now)
        return due


def paced(source: Source, prepare: Prepare, max_fps: float | None, turn: int = 0) -> Generator[Item, None, None]:
    """A camera is asked less often. A file's frames are passed over by their times, and keep their numbers."""
    source.interval = 1 / max_fps if max_fps else 0.0
    pace, turning = Pace(source.interval), Turning(turn, prepare) if turn else None
    with closing(source.items(unchanged if turning else prepare)) as items:
        for item in items:
            if not isinstance(item, Sample):
                yield item
                continue
            if source.live:
                pace.take(time.monotonic())
            elif not pace.admits(item.frame.time):
                continue
            yield turning(item) if turning else item
            del item
            while source.live and (left := pace.wait(time.monotonic())) > 0:
                time.sleep(min(left, TICK_S))
                yield None
