"""The frames that wait for a learning step."""

from typing import NamedTuple

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import CPU
from edgeunidg.adaptation.live.ring import HEADROOM, push
from edgeunidg.adaptation.stateful import Stateful
from edgeunidg.models.classifier import Classifier


class Minibatch(NamedTuple):
    """Frames to learn from, a row each, with what prediction found out about them."""

    images: Tensor
    adapted: Tensor
    beliefs: Tensor
    new: Tensor


class FrameQueue(Stateful):
    def __init__(self, model: Classifier, batch: int) -> None:
        super().__init__()
        device, (classes, width) = model.scale.device, model.head.weight.shape

        def column(name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return self._filled(name, (batch + HEADROOM, *shape), 0, device, dtype, persistent=False)

        self._batch = batch
        self._ring = Minibatch(
            column("images", *model.blank(1).shape[1:], dtype=torch.uint8),
            column("adapted", width),
            column("beliefs", classes),
            column("new"),
        )
        self._pushed = self._filled("pushed", (), 0, device, torch.int64, persistent=False)
        self._taken = self._filled("taken", (), 0, CPU, torch.int64, persistent=False)

    def push(self, chosen: Tensor, rows: Minibatch) -> None:
        push(self._pushed, chosen, *zip(self._ring, rows, strict=True))

    def take(self, *, newest: bool) -> Minibatch | None:
        """The next minibatch, if one has gathered. With `newest`, any frames before the last one are given up."""
        if (waiting := int(self._pushed) - int(self._taken)) < self._batch:
            return None
        self._taken += waiting if newest else self._batch
        return self.last_taken()

    def last_taken(self) -> Minibatch:
        numbers = torch.arange(-self._batch, 0, device=self._pushed.device) + int(self._taken)
        slots = numbers % len(self._ring.images)
        return Minibatch(*(column[slots] for column in self._ring))
