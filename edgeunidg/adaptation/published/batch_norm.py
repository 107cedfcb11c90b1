"""`batch-norm`: batch statistics alone. The control for every method that uses them."""

from collections.abc import Iterable

from torch import Tensor, nn

from edgeunidg.adaptation.engine import Frozen
from edgeunidg.adaptation.published.batchwise import Batchwise


class BatchNorm(Batchwise):
    batch_statistics = True
    grid = ()

    def _trained(self) -> Iterable[nn.Parameter]:
        return ()

    def _update(self, images: Tensor, frozen: Frozen, *, first: bool) -> Tensor:
        return self._logits(images, frozen)
