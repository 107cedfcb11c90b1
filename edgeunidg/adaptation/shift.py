"""A label-free measure of how unlike the source a stream looks."""

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.adaptation.averages import advance
from edgeunidg.adaptation.live.lead import was_read
from edgeunidg.adaptation.stateful import Stateful
from edgeunidg.models.classifier import Classifier

_RATE = 0.02
_BASELINE_FRAMES = 200


def source_prototypes(model: Classifier) -> Tensor:
    """Each class's mean unit feature, or without source statistics its row of the head, on the model's device."""
    rows = model.head.weight.detach()
    return F.normalize(rows) if model.statistics is None else model.statistics.prototypes.to(rows.device)


class Shift(Stateful):
    """The share of their usual closeness to a source prototype that the frozen features have lost.

    About 0 on the source domain. A model without source statistics has only its head's rows to be close
    to, and the start of the stream to say what is usual.
    """

    def __init__(self, model: Classifier, device: torch.device) -> None:
        super().__init__()
        prototypes = source_prototypes(model).to(device)
        self._directions = F.normalize(prototypes)
        # The length of a mean of unit vectors is their mean cosine to it.
        self._usual = None if model.statistics is None else prototypes.norm(dim=1)
        self._baseline, self._level, self._seen = (
            self._filled(n, (), 0, device) for n in ("baseline", "level", "seen")
        )

    @property
    def latest(self) -> Tensor:
        """The level after the last frame."""
        return self._level[None].clamp(min=0)

    def forward(self, frozen: Tensor) -> Tensor:
        """The level after each of these consecutive frames. One that the reference has not read leaves it alone."""
        read = was_read(frozen).float()
        closeness, nearest = (F.normalize(frozen) @ self._directions.T).nan_to_num(0).max(1)
        number = (self._seen + read.cumsum(0)).clamp(min=1)
        self._seen.add_(read.sum()).clamp_(max=_BASELINE_FRAMES)
        if self._usual is None:
            usual = advance(torch, self._baseline, closeness, read * (number <= _BASELINE_FRAMES) / number)[1:]
        else:
            usual = self._usual[nearest]
        lost = (1 - closeness / usual.clamp(min=1e-3)).clamp(-1, 1)
        return advance(torch, self._level, lost, read * (1 / number).clamp(min=_RATE))[1:].clamp(min=0)
