"""A method, its frozen reference and the shift signal, set up in torch on a device."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edgeunidg.adaptation.adapter import Adapter, Learning
from edgeunidg.adaptation.engine import CPU
from edgeunidg.adaptation.frozen import NoAdaptation
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.live.lead import Features
from edgeunidg.adaptation.shift import Shift
from edgeunidg.backends.base import Choose, Outputs, Progress, SourceFeatures
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.onnx_replica import open_replica
from edgeunidg.backends.reference import FrozenReference, check_kind, open_reference
from edgeunidg.config import BATCH_SIZE
from edgeunidg.models.classifier import Classifier
from edgeunidg.types import Floats, Pixels


class TorchBackend:
    """A `Backend`. Streams and benchmarks both predict through this, so what is measured is what is shipped."""

    def __init__(
        self,
        model: Classifier,
        method: type[Adapter],
        engine: EagerEngine,
        *,
        batch_size: int = BATCH_SIZE,
        reference: str = "auto",
        compare: bool = False,
        learning: Learning | None = None,
        opened: FrozenReference | None = None,
    ) -> None:
        """`opened` is the reference, if the caller has opened it already."""
        check_kind(reference, engine.device)
        self.classes, self.resize, self.batch_size = model.classes, model.resize, batch_size
        self.engine, self._compare, self.per_frame, self.seconds = engine, compare, method.per_frame, 0.0
        self.blocks: tuple[int, ...] = (model.head.in_features,)
        self.adapts, self.chooses = method is not NoAdaptation, method.learns_apart
        known = model.statistics
        self.source = SourceFeatures(known.prototypes.cpu().numpy(), known.centre.cpu().numpy()) if known else None
        self.from_words, self.trained_on = model.from_words, model.trained_on
        self._opened = opened
        self._open = partial(open_reference, model, reference, engine, batch_size, repeats=method.learns_apart)
        self._reference, self._referring, replica = FrozenReference(_unused, "not used"), False, None
        if method.uses_reference or compare:
            self.open_reference()
        if method.learns_apart and engine.device == CPU and self._reference.eager is None:
            replica = open_replica(model, self._reference, batch_size)
        self.skips_repeats = replica is not None
        self._frozen_head, self._shift = engine.place(model.head), Shift(model, CPU)
        self.adapter = method(model, self._reference, engine, batch_size, learning=learning, replica=replica)
        self.adapter.warm_up()
        self.device, self.reference = engine.describe(), self._reference.description
        self._saved = {"adapter.": self.adapter, "shift.": self._shift}

    def step(self, images: Sequence[Pixels], choose: Choose | None = None, *, all_frozen: bool = False) -> Outputs:
        started, batch = time.perf_counter(), self._upload(np.stack(images))
        if not isinstance(self.adapter, UniDGLive):
            return self._outputs(batch, self.adapter.step(batch), started)
        features = self.adapter.read(batch)
        frozen = (self._reference(batch) if all_frozen else features.frozen).cpu().numpy()
        offered = choose(Features(frozen, features.adapted.cpu().numpy())) if choose else [True] * len(batch)
        logits = self.adapter.decide(batch, features, self._upload(np.array(offered)))
        return self._outputs(batch, logits, started, features.frozen)._replace(features=frozen)

    def learn(self) -> list[str]:
        started = time.perf_counter()
        self.adapter.learn()
        self.seconds += time.perf_counter() - started
        return self.adapter.take_rollbacks()

    def predict(self, images: Sequence[Pixels]) -> Outputs:
        started, batch = time.perf_counter(), self._upload(np.stack(images))
        return self._outputs(batch, self.adapter.predict(batch), started)

    def examine(self, images: Sequence[Pixels]) -> tuple[Floats, Floats]:
        self.open_reference()
        batch = self._upload(np.stack(images))
        return self._reference(batch).cpu().numpy(), self.adapter.predict(batch).cpu().numpy()

    def open_reference(self) -> None:
        if not self._referring:
            self._reference, self._referring = self._opened or self._open(), True

    def progress(self) -> Progress:
        adapter = self.adapter
        return Progress(adapter.steps_taken, adapter.frames_learnt, adapter.learn_seconds, adapter.busy)

    def state(self) -> dict[str, NDArray[Any]]:
        self.adapter.finish_learning()
        tensors = (item for prefix, part in self._saved.items() for item in part.state_dict(prefix=prefix).items())
        return {name: tensor.cpu().numpy().copy() for name, tensor in tensors}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for prefix, part in self._saved.items():
            part.restore({k.removeprefix(prefix): torch.tensor(x) for k, x in state.items() if k.startswith(prefix)})
        self.adapter.drop_waiting()

    def close(self) -> None:
        self.adapter.close()

    def _upload(self, array: NDArray[Any]) -> Tensor:
        tensor, device = torch.from_numpy(array), self.engine.device
        return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor

    @torch.inference_mode()
    def _outputs(self, batch: Tensor, logits: Tensor, started: float, read: Tensor | None = None) -> Outputs:
        """`read` has the frozen features, if the reference has read only some of the batch."""
        ours, frozen, shift, on_host = logits.cpu().numpy(), None, None, None
        if self._referring:
            features = (self._reference(batch) if read is None else read).cpu()
            frozen = self._frozen_head(self._reference(batch)).cpu().numpy() if self._compare else None
            shift, on_host = self._shift(features).numpy(), features.numpy()
        self.seconds += time.perf_counter() - started
        return Outputs(ours, frozen, shift, on_host)


def _unused(images: Tensor) -> Tensor:
    raise AssertionError("This method said that it uses no reference.")
