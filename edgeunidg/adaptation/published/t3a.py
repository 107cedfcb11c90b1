"""`t3a`: Iwasawa and Matsuo, "Test-Time Classifier Adjustment Module for Model-Agnostic DG", NeurIPS 2021."""

from collections.abc import Iterable

from torch import Tensor, nn

from edgeunidg.adaptation.bank import BANK_SIZES, seeded_bank
from edgeunidg.adaptation.engine import Frozen
from edgeunidg.adaptation.losses import entropy
from edgeunidg.adaptation.published.batchwise import Batchwise


class T3A(Batchwise):
    """Predicts with the prototypes of a bank of frozen features. Nothing is trained."""

    needs_batch = False
    uses_reference = True
    grid = (("bank", BANK_SIZES),)

    def _set_up(self) -> None:
        super()._set_up()
        self._bank = self._part("bank", seeded_bank(self._model.head, self._learning.bank))

    def _trained(self) -> Iterable[nn.Parameter]:
        return ()

    def _update(self, images: Tensor, frozen: Frozen, *, first: bool) -> Tensor:
        if first:
            logits = self._model.head(frozen())
            self._bank.offer(frozen(), logits.argmax(1), entropy(logits))
        return self._logits(images, frozen)

    def _logits(self, images: Tensor, frozen: Frozen) -> Tensor:
        return frozen() @ self._bank.prototypes().T
