"""What every source of frames offers."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from edgeunidg.pictures.levels import Scale
from edgeunidg.streams.sources.fingerprints import Fingerprint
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
    damaged: bool = False
    """Whether a part of the picture was lost on its way."""
    keyframe: Fingerprint | None = None
    """Of the keyframe that the picture builds on, if its stream has any."""
    repeated: bool = False
    """Whether the picture of the sample before stands for this one. Then `pixels` are not prepared again."""


Item = Sample | Event | None
"""None comes about every `TICK_S` while there is no frame, so that the reader can stop, or do its chores."""


class Source(ABC):
    name: str
    """Safe to show."""
    live = False
    """Whether frames come at their own pace, and are lost if they are not taken."""
    length: int | None = None
    fps: float | None = None
    """None for still images."""
    paths: Sequence[Path] = ()
    """The file of each frame, for still images."""
    files: Sequence[Path] = ()
    """Every file that the source reads."""
    trouble = ""
    """Why a camera's last attempt has failed. An outage's event has only the first cause."""
    untrusted: str | None = None
    """The fingerprint of the certificate for which a camera is being refused."""
    interval = 0.0
    """The seconds between the frames that its reader will use. It may spare itself the work on the others."""
    may_repeat = False
    """Whether its reader takes the last picture again in the place of one that has changed only by noise."""
    dropped = 0
    skipped = 0

    @cached_property
    def scale(self) -> Scale:
        """For pictures of more than 8 bits. Whoever reads the source sets its levels."""
        return Scale(warns=True)

    @property
    def immediate(self) -> bool:
        """Whether each frame should be labelled as it comes, and not wait for a batch."""
        return self.live

    @abstractmethod
    def read(self, resize: Prepare) -> Generator[Sample, None, None]:
        """The frames in order, once. A picture may take 300 MB, so let go of each before decoding the next."""

    def items(self, resize: Prepare) -> Generator[Item, None, None]:
        """`read`, with what happens between the frames."""
        return self.read(resize)

    def labelled(self, frame: Frame) -> None:  # noqa: B027
        """Hear that this frame has its labels, so that a restart need not give it again."""

    def close(self) -> None:  # noqa: B027
        """Let go of the file or device. Close the generator from `read` first."""


class LiveSource(Source):
    live = True

    def read(self, resize: Prepare) -> Generator[Sample, None, None]:
        with closing(self.items(resize)) as items:
            yield from (item for item in items if isinstance(item, Sample))

    @abstractmethod
    def items(self, resize: Prepare) -> Generator[Item, None, None]: ...


def unchanged(image: Pixels) -> Pixels:
    return image


def plausible_rate(fps: float) -> float:
    """What a stream claims, unless that is absurd."""
    return fps if 0 < fps <= 1000 else 30.0


def read_ahead(
    tasks: Iterable[tuple[int, Callable[[], Sample | None]]], threads: int
) -> Generator[Sample | None, None, None]:
    """The tasks' results in order, worked out ahead as far as the bytes that each claims allow."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="edgeunidg-decode")
    pending: deque[Future[Sample | None]] = deque()
    sizes: deque[int] = deque()
    try:
        for size, task in tasks:
            while pending and (len(pending) >= _AHEAD_FRAMES or sum(sizes) + size > _AHEAD_BYTES):
                sizes.popleft()
                yield pending.popleft().result()
            pending.append(pool.submit(task))
            sizes.append(size)
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
