"""`tent`: Wang et al., "Tent: Fully Test-Time Adaptation by Entropy Minimization", ICLR 2021."""

import torch
from torch import Tensor

from edgeunidg.adaptation.base import Adapter
from edgeunidg.adaptation.losses import entropy
from edgeunidg.adaptation.norms import norm_parameters, use_batch_statistics
from edgeunidg.adaptation.optimiser import Optimiser
from edgeunidg.errors import UserError


class Tent(Adapter):
    """Batch statistics, and one entropy step a batch on the scale and shift of the norm layers."""

    needs_batch = True
    uses_reference = False
    default_lr = 1e-3

    def _set_up(self) -> None:
        parameters = norm_parameters(self._model)
        if not parameters:
            raise UserError(
                f"tent trains norm layers, and {self._model.blueprint.architecture} has none. Try unidg-live."
            )
        self._optimiser = Optimiser(parameters, self._lr, self._engine)
        self._encode = self._engine.encoder(self._model, self.batch_size)
        self._run = self._predict_and_learn

    def step(self, images: Tensor) -> Tensor:
        self._count_step(len(images))
        return self._run(images)

    def _capture(self, images: Tensor) -> None:
        self._run = self._engine.capture(self._predict_and_learn, images)

    @torch.enable_grad()
    def _predict_and_learn(self, images: Tensor) -> Tensor:
        use_batch_statistics(self._model, len(images))
        logits = self._model.head(self._encode(images))
        self._optimiser.step(entropy(logits).mean())
        return logits.detach()
