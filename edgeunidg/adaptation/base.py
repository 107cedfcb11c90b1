"""The contract that every method keeps."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import CPU, Encoder, Engine
from edgeunidg.adaptation.follower import Follower
from edgeunidg.adaptation.kernels import speed_up_training
from edgeunidg.adaptation.losses import SIGMA
from edgeunidg.adaptation.state import Stateful
from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier

GRADIENTS = ("all", "norm", "none")
Grid = tuple[tuple[str, tuple[float | None, ...]], ...]
"""The fields of `Learning` that a method's authors search, with their values."""


@dataclass(frozen=True)
class Learning:
    """A method's settings. It ignores those that it has no use for."""

    lr: float | None = None
    batch: int = 32
    gradients: str = "all"
    budget: float | None = None
    """The share of the time for learning beside prediction. With None, it learns in line."""
    # The rest are what `bench domainbed` varies in the published methods.
    updates: int = 1
    """Steps on each batch."""
    bank: int | None = 100
    """Entries a class. None keeps all, and 0 takes UniDG's bank away."""
    margin: float = 1.0
    """The weight of UniDG's margin, lambda."""
    sigma: float = SIGMA
    neighbours: int = 4

    def __post_init__(self) -> None:
        if self.lr is not None and not 0 <= self.lr < math.inf:
            raise UserError(f"The learning rate is {self.lr}. Give 0 or more, such as 5e-5.")
        if not 8 <= self.batch <= 128:
            raise UserError(f"The learning batch is {self.batch}. Give 8 to 128 frames.")
        if self.gradients not in GRADIENTS:
            raise UserError(f"Unknown gradients {self.gradients!r}. Choose from {', '.join(GRADIENTS)}.")
        if self.budget is not None and not 0 < self.budget <= 1:
            raise UserError(f"The adaptation budget is {self.budget}. Give a share above 0 and up to 1, such as 0.5.")


class Adapter(Stateful, ABC):
    """Predicts, and learns from what it sees. It never changes the model that it was given."""

    needs_batch: ClassVar[bool] = False
    """Whether it assumes batches that mix the classes."""
    batch_statistics: ClassVar[bool] = False
    """Whether it normalises by them, so that even `predict` depends on the rest of the batch."""
    learns_apart: ClassVar[bool] = False
    """Whether learning is a pass of its own, which leaves prediction to a `Follower`."""
    uses_reference: ClassVar[bool] = True
    default_lr: ClassVar[float] = 5e-5
    grid: ClassVar[Grid] = ()

    def __init__(
        self,
        model: Classifier,
        reference: Encoder,
        engine: Engine,
        batch_size: int,
        *,
        learning: Learning | None = None,
        follower: Follower | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.batch_size = batch_size
        self._reference, self._follower = reference, follower
        self._engine = engine
        self._model = self._adopt(model)
        self._steps = self._own_filled("steps", (), 0, CPU, torch.int64)
        self._learnt = self._own_filled("learnt", (), 0, CPU, torch.int64)
        self._learning = learning or Learning()
        self._lr = self.default_lr if self._learning.lr is None else self._learning.lr
        self._seed = seed
        self._rollbacks: list[str] = []
        self._set_up()

    def _adopt(self, model: Classifier) -> Classifier:
        """The private copy that the method works on."""
        copy, engine = self._engine.place(model), self._engine
        speed_up_training(copy, depthwise=engine.device == CPU and not (engine.half or engine.compiled))
        return copy

    def _set_up(self) -> None:
        """Make the method's own state. Each `Stateful` attribute is saved, restored and reset with it."""

    @property
    def steps(self) -> int:
        """How many learning steps have been taken."""
        return int(self._steps)

    @property
    def learnt(self) -> int:
        """How many frames they were taken on."""
        return int(self._learnt)

    @property
    def learn_seconds(self) -> float | None:
        """The time that they took, if that can be told from prediction's."""
        return None

    @property
    def busy(self) -> bool:
        """Whether one is under way beside prediction."""
        return False

    def finish_learning(self) -> None:
        """Wait for that step, and predict with its result."""

    def close(self) -> None:
        """Finish it, and end its thread."""

    def _count_step(self, frames: int) -> None:
        self._steps += 1
        self._learnt += frames

    @abstractmethod
    def step(self, images: Tensor) -> Tensor:
        """Logits for up to `batch_size` uint8 RGB images, [batch, height, width, 3], on the adapter's device."""

    @abstractmethod
    def predict(self, images: Tensor) -> Tensor:
        """Logits from what has been learnt so far. Nothing changes."""

    @torch.no_grad()
    def features(self, images: Tensor) -> Tensor:
        """What the encoder now makes of the images."""
        return self._engine.encode(self._model, images)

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
