"""`unidg`: Zhang et al., "Towards Unified and Effective Domain Generalization", 2023."""

from collections.abc import Callable

import torch
from torch import Tensor

from edgeunidg.adaptation.bank import Bank
from edgeunidg.adaptation.base import Adapter
from edgeunidg.adaptation.losses import SIGMA, entropy, margin
from edgeunidg.adaptation.norms import use_batch_statistics
from edgeunidg.adaptation.optimiser import Optimiser

BANK_SIZE = 100


class UniDG(Adapter):
    """Predicts with a bank's prototypes, and trains every weight within a margin of the frozen features."""

    needs_batch = True

    def _set_up(self) -> None:
        self._optimiser = Optimiser(self._model.parameters(), self._lr, self._engine)
        self._bank = Bank(len(self._model.classes), BANK_SIZE, self._model.head.in_features, self._engine.device)
        self._encode = self._engine.encoder(self._model, self.batch_size)
        self._run = self._engine.pair(self._predict_and_learn, self._reference)
        self.reset()

    @torch.no_grad()
    def reset(self) -> None:
        super().reset()
        head = self._model.head
        classes = torch.arange(len(head.weight), device=head.weight.device)
        for labels in classes.split(64):
            self._bank.offer(head.weight[labels], labels, entropy(head(head.weight[labels])))

    def step(self, images: Tensor) -> Tensor:
        self._count_step(len(images))
        return self._run(images)

    def _capture(self, images: Tensor) -> None:
        self._run = self._engine.capture_pair(self._predict_and_learn, self._reference, images)

    @torch.enable_grad()
    def _predict_and_learn(self, images: Tensor, reference: Callable[[], Tensor]) -> Tensor:
        use_batch_statistics(self._model, len(images))
        z = self._encode(images)
        head_logits = self._model.head(z)
        uncertainty = entropy(head_logits)
        self._bank.offer(z, head_logits.argmax(1), uncertainty)
        logits = z @ self._bank.prototypes().T
        self._optimiser.step((uncertainty + entropy(logits) + margin(z, reference(), SIGMA)).mean())
        return logits.detach()
