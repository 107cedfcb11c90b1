"""The contract that every method keeps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import CPU, Engine
from edgeunidg.adaptation.state import Stateful
from edgeunidg.models.classifier import Classifier

Reference = Callable[[Tensor], Tensor]
"""The frozen encoder: uint8 images to fp32 features, on the same device."""


class Adapter(Stateful, ABC):
    """Predicts, and learns from what it sees. It never changes the model that it was given."""

    needs_batch: ClassVar[bool] = False
    """Whether an image's prediction depends on the others in its batch."""
    uses_reference: ClassVar[bool] = True
    default_lr: ClassVar[float] = 5e-5

    def __init__(
        self,
        model: Classifier,
        reference: Reference,
        engine: Engine,
        batch_size: int,
        *,
        lr: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.batch_size = batch_size
        self._model = engine.place(model)
        self._reference = reference
        self._engine = engine
        self._steps = self._own_filled("steps", (), 0, CPU, torch.int64)
        self._lr = self.default_lr if lr is None else lr
        self._seed = seed
        self._rollbacks: list[str] = []
        self._set_up()

    def _set_up(self) -> None:
        """Make the method's own state. Each `Stateful` attribute is saved, restored and reset with it."""

    @property
    def steps(self) -> int:
        """How many learning steps have been taken."""
        return int(self._steps)

    @abstractmethod
    def step(self, images: Tensor) -> Tensor:
        """Logits for up to `batch_size` uint8 RGB images, [batch, height, width, 3], on the adapter's device."""

    def take_rollbacks(self) -> list[str]:
        """The reason for each time that learning was undone since the last call."""
        reasons, self._rollbacks = self._rollbacks, []
        return reasons

    def warm_up(self) -> None:
        """Pay the one-off costs, graph capture included, and leave the state as it was."""
        saved = self.state_dict()
        try:
            self._capture(self._model.blank(self.batch_size))
        finally:
            self.load_state_dict(saved)

    @abstractmethod
    def _capture(self, images: Tensor) -> None:
        """Hand each step to the engine. A step has fixed shapes, and never reads a value on the host."""
