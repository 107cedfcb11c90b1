"""The stream loop: frames in, predictions out."""

import math
import os
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgeunidg.adaptation.methods import find_method
from edgeunidg.adaptation.smoothing import Smoother
from edgeunidg.devices import choose_device
from edgeunidg.errors import UserError
from edgeunidg.models.checkpoint import load_model
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import DEFAULT_MODEL, from_timm
from edgeunidg.runtime.cuda import describe, make_engine
from edgeunidg.runtime.reference import KINDS, open_reference
from edgeunidg.streams.opening import open_source
from edgeunidg.streams.source import Sample, Source
from edgeunidg.types import Prediction

BATCH_SIZE = 32
MAX_BATCH_SIZE = 1024
TOP_K = 5
_LATENCIES_KEPT = 10_000

ModelLike = Classifier | str | os.PathLike[str] | None


@dataclass(frozen=True)
class Summary:
    frames: int
    seconds: float
    fps: float
    latency_p50_ms: float
    latency_p99_ms: float
    """Both over the last 10,000 frames."""
    steps: int
    dropped: int
    skipped: int


def resolve_model(model: ModelLike) -> Classifier:
    if model is None:
        return from_timm(DEFAULT_MODEL)[0]
    return model if isinstance(model, Classifier) else load_model(model)


class Stream:
    """Iterate over it, once, for a `Prediction` per frame. docs/library.md describes the arguments.

    Bad input raises `UserError` here, before the first frame. Leaving the loop releases the source.
    """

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
        seed: int = 0,
        device: str = "auto",
        reference: str = "auto",
        mixed_precision: bool = True,
        graphs: bool = True,
    ) -> None:
        kind = find_method(method)
        _check(reference, max_frames, batch_size, lr)
        engine = make_engine(choose_device(device), mixed_precision=mixed_precision, graphs=graphs)
        self._source = source if isinstance(source, Source) else open_source(source)
        try:
            self._model = resolve_model(model)
            batch_size = batch_size or (1 if self._source.live and not kind.needs_batch else BATCH_SIZE)
            needed = kind.uses_reference or compare
            self._reference = open_reference(self._model, reference if needed else "torch", engine, batch_size)
            self._adapter = kind(self._model, self._reference, engine, batch_size, lr=lr, seed=seed)
            self._adapter.warm_up()
        except BaseException:
            self._source.close()
            raise
        self.device = describe(engine)
        self.reference = self._reference.description if needed else "not used"
        self._device, self._max_frames = engine.device, max_frames
        self._frozen_head = engine.place(self._model).head if compare else None
        # On the CPU: the logits have to come here anyway, and these are many tiny operations.
        self._smoothers = [Smoother(len(self._model.classes), torch.device("cpu")) for _ in range(2 * smooth)]
        self._samples = self._source.read(self._model.resize)
        self._latencies: deque[float] = deque(maxlen=_LATENCIES_KEPT)
        self._frames, self._seconds, self._used = 0, 0.0, False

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
        self._samples.close()
        self._source.close()

    @property
    def fps(self) -> float:
        return self._frames / self._seconds if self._seconds else 0.0

    def summary(self) -> Summary:
        """The figures so far."""
        p50, p99 = np.percentile(list(self._latencies) or [0.0], [50, 99]).tolist()
        steps, source = self._adapter.steps, self._source
        return Summary(self._frames, self._seconds, self.fps, p50, p99, steps, source.dropped, source.skipped)

    def _run(self) -> Generator[Prediction, None, None]:
        started = time.perf_counter()
        with closing(self):
            samples = islice(self._samples, self._max_frames)
            while batch := [(s, s.captured or time.perf_counter()) for s in islice(samples, self._adapter.batch_size)]:
                for prediction in self._predict(batch):
                    self._frames += 1
                    self._seconds = time.perf_counter() - started
                    self._latencies.append(prediction.latency_ms)
                    yield prediction

    def _predict(self, batch: list[tuple[Sample, float]]) -> Iterator[Prediction]:
        images = torch.from_numpy(np.stack([sample.pixels for sample, _ in batch]))
        if self._device.type == "cuda":
            images = images.pin_memory().to(self._device, non_blocking=True)
        classes = self._model.classes
        top = self._probabilities(self._adapter.step(images), 0).topk(min(TOP_K, len(classes)))
        done = time.perf_counter()
        frozen: list[str | None] = [None] * len(batch)
        if self._frozen_head is not None:
            best = self._probabilities(self._frozen_head(self._reference(images)), 1).argmax(1)
            frozen = [classes[index] for index in best.tolist()]
        rows = zip(batch, top.indices.tolist(), top.values.tolist(), frozen, strict=True)
        for (sample, arrived), indices, values, frozen_label in rows:
            top_k = tuple((classes[index], value) for index, value in zip(indices, values, strict=True))
            yield Prediction(sample.frame, *top_k[0], top_k, 1000 * (done - arrived), frozen_label)

    def _probabilities(self, logits: Tensor, smoother: int) -> Tensor:
        logits = logits.cpu()
        if self._smoothers:
            return self._smoothers[smoother](logits)
        return logits.softmax(1).nan_to_num(1 / logits.shape[1])


def _check(reference: str, max_frames: int | None, batch_size: int | None, lr: float | None) -> None:
    if reference not in KINDS:
        raise UserError(f"Unknown reference {reference!r}. Choose from {', '.join(KINDS)}.")
    if max_frames is not None and max_frames < 1:
        raise UserError(f"The frame limit is {max_frames}. Give 1 or more.")
    if batch_size is not None and not 1 <= batch_size <= MAX_BATCH_SIZE:
        raise UserError(f"The batch size is {batch_size}. Give 1 to {MAX_BATCH_SIZE}.")
    if lr is not None and not 0 <= lr < math.inf:
        raise UserError(f"The learning rate is {lr}. Give 0 or more, such as 5e-5.")
