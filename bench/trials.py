"""What `bench speed` compares, and how one of them is timed. Each trial has a process to itself."""

import gc
import logging
import resource
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from edgeunidg.adaptation.base import Adapter
from edgeunidg.adaptation.live import UniDGLive
from edgeunidg.adaptation.methods import find_method
from edgeunidg.bench.cells import find_variant
from edgeunidg.bench.plain import PlainFrozen, PlainTent
from edgeunidg.bench.synthetic import HOLD, Synthetic
from edgeunidg.models.checkpoint import load_model
from edgeunidg.runtime.memory import keep_freed_memory
from edgeunidg.runtime.stream import Stream
from edgeunidg.streams.records import RecordWriter
from edgeunidg.streams.source import Source

_ROUND_S = 0.25
_IDLE = 2  # a camera's next frame comes after this many times the last one's latency


@dataclass(frozen=True)
class Contender:
    method: str
    engine: str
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
    Contender("none", "plain", "camera"),
    Contender("none", "tuned", "camera"),
    Contender("unidg-live", "tuned", "camera"),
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


class Trial:
    """Runs the same `Stream` as the command does."""

    def __init__(self, contender: Contender, model: Path, setup: Setup) -> None:
        self._contender, self._setup = contender, setup
        if contender.engine == "tuned":
            keep_freed_memory()
        logging.getLogger("edgeunidg.runtime.stream").setLevel(logging.ERROR)  # its warnings are about accuracy
        started = time.perf_counter()
        self._model = load_model(model)
        camera = contender.case == "camera"
        self._stream = self._open(setup.source or Synthetic(hold=HOLD if contender.case == "batch" else 1, live=camera))
        self._predictions = iter(self._stream)
        next(self._predictions)
        self._startup = time.perf_counter() - started
        self._size = self._stream._predictor.adapter.batch_size
        list(islice(self._predictions, self._size - 1))
        if setup.source:
            self._stream.close()

    def round(self) -> Round:
        if self._setup.source:
            return self._whole_source(self._setup.source)
        predictor, result = self._stream._predictor, Round()
        adapter, seconds = predictor.adapter, predictor.seconds
        started, camera = time.perf_counter(), self._contender.case == "camera"
        while True:
            learning, steps, began = adapter.busy, adapter.steps, time.perf_counter()
            latencies = [prediction.latency_ms for prediction in islice(self._predictions, self._size)]
            took = time.perf_counter() - began
            result.frames, result.batches = result.frames + self._size, result.batches + 1
            result.seconds += took
            if learning or not (camera and adapter.learns_apart):
                result.latencies_ms += latencies
            # unidg-live's rounds end on a step, so that they hold whole cycles. Some models never take one.
            stepped = adapter.steps > steps or (not adapter.steps and result.frames > 16 * self._setup.learn_batch)
            if time.perf_counter() - started > _ROUND_S and not adapter.busy and (stepped or not adapter.learns_apart):
                break
            if camera:
                time.sleep(_IDLE * took)
        result.step_seconds = predictor.seconds - seconds
        return result

    def facts(self) -> dict[str, Any]:
        device, summary = self._stream._predictor.device, self._stream.summary()
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return {
            "batch_size": self._size,
            "frames": summary.frames,
            "learnt": summary.learnt,
            "startup_s": self._startup,
            "peak_resident_mb": resident / 1e6,
            "peak_gpu_mb": torch.cuda.max_memory_allocated(device) / 1e6 if device.type == "cuda" else None,
            "device": self._stream.device,
            "reference": self._stream.reference,
        }

    def _whole_source(self, source: str) -> Round:
        result = Round()
        del self._stream, self._predictions
        gc.collect()  # or earlier rounds would add to the peak memory
        self._stream = stream = self._open(source)
        self._predictions = iter(stream)
        with tempfile.TemporaryDirectory() as folder, closing(RecordWriter(Path(folder) / "records.jsonl")) as writer:
            started = time.perf_counter()
            for prediction in self._predictions:
                began = time.perf_counter()
                writer.write(prediction)
                result.write_seconds += time.perf_counter() - began
                result.latencies_ms.append(prediction.latency_ms)
            result.seconds = time.perf_counter() - started
        summary = stream.summary()
        result.frames, result.batches = summary.frames, -(-summary.frames // self._size)
        result.step_seconds, result.learn_seconds = stream._predictor.seconds, summary.learn_seconds
        return result

    def _open(self, source: Source | str) -> Stream:
        contender, setup = self._contender, self._setup
        kind: type[Adapter] = find_method(contender.method)
        options: dict[str, Any] = {"reference": setup.reference, "compile": setup.compile}
        if contender.engine == "plain":
            kind = PlainTent if contender.method == "tent" else PlainFrozen
            options = {"mixed_precision": False, "graphs": False}
        elif kind is UniDGLive:
            kind = kind if contender.case == "batch" else find_variant("unidg-live-without-novelty")
            options |= {"learn_batch": setup.learn_batch, "gradients": setup.gradients}
        stream = type("TrialStream", (Stream,), {"_find_method": staticmethod(lambda _: kind)})
        size = 1 if contender.case == "camera" else setup.batch_size
        return stream(source, self._model, batch_size=size, max_frames=setup.max_frames, device=setup.device, **options)
