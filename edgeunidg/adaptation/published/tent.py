"""`tent`: Wang et al., "Tent: Fully Test-Time Adaptation by Entropy Minimization", ICLR 2021, and its variants."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.adaptation.engine import Frozen
from edgeunidg.adaptation.published.batchwise import Batchwise, HeadOnly


class Tent(Batchwise):
    """Batch statistics, and one entropy step a batch on the scale and shift of the norm layers."""

    batch_statistics = True
    default_lr = 1e-3
    grid = (("lr", (1e-4, 1e-3, 1e-2)), ("updates", (1, 3)))

    def _trained(self) -> Iterable[nn.Parameter]:
        return self._norm_parameters()


class TentClf(HeadOnly):
    """`tent-clf`: entropy steps on the head."""


class TentBN(HeadOnly):
    """`tent-bn`: entropy steps on a new BatchNorm between the frozen encoder and the head."""

    batch_statistics = True

    def _trained(self) -> Iterable[nn.Parameter]:
        row = self._model.head.weight[0]
        self._scale, self._offset = nn.Parameter(torch.ones_like(row)), nn.Parameter(torch.zeros_like(row))
        return self._scale, self._offset

    def _logits(self, images: Tensor, frozen: Frozen) -> Tensor:
        z = F.batch_norm(frozen(), None, None, training=True) if len(images) > 1 else frozen()
        return self._model.head(z * self._scale + self._offset)
