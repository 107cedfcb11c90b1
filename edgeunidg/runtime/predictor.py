"""A method, its frozen reference and the shift signal, set up on a device."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from edgeunidg.adaptation.base import Adapter, Learning
from edgeunidg.adaptation.engine import CPU, Engine
from edgeunidg.adaptation.frozen import Frozen
from edgeunidg.adaptation.shift import Shift
from edgeunidg.adaptation.smoothing import Smoother
from edgeunidg.adaptation.state import Stateful
from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier
from edgeunidg.runtime.follower import open_follower
from edgeunidg.runtime.reference import FrozenReference, check_kind, open_reference
from edgeunidg.types import Pixels

BATCH_SIZE = 32
MAX_BATCH_SIZE = 128


@dataclass(frozen=True)
class Outputs:
    """For one batch, on the CPU. `frozen` is there if asked for, and `shift` if a reference runs."""

    logits: Tensor
    frozen: Tensor | None
    shift: list[float] | None
    rollbacks: list[str]


class Predictor(Stateful):
    """Streams and benchmarks both predict through this, so what is measured is what is shipped."""

    def __init__(
        self,
        model: Classifier,
        method: type[Adapter],
        engine: Engine,
        *,
        batch_size: int = BATCH_SIZE,
        reference: str = "auto",
        compare: bool = False,
        learning: Learning | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_kind(reference, engine.device)
        if not 1 <= batch_size <= MAX_BATCH_SIZE:
            raise UserError(f"The batch size is {batch_size}. Give 1 to {MAX_BATCH_SIZE}.")
        self.device, self._compare = engine.device, compare
        self.seconds = 0.0
        """Spent in calls, with any learning that was done in line."""
        self.frozen = False
        """Predict with what has been learnt, and learn no more."""
        self.calls = 0
        """Of those that may have changed the adapter."""
        self._referring = method.uses_reference or compare
        self._reference, follower = FrozenReference(_unused, "not used"), None
        if self._referring:
            paired = method.uses_reference and method is not Frozen
            self._reference = open_reference(model, reference, engine, batch_size, paired=paired)
        if method.learns_apart and self.device.type == "cpu" and self._reference.eager is None:
            follower = open_follower(model, self._reference, batch_size)
        self.reference = self._reference.description
        self._frozen_head = engine.place(model.head)
        self._shift = Shift(model, CPU)
        self.adapter = method(
            model, self._reference, engine, batch_size, learning=learning, follower=follower, seed=seed
        )
        self.adapter.warm_up()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(state)
        self.adapter.load_state_dict(self.adapter.tensors())  # which hands the weights to its follower

    def __call__(self, frames: Sequence[Pixels]) -> Outputs:
        started = time.perf_counter()
        images = torch.from_numpy(np.stack(frames))
        if self.device.type == "cuda":
            images = images.pin_memory().to(self.device, non_blocking=True)
        self.calls += not self.frozen
        logits = (self.adapter.predict if self.frozen else self.adapter.step)(images).cpu()
        frozen = shift = None
        if self._referring:
            features = self._reference(images)
            with torch.inference_mode():
                frozen = self._frozen_head(features).cpu() if self._compare else None
                shift = self._shift(features.cpu()).tolist()
        self.seconds += time.perf_counter() - started
        return Outputs(logits, frozen, shift, self.adapter.take_rollbacks())


def _unused(images: Tensor) -> Tensor:
    raise AssertionError("This method said that it uses no reference.")


class Probabilities:
    """From one stream's consecutive logits. On the CPU: smoothing is many tiny operations."""

    def __init__(self, classes: int, *, smooth: bool) -> None:
        self._smoother = Smoother(classes, CPU) if smooth else None

    @torch.inference_mode()
    def __call__(self, logits: Tensor) -> Tensor:
        if self._smoother is None:
            return logits.softmax(1).nan_to_num(1 / logits.shape[1])
        return self._smoother(logits)
