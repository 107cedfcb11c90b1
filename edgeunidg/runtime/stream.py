"""The stream loop: frames in, predictions out."""

import logging
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgeunidg.adaptation.base import Learning
from edgeunidg.adaptation.methods import find_method
from edgeunidg.devices import choose_device
from edgeunidg.errors import UserError
from edgeunidg.models.checkpoint import load_model
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import DEFAULT_MODEL, from_timm
from edgeunidg.runtime.cuda import describe, make_engine
from edgeunidg.runtime.keeper import SAVE_EVERY_S, Keeper
from edgeunidg.runtime.predictor import BATCH_SIZE, Predictor, Probabilities
from edgeunidg.runtime.saved import Owner
from edgeunidg.streams.camera import TIMEOUT_S
from edgeunidg.streams.opening import open_source
from edgeunidg.streams.selection import Selection
from edgeunidg.streams.source import Sample, Source
from edgeunidg.types import Event, Frame, Prediction

log = logging.getLogger(__name__)

TOP_K = 5
_ADAPT_BUDGET = 0.5
_LATENCIES_KEPT = 10_000
_LEVELS = {"outage": logging.WARNING, "reconnected": logging.INFO}

ModelLike = Classifier | str | os.PathLike[str] | None


@dataclass(frozen=True, kw_only=True)
class Summary:
    frames: int
    seconds: float
    fps: float
    latency_p50_ms: float
    latency_p99_ms: float
    """Both over the last 10,000 frames."""
    steps: int
    learnt: int
    """Frames that the steps were taken on."""
    learn_seconds: float | None
    """None for a method whose learning cannot be told from its prediction."""
    dropped: int
    skipped: int
    rollbacks: int
    shift: float | None
    peak_shift: float | None
    outages: int = 0
    resumed_steps: int = 0
    """Those of the saved state that it started from. `steps` and `learnt` are this run's."""
    frozen: bool = False


def resolve_model(model: ModelLike) -> Classifier:
    if model is None:
        return from_timm(DEFAULT_MODEL)[0]
    return model if isinstance(model, Classifier) else load_model(model)


