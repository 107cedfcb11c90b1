"""`unidg`: Zhang et al., "Towards Unified and Effective Domain Generalization", 2023."""

from collections.abc import Iterable

from torch import Tensor, nn

from edgeunidg.adaptation.bank import BANK_SIZES, seeded_bank
from edgeunidg.adaptation.engine import Frozen
from edgeunidg.adaptation.losses import READINGS, coordinate_margin, entropy
from edgeunidg.adaptation.norms import use_batch_statistics
from edgeunidg.adaptation.published.batchwise import Batchwise

_RELEASED_SIGMA = 0.10


class UniDG(Batchwise):
    """Predicts with a bank's prototypes, and trains every weight within a margin of the frozen features."""

    uses_reference = True
    batch_statistics = True
    grid = (("lr", (5e-6, 5e-5)), ("margin", (0.1, 1.0)), ("bank", BANK_SIZES))

    def _set_up(self) -> None:
        super()._set_up()
        size = self._learning.bank
        self._bank = self._part("bank", seeded_bank(self._model.head, size)) if size != 0 else None

    def _trained(self) -> Iterable[nn.Parameter]:
        return self._model.parameters()

    def _update(self, images: Tensor, frozen: Frozen, *, first: bool) -> Tensor:
        z = self._encode(images)
        logits = self._model.head(z)
        loss = entropy(logits)
        if self._bank:
            if first:
                self._bank.offer(z, logits.argmax(1), loss)
            logits = z @ self._bank.prototypes().T
            loss = loss + self._bank_loss(logits)
        self._optimiser.step((loss + self._learning.margin * self._margin(images, z, frozen)).mean())
        return logits

    def _logits(self, images: Tensor, frozen: Frozen) -> Tensor:
        z = self._encode(images)
        return z @ self._bank.prototypes().T if self._bank else self._model.head(z)

    def _bank_loss(self, logits: Tensor) -> Tensor | float:
        return entropy(logits)

    def _margin(self, images: Tensor, z: Tensor, frozen: Frozen) -> Tensor:
        return READINGS[self._learning.reading](z, frozen(), self._learning.sigma)


class UniDGNorm(UniDG):
    """`unidg-norm`: only the norm layers learn, as in the paper's Table 6."""

    def _trained(self) -> Iterable[nn.Parameter]:
        return self._norm_parameters()


class UniDGReleased(UniDG):
    """`unidg-released`: as the authors' code has it, which is not as their paper does."""

    uses_reference = False

    def _set_up(self) -> None:
        self._source = self._engine.place(self._model)
        super()._set_up()

    def _bank_loss(self, logits: Tensor) -> float:
        return 0.0

    def _margin(self, images: Tensor, z: Tensor, frozen: Frozen) -> Tensor:
        use_batch_statistics(self._source, len(images))
        return coordinate_margin(z, self._engine.encode(self._source, images), _RELEASED_SIGMA)
