"""The contract that every method keeps."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import CPU, Encoder, Engine
from edgeunidg.adaptation.losses import SIGMA
from edgeunidg.adaptation.replica import Replica
from edgeunidg.adaptation.stateful import Stateful
from edgeunidg.models.classifier import Classifier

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
    seed: int = 0
    # The rest are what `bench domainbed` varies in the published methods.
    updates: int = 1
    """Steps on each batch."""
    bank: int | None = 100
    """Entries a class. None keeps all, and 0 takes UniDG's bank away."""
    margin: float = 1.0
    """The weight of UniDG's margin, lambda."""
    sigma: float = SIGMA
    reading: str = "sum"
    """Of UniDG's Eq. 5: one of `losses.READINGS`."""
    neighbours: int = 4


class Adapter(Stateful, ABC):
    """Predicts, and learns from what it sees. It never changes the model that it was given."""

    needs_batch: ClassVar[bool] = False
    """Whether it assumes batches that mix the classes."""
    batch_statistics: ClassVar[bool] = False
    """Whether it normalises by them, so that even `predict` depends on the rest of the batch."""
    per_frame: ClassVar[bool] = False
    """Whether its labels are the same however the frames are batched."""
    learns_apart: ClassVar[bool] = False
    """Whether it learns in `learn`, and leaves prediction to a `Replica`."""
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
        replica: Replica | None = None,
    ) -> None:
        """It is fastest at `batch_size`, and takes any batch up to `MAX_BATCH_SIZE`."""
        super().__init__()
        self.batch_size = batch_size
        self._reference, self._replica, self._engine = reference, replica, engine
        self._model = self._adopt(model)
        self._steps = self._filled("steps", (), 0, CPU, torch.int64)
        self._learnt = self._filled("learnt", (), 0, CPU, torch.int64)
        self._learning = learning or Learning()
        self._lr = self.default_lr if self._learning.lr is None else self._learning.lr
        self._set_up()

    def _adopt(self, model: Classifier) -> Classifier:
        """The private copy that the method works on."""
        return self._engine.place_to_train(model)

    def _set_up(self) -> None:
        """Make the method's own buffers and parts."""

    @abstractmethod
    def step(self, images: Tensor) -> Tensor:
        """Logits for consecutive uint8 RGB images, [batch, height, width, 3], on the adapter's device."""

    def learn(self) -> None:
        """Learn from what `step` has gathered. Call it whenever `BATCH_SIZE` more images have been seen, or sooner."""

    @abstractmethod
    def predict(self, images: Tensor) -> Tensor:
        """Logits from what has been learnt so far. Nothing changes."""

    @torch.no_grad()
    def features(self, images: Tensor) -> Tensor:
        """What the encoder now makes of the images."""
        return self._engine.encode(self._model, images)

    @property
    def steps_taken(self) -> int:
        return int(self._steps)

    @property
    def frames_learnt(self) -> int:
        return int(self._learnt)

    @property
    def learn_seconds(self) -> float | None:
        """The time that the steps took, if that can be told from prediction's."""
        return None

    @property
    def busy(self) -> bool:
        """Whether a step is under way beside prediction."""
        return False

    def finish_learning(self) -> None:
        """Wait for that step, and predict with its result."""

    def drop_waiting(self) -> None:
        """Forget the frames that wait to be learnt from."""

    def close(self) -> None:
        """Finish it, and end its thread."""

    def take_rollbacks(self) -> list[str]:
        """The reason for each time that learning was undone since the last call."""
        return []

    def warm_up(self) -> None:
        """Pay the one-off costs, graph capture included, and leave the state as it was."""
        before = self.snapshot()
        try:
            self._capture(self._model.blank(self.batch_size))
        finally:
            self.restore(before)

    @abstractmethod
    def _capture(self, images: Tensor) -> None:
        """Hand each step to the engine. A step has fixed shapes, and never reads a value on the host."""

    def _count_step(self, frames: int) -> None:
        self._steps += 1
        self._learnt += frames
