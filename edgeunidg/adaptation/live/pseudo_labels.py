"""What the updater is told that a frame shows."""

from functools import partial

import torch
from torch import Tensor

from edgeunidg.adaptation.smoothing import Smoother
from edgeunidg.adaptation.stateful import Stateful


class PseudoLabels(Stateful):
    """Smooths over new frames only, or a brief object would get the background's label."""

    def __init__(self, classes: int, device: torch.device) -> None:
        super().__init__()
        self._smooth = Smoother[Tensor](torch, classes, partial(self._filled, device=device))

    def forward(self, logits: Tensor, new: Tensor) -> Tensor:
        return torch.where(new[:, None], self._smooth(logits, new), logits.softmax(1))
