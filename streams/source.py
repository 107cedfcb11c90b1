"""What every source of frames offers."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from edgeunidg.types import Event, Frame, Pixels

TICK_S = 0.2
Prepare = Callable[[Pixels], Pixels]
"""Brings a frame to the model's size."""
_AHEAD_FRAMES = 64
_AHEAD_BYTES = 128 << 20


@dataclass(frozen=True)
class Sample:
    frame: Frame
    pixels: Pixels
    """The frame at the model's size."""
    captured: float | None = None
    """`perf_counter` when a camera delivered it."""


Item = Sample | Event | None
"""None comes about every `TICK_S` while there is no frame, so that the reader can stop, or do its chores."""


class Source(ABC):
    live = False
    """Whether frames come at their own pace, and are lost if they are not taken."""
    length: int | None = None
    fps: float | None = None
    """None for still images."""
    paths: Sequence[Path] = ()
    """The file of each frame, for still images."""
    files: Sequence[Path] = ()
    """Every file that the source reads."""
    dropped = 0
    skipped = 0

    @abstractmethod
    def read(self, resize: Prepare) -> Generator[Sample, None, None]:
        """The frames in order, once."""

    def items(self, resize: Prepare) -> Generator[Item, None, None]:
        """`read`, with what happens between the frames."""
        return self.read(resize)

    def close(self) -> None:  # noqa: B027
        """Let go of the file or device. Close the generator from `read` first."""


def read_ahead(tasks: Iterable[Callable[[], Sample | None]], threads: int) -> Generator[Sample | None, None, None]:
    """The tasks' results in order, worked out ahead in a queue that is bounded in frames and in bytes."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="edgeunidg-decode")
    pending: deque[Future[Sample | None]] = deque()
    depth = threads
    try:
        for task in tasks:
            pending.append(pool.submit(task))
            while len(pending) > depth:
                sample = pending.popleft().result()
                if sample is not None:
                    depth = max(threads, min(_AHEAD_FRAMES, _AHEAD_BYTES // sample.frame.image.nbytes))
                yield sample
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
