"""`bench speed`: every contender in a process of its own, timed in turns."""

import logging
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.norms import norm_parameters
from edgeunidg.adaptation.registry import find_method
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.torch_backend import TorchBackend
from edgeunidg.bench.speed import worker
from edgeunidg.bench.speed.runner_trial import RunnerTrial
from edgeunidg.bench.speed.torch_trial import TorchTrial
from edgeunidg.bench.speed.trials import CONTENDERS, Contender, Round, Setup
from edgeunidg.errors import UserError
from edgeunidg.models.checkpoint import save_model
from edgeunidg.models.classifier import Classifier
from edgeunidg.pictures.resize import Resize
from edgeunidg.runtime.exporting import export_live
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.source import Sample, unchanged

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Result:
    """docs/speed.md describes each field."""

    backbone: str
    size: list[int]
    method: str
    engine: str
    case: str
    batch_size: int
    step_ms: float
    fps: float
    latency_p50_ms: float | None
    latency_p99_ms: float | None
    frames: int
    learnt: int
    round_fps: list[float]
    stages_ms: dict[str, float | None] | None
    peak_resident_mb: float
    peak_gpu_mb: float | None
    startup_s: float
    device: str
    reference: str


def choose(methods: Sequence[str], model: Classifier, setup: Setup) -> list[Contender]:
    for method in methods:
        find_method(method)
        if all(contender.method != method for contender in CONTENDERS):
            raise UserError(f"`bench speed` does not time {method}. `bench domainbed` gives every method's time.")
    if "tent" in methods and not norm_parameters(model):
        raise UserError("tent trains norm layers, and this model has none. Leave it out of --methods.")
    return [c for c in CONTENDERS if c.method in methods and not (setup.source and c.case == "camera")]


def run(
    contenders: Sequence[Contender], model: Classifier, setup: Setup, rounds: int, on_turn: Callable[[int, str], None]
) -> list[Result]:
    """Separate processes keep one contender's memory and allocator settings from another's."""
    reading = _time_reading(setup.source, model.resize, setup.max_frames) if setup.source else None
    if setup.reference != "torch":
        TorchBackend(model, UniDGLive, EagerEngine())  # fills the cache of exports, so that no start-up pays for them
    with_torch, without = multiprocessing.get_context("forkserver"), multiprocessing.get_context("spawn")
    with_torch.set_forkserver_preload([__name__])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        save_model(model, file := folder / "model.safetensors")
        runners = [c for c in contenders if c.engine == "runner"]
        if runners and not export_live(model, folder):
            contenders = [c for c in contenders if c not in runners]
        pools = {
            c: stack.enter_context(ProcessPoolExecutor(1, without if c in runners else with_torch)) for c in contenders
        }
        turns = 0

        def ask(contender: Contender, job: Callable[..., Any], *arguments: Any) -> Any:
            nonlocal turns
            on_turn(turns, f"{contender.method}, {contender.engine}, {contender.case}")
            turns += 1
            try:
                return pools[contender].submit(job, *arguments).result()
            except BrokenExecutor as error:
                raise UserError(
                    f"Timing {contender.method} failed, most likely for lack of memory. "
                    "Give fewer --methods, or a smaller --batch-size."
                ) from error

        for contender in contenders:
            kind, path = (RunnerTrial, folder) if contender in runners else (TorchTrial, file)
            for warning in ask(contender, worker.start, kind, contender, path, setup):
                log.warning("%s: %s", contender.method, warning)
        played = [[ask(contender, worker.play) for contender in contenders] for _ in range(rounds)]
        facts = [pools[contender].submit(worker.facts).result() for contender in contenders]
    about: dict[str, Any] = {
        "backbone": model.blueprint.architecture,
        "size": [model.resize.height, model.resize.width],
    }
    return [
        Result(**about, **asdict(contender), **own, **_figures(its_rounds, reading))
        for contender, own, its_rounds in zip(contenders, facts, zip(*played, strict=True), strict=True)
    ]


def _figures(rounds: Sequence[Round], reading: dict[str, float] | None) -> dict[str, Any]:
    latencies = [latency for played in rounds for latency in played.latencies_ms]
    p50, p99 = np.percentile(latencies, [50, 99]).tolist() if latencies else (None, None)

    def per_frame(seconds: Callable[[Round], float]) -> float:
        return median(1000 * seconds(played) / played.frames for played in rounds)

    stages: dict[str, float | None] = {
        **(reading or {}),
        "predict": per_frame(lambda played: played.step_seconds - (played.learn_seconds or 0)),
        "learn": None if rounds[0].learn_seconds is None else per_frame(lambda played: played.learn_seconds or 0),
        "write": per_frame(lambda played: played.write_seconds),
    }
    rates = [played.frames / played.seconds for played in rounds]
    return {
        "step_ms": median(1000 * played.step_seconds / played.batches for played in rounds),
        "fps": median(rates),
        "round_fps": rates,
        "latency_p50_ms": p50,
        "latency_p99_ms": p99,
        "stages_ms": stages if reading else None,
    }


def _time_reading(name: str, resize: Resize, limit: int | None) -> dict[str, float]:
    """In a stream these overlap with the model, so they get passes of their own."""

    def read() -> Iterator[Sample]:
        with closing(open_source(name)) as source, closing(source.read(unchanged)) as samples:
            if source.live:
                raise UserError("A camera sets its own pace. Give --source a video or a folder.")
            yield from islice(samples, limit)

    started = time.perf_counter()
    frames = sum(1 for _ in read())
    decode, preprocess = time.perf_counter() - started, 0.0
    for sample in read():
        started = time.thread_time()  # which leaves out the decoder, running ahead
        resize(sample.pixels)
        preprocess += time.thread_time() - started
    return {"decode": 1000 * decode / frames, "preprocess": 1000 * preprocess / frames}
