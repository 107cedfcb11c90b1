"""`bench memory`: whether a long run grows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import psutil

from edgeunidg.runtime.streaming import Stream

_PARTS = 10


@dataclass(frozen=True)
class Reading:
    frames: int
    steps: int
    resident_mb: float


def watch(stream: Stream, frames: int, on_frame: Callable[[int], None]) -> Iterator[Reading]:
    """A reading after each tenth of the frames."""
    process, marks = psutil.Process(), {frames * part // _PARTS for part in range(1, _PARTS + 1)}
    for count, _ in enumerate(stream, 1):
        on_frame(count)
        if count in marks:
            yield Reading(count, stream.summary().steps, process.memory_info().rss / 1e6)
