"""A part of the frames."""

import math
import time
from collections.abc import Generator
from contextlib import closing

from edgeunidg.streams.sources.source import TICK_S, Item, Prepare, Sample, Source, unchanged
from edgeunidg.streams.sources.turning import Turning


def paced(source: Source, prepare: Prepare, max_fps: float | None, turn: int = 0) -> Generator[Item, None, None]:
    """A camera is asked less often. A file's frames are passed over by their times, and keep their numbers."""
    due, interval = -math.inf, 1 / max_fps if max_fps else 0.0
    turning = Turning(turn, prepare) if turn else None
    with closing(source.items(unchanged if turning else prepare)) as items:
        for item in items:
            if not isinstance(item, Sample):
                yield item
                continue
            now = time.monotonic() if source.live else item.frame.time
            if now < due - 1e-6 and not source.live:
                continue
            due = (due if now < due + interval else now) + interval
            yield turning(item) if turning else item
            del item
            while source.live and (left := due - time.monotonic()) > 0:
                time.sleep(min(left, TICK_S))
                yield None
