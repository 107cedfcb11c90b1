"""What `bench speed` compares, and how one of them is timed. Each trial has a process to itself."""

import gc
import logging
import tempfile
import time
from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from edgeunidg.bench.machine import peak_resident
from edgeunidg.bench.speed.synthetic import HOLD, Synthetic
from edgeunidg.config import RegionConfig, StreamConfig
from edgeunidg.runtime.allocator import keep_freed_memory
from edgeunidg.runtime.loaders.base import Loader
from edgeunidg.runtime.wiring import Group, open_feed
from edgeunidg.streams.sinks.filters import Filter
from edgeunidg.streams.sinks.records import RecordWriter
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.source import Source
from edgeunidg.types import Scene

_ROUND_S = 0.25
_IDLE = 2  # a camera's next frame comes after this many times the last one's latency


@dataclass(frozen=True)
class Contender:
    method: str
    engine: str
    """`plain` or `tuned` torch, or the `runner` of an export."""
    case: str = "batch"
    """`batch`; `all-new`, where unidg-live learns from every frame; or `camera`, one frame at a time."""


CONTENDERS = (
    Contender("none", "plain"),
    Contender("none", "tuned"),
    Contender("tent", "plain"),
    Contender("tent", "tuned"),
    Contender("unidg", "tuned"),
    Contender("unidg-live", "tuned"),
    Contender("unidg-live", "tuned", "all-new"),
    Contender("unidg-live", "runner"),
    Contender("unidg-live", "runner", "all-new"),
    Contender("none", "plain", "camera"),
    Contender("none", "tuned", "camera"),
    Contender("unidg-live", "tuned", "camera"),
    Contender("unidg-live", "runner", "camera"),
)


@dataclass(frozen=True)
class Setup:
    batch_size: int = 32
    learn_batch: int = 32
    gradients: str = "all"
    reference: str = "auto"
    compile: bool = False
    device: str = "auto"
    source: str | None = None
    max_frames: int | None = None


@dataclass
class Round:
    frames: int = 0
    batches: int = 0
    seconds: float = 0.0
    step_seconds: float = 0.0
    learn_seconds: float | None = None
    write_seconds: float = 0.0
    latencies_ms: list[float] = field(default_factory=list)


class Trial(ABC):
    """Runs the same `Feed` as the command does."""

    def __init__(self, contender: Contender, model: Path, setup: Setup) -> None:
        self._contender, self._setup = contender, setup
        if contender.engine != "plain":
            keep_freed_memory()
        for name in ("events", "wiring"):  # their warnings are about accuracy
            logging.getLogger(f"edgeunidg.runtime.{name}").setLevel(logging.ERROR)
        started = time.perf_counter()
        self._load(model)
        camera = contender.case == "camera"
        self._open(setup.source or Synthetic(hold=HOLD if contender.case == "batch" else 1, live=camera))
        next(self._scenes)
        self._startup = time.perf_counter() - started
        self._size = self._backend.batch_size
        list(islice(self._scenes, self._size - 1))
        if setup.source:
            self._feed.close()

    def round(self) -> Round:
        if self._setup.source:
            return self._whole_source(self._setup.source)
        backend, result = self._backend, Round()
        seconds, apart = backend.seconds, self._contender.method == "unidg-live"
        started, camera = time.perf_counter(), self._contender.case == "camera"
        while True:
            before, began = backend.progress(), time.perf_counter()
            latencies = [scene.predictions[0].latency_ms for scene in islice(self._scenes, self._size)]
            took, after = time.perf_counter() - began, backend.progress()
            result.frames, result.batches = result.frames + self._size, result.batches + 1
            result.seconds += took
            if before.busy or after.busy or not (camera and apart):  # on a GPU, the step is within this call
                result.latencies_ms += latencies
            # unidg-live's rounds end on a step, so that they hold whole cycles. Some models never take one.
            stepped = after.steps > before.steps or (not after.steps and result.frames > 16 * self._setup.learn_batch)
            if time.perf_counter() - started > _ROUND_S and not after.busy and (stepped or not apart):
                break
            if camera:
                time.sleep(_IDLE * took)
        result.step_seconds = backend.seconds - seconds
        return result

    def facts(self) -> dict[str, Any]:
        summary = self._feed.tally.summary()
        return {
            "batch_size": self._size,
            "frames": summary.frames,
            "learnt": summary.learnt,
            "startup_s": self._startup,
            "peak_resident_mb": peak_resident() / 1e6,
            "peak_gpu_mb": None,
            "device": self._backend.device,
            "reference": self._backend.reference,
        }

    @abstractmethod
    def _load(self, model: Path) -> None: ...

    @abstractmethod
    def _loader(self, settings: dict[str, Any]) -> tuple[Loader, StreamConfig]:
        """With these settings, and the contender's own."""

    def _whole_source(self, source: str) -> Round:
        result = Round()
        del self._feed, self._scenes, self._backend
        gc.collect()  # or earlier rounds would add to the peak memory
        self._open(source)
        everything = Filter({(None, None): RegionConfig()})
        with tempfile.TemporaryDirectory() as folder, closing(RecordWriter(Path(folder, "r.jsonl"), everything)) as out:
            started = time.perf_counter()
            for scene in self._scenes:
                began = time.perf_counter()
                out.write(scene)
                result.write_seconds += time.perf_counter() - began
                result.latencies_ms.append(scene.predictions[0].latency_ms)
            result.seconds = time.perf_counter() - started
        summary = self._feed.tally.summary()
        result.frames, result.batches = summary.frames, -(-summary.frames // self._size)
        result.step_seconds, result.learn_seconds = self._backend.seconds, summary.learn_seconds
        return result

    def _open(self, source: Source | str) -> None:
        case, setup = self._contender.case, self._setup
        settings = {"batch_size": 1 if case == "camera" else setup.batch_size, "skip_still": case == "batch"}
        loader, config = self._loader(settings | {"max_frames": setup.max_frames, "device": setup.device})
        group = Group(loader, config, {None: RegionConfig()})
        self._feed = open_feed(None, open_source(source), config, [group], compare=False)
        self._backend = self._feed.runners[0].backend
        self._scenes = (item for item in self._feed if isinstance(item, Scene))
