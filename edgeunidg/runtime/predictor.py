"""A method, its frozen reference and the shift signal, set up on a device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from edgeunidg.adaptation.base import Adapter
from edgeunidg.adaptation.engine import CPU, Engine
from edgeunidg.adaptation.shift import Shift
from edgeunidg.adaptation.smoothing import Smoother
from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier
from edgeunidg.runtime.reference import KINDS, open_reference
from edgeunidg.types import Pixels

BATCH_SIZE = 32
MAX_BATCH_SIZE = 128


@dataclass(frozen=True)
class Outputs:
    """For one batch, on the CPU. A method that runs no reference has no `frozen` or `shift`."""

    logits: Tensor
    frozen: Tensor | None
    shift: list[float] | None
    rollbacks: list[str]


class Predictor:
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
        lr: float | None = None,
        seed: int = 0,
    ) -> None:
        if reference not in KINDS:
            raise UserError(f"Unknown reference {reference!r}. Choose from {', '.join(KINDS)}.")
        if not 1 <= batch_size <= MAX_BATCH_SIZE:
            raise UserError(f"The batch size is {batch_size}. Give 1 to {MAX_BATCH_SIZE}.")
        if lr is not None and not 0 <= lr < math.inf:
            raise UserError(f"The learning rate is {lr}. Give 0 or more, such as 5e-5.")
        self._device = engine.device
        self._referring = method.uses_reference or compare
        self._reference = open_reference(model, reference if self._referring else "torch", engine, batch_size)
        self.reference = self._reference.description if self._referring else "not used"
        self._frozen_head = engine.place(model).head
        self._shift = Shift(model, CPU)
        self.adapter = method(model, self._reference, engine, batch_size, lr=lr, seed=seed)
        self.adapter.warm_up()

    def __call__(self, frames: Sequence[Pixels]) -> Outputs:
        images = torch.from_numpy(np.stack(frames))
        if self._device.type == "cuda":
            images = images.pin_memory().to(self._device, non_blocking=True)
        logits = self.adapter.step(images).cpu()
        rollbacks = self.adapter.take_rollbacks()
        if not self._referring:
            return Outputs(logits, None, None, rollbacks)
        features = self._reference(images)
        return Outputs(logits, self._frozen_head(features).cpu(), self._shift(features.cpu()).tolist(), rollbacks)


class Probabilities:
    """From one stream's consecutive logits. On the CPU: smoothing is many tiny operations."""

    def __init__(self, classes: int, *, smooth: bool) -> None:
        self._smoother = Smoother(classes, CPU) if smooth else None

    def __call__(self, logits: Tensor) -> Tensor:
        if self._smoother is None:
            return logits.softmax(1).nan_to_num(1 / logits.shape[1])
        return self._smoother(logits)
