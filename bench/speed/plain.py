"""Baselines as they are usually run: eager fp32 torch with default settings."""

from copy import deepcopy

import torch
from torch import Tensor

from edgeunidg.adaptation.adapter import Adapter
from edgeunidg.adaptation.losses import entropy
from edgeunidg.adaptation.norms import norm_parameters, use_batch_statistics
from edgeunidg.adaptation.published.tent import Tent
from edgeunidg.models.classifier import Classifier


class PlainFrozen(Adapter):
    uses_reference = False

    def _adopt(self, model: Classifier) -> Classifier:
        return deepcopy(model).to(self._engine.device).eval().requires_grad_(False)

    def step(self, images: Tensor) -> Tensor:
        return self.predict(images)

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        return self._logits(images)

    def _logits(self, images: Tensor) -> Tensor:
        return self._model.head(self._model.encoder(self._model.normalise(images).contiguous()))

    def _capture(self, images: Tensor) -> None:
        pass


class PlainTent(PlainFrozen):
    needs_batch = True

    def _set_up(self) -> None:
        parameters = [parameter.requires_grad_() for parameter in norm_parameters(self._model)]
        self._adam = torch.optim.Adam(parameters, Tent.default_lr)

    @torch.enable_grad()
    def step(self, images: Tensor) -> Tensor:
        self._count_step(len(images))
        use_batch_statistics(self._model, len(images))
        logits = self._logits(images)
        entropy(logits).mean().backward()
        self._adam.step()
        self._adam.zero_grad()
        return logits.detach()