class Stream:
    """Iterate over it, once, for a `Prediction` per frame. docs/library.md describes the arguments.

    Bad input raises `UserError` here, before the first frame. Leaving the loop releases the source.
    """

    _find_method = staticmethod(find_method)

    def __init__(
        self,
        source: Source | str | int | os.PathLike[str],
        model: ModelLike = None,
        *,
        method: str = "unidg-live",
        smooth: bool = True,
        compare: bool = False,
        max_frames: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        adapt_budget: float = _ADAPT_BUDGET,
        learn_batch: int = 32,
        gradients: str = "all",
        seed: int = 0,
        device: str = "auto",
        reference: str = "auto",
        mixed_precision: bool = True,
        graphs: bool = True,
        compile: bool = False,
        on_event: Callable[[Event], None] | None = None,
        state: str | os.PathLike[str] | None = None,
        save_every: float = SAVE_EVERY_S,
        freeze: bool = False,
        crop: str | Sequence[float] | None = None,
        max_fps: float | None = None,
        camera_password: str | None = None,
        camera_timeout: float = TIMEOUT_S,
        decoder: str = "auto",
    ) -> None:
        kind, learning = self._find_method(method), Learning(lr, learn_batch, gradients, adapt_budget)
        if not kind.learns_apart and learning != Learning(lr, budget=_ADAPT_BUDGET):
            log.warning(
                "--adapt-budget, --learn-batch and --gradients are for unidg-live, and %s ignores them.", method
            )
        if max_frames is not None and max_frames < 1:
            raise UserError(f"The frame limit is {max_frames}. Give 1 or more.")
        if freeze and state is None:
            raise UserError("--freeze holds a saved state as it is. Give --state too, or use --method none.")
        selection = Selection(crop, max_fps)
        engine = make_engine(choose_device(device), mixed_precision=mixed_precision, graphs=graphs, compiled=compile)
        if not isinstance(source, Source):
            source = open_source(source, password=camera_password, timeout=camera_timeout, decoder=decoder)
        with ExitStack() as stack:
            self._source, self._keeper = stack.enter_context(closing(source)), None
            model = resolve_model(model)
            if state is not None:
                owner = Owner.of(model, method, gradients if kind.learns_apart else "all")
                self._keeper = stack.enter_context(closing(Keeper(state, owner, save_every, freeze=freeze)))
            if batch_size is None:
                batch_size = 1 if self._source.live and not kind.needs_batch else BATCH_SIZE
            if not self._source.live:
                learning = replace(learning, budget=None)
            self._predictor = Predictor(
                model,
                kind,
                engine,
                batch_size=batch_size,
                reference=reference,
                compare=compare,
                learning=learning,
                seed=seed,
            )
            stack.callback(self._predictor.adapter.close)
            if self._keeper:
                self._keeper.resume(self._predictor)
            self._items = stack.enter_context(closing(selection.items(source, model.resize)))
            self._open = stack.pop_all()
        if kind.needs_batch and self._source.fps is not None:
            log.warning(
                "%s assumes shuffled input, and on a camera or video can score far below the frozen model. "
                "unidg-live is made for these.",
                method,
            )
        self.device, self.reference = describe(engine), self._predictor.reference
        self._classes, self._max_frames, self._on_event = model.classes, max_frames, on_event
        self._ours, self._frozen = (Probabilities(len(model.classes), smooth=smooth) for _ in range(2))
        self._resumed = self._predictor.adapter.steps, self._predictor.adapter.learnt
        self._events: Counter[str] = Counter()
        self._last: Frame | None = None
        self._latencies: deque[float] = deque(maxlen=_LATENCIES_KEPT)
        self._frames, self._seconds, self._used, self._stopping = 0, 0.0, False, False
        self._shift: float | None = None
        self._peak_shift: float | None = None

    def __iter__(self) -> Iterator[Prediction]:
        if self._used:
            raise UserError("This stream has ended or is being read. Call edgeunidg.stream() for a new one.")
        self._used = True
        return self._run()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def close(self) -> None:
        self._used = True
        self._open.close()

    def stop(self) -> None:
        """End the loop after this frame, or during an outage. Any thread or signal handler may call this."""
        self._stopping = True

    @property
    def fps(self) -> float:
        return self._frames / self._seconds if self._seconds else 0.0

    def summary(self) -> Summary:
        """The figures so far."""
        p50, p99 = np.percentile(list(self._latencies) or [0.0], [50, 99]).tolist()
        return Summary(
            frames=self._frames,
            seconds=self._seconds,
            fps=self.fps,
            latency_p50_ms=p50,
            latency_p99_ms=p99,
            steps=self._predictor.adapter.steps - self._resumed[0],
            learnt=self._predictor.adapter.learnt - self._resumed[1],
            learn_seconds=self._predictor.adapter.learn_seconds,
            dropped=self._source.dropped,
            skipped=self._source.skipped,
            rollbacks=self._events["rollback"],
            shift=self._shift,
            peak_shift=self._peak_shift,
            outages=self._events["outage"],
            resumed_steps=self._resumed[0],
            frozen=self._predictor.frozen,
        )

    def _run(self) -> Generator[Prediction, None, None]:
        started = time.perf_counter()
        with closing(self):
            for batch in self._batches():
                for prediction in self._predict(batch):
                    self._frames += 1
                    self._seconds = time.perf_counter() - started
                    self._latencies.append(prediction.latency_ms)
                    if prediction.shift is not None:
                        self._shift, self._peak_shift = prediction.shift, max(prediction.shift, self._peak_shift or 0.0)
                    yield prediction
                    if self._stopping:
                        return

    def _batches(self) -> Iterator[list[tuple[Sample, float]]]:
        """With each sample's time of arrival. An event ends a batch, so that the records stay in order."""
        batch: list[tuple[Sample, float]] = []
        for item in self._items:
            if isinstance(item, Sample):
                batch.append((item, item.captured or time.perf_counter()))
            ending = self._stopping or self._frames + len(batch) == self._max_frames
            if batch and (ending or isinstance(item, Event) or len(batch) == self._predictor.adapter.batch_size):
                yield batch
                batch = []
            if ending:
                return
            if isinstance(item, Event):
                log.log(_LEVELS[item.kind], "%s: %s, %s.", item.source, item.kind, item.detail)
                self._emit(item)
            if self._keeper and (trouble := self._keeper.chores()):
                self._report("save-failed", trouble)
        if batch:
            yield batch

    def _report(self, kind: str, detail: str) -> None:
        if last := self._last:
            self._emit(Event(kind, detail, last.index, last.time, last.source))

    def _emit(self, event: Event) -> None:
        self._events[event.kind] += 1
        if self._on_event:
            self._on_event(event)

    def _predict(self, batch: list[tuple[Sample, float]]) -> Iterator[Prediction]:
        outputs = self._predictor([sample.pixels for sample, _ in batch])
        top = self._ours(outputs.logits).topk(min(TOP_K, len(self._classes)))
        indices, values = top.indices.tolist(), top.values.tolist()
        done = time.perf_counter()
        frozen = None if outputs.frozen is None else self._frozen(outputs.frozen).argmax(1).tolist()
        for row, (sample, arrived) in enumerate(batch):
            top_k = tuple((self._classes[index], value) for index, value in zip(indices[row], values[row], strict=True))
            yield Prediction(
                sample.frame,
                *top_k[0],
                top_k,
                latency_ms=1000 * (done - arrived),
                frozen_label=self._classes[frozen[row]] if frozen else None,
                shift=outputs.shift[row] if outputs.shift else None,
            )
        self._last = batch[-1][0].frame
        for reason in outputs.rollbacks:
            log.warning("Rolled back after frame %d: %s.", self._last.index, reason)
            self._report("rollback", reason)
