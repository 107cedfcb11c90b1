"""What the published methods share: one pass over a batch both predicts it and learns from it."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from edgeunidg.adaptation.adapter import Adapter, Grid
from edgeunidg.adaptation.engine import Frozen, pair
from edgeunidg.adaptation.losses import entropy
from edgeunidg.adaptation.norms import required_norm_parameters, use_batch_statistics
from edgeunidg.adaptation.optimiser import Optimiser


class Batchwise(Adapter):
    """By default: the model's own logits, and a step on their entropy."""

    needs_batch = True
    uses_reference = False
    grid: ClassVar[Grid] = (("lr", (5e-6, 5e-5, 5e-4)), ("updates", (1, 3)))

    def _set_up(self) -> None:
        if parameters := list(self._trained()):
            self._optimiser = self._part("optimiser", Optimiser(parameters, self._lr, self._engine))
        self._encoder = self._engine.encoder(self._model, self.batch_size)
        self._run: Callable[[Tensor], Tensor] = pair(self._adapt, self._reference)

    @abstractmethod
    def _trained(self) -> Iterable[nn.Parameter]:
        """The weights that learn."""

    def step(self, images: Tensor) -> Tensor:
        self._count_step(len(images))
        return self._run(images)

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        return self._logits(images, partial(self._reference, images))

    def _capture(self, images: Tensor) -> None:
        if self.uses_reference:
            self._run = self._engine.capture_pair(self._adapt, self._reference, images)
        else:
            self._run = self._engine.capture(pair(self._adapt, self._reference), images)

    @torch.enable_grad()
    def _adapt(self, images: Tensor, frozen: Frozen) -> Tensor:
        frozen = cache(frozen)
        for turn in range(self._learning.updates):
            logits = self._update(images, frozen, first=turn == 0)
        return logits.detach()

    def _update(self, images: Tensor, frozen: Frozen, *, first: bool) -> Tensor:
        """Take one step, and return the logits from before it. A bank is offered the batch only the `first` time."""
        logits = self._logits(images, frozen)
        self._optimiser.step(self._loss(logits), wanted=self._worth_a_step(logits))
        return logits

    def _logits(self, images: Tensor, frozen: Frozen) -> Tensor:
        return self._model.head(self._encode(images))

    def _loss(self, logits: Tensor) -> Tensor:
        return entropy(logits).mean()

    def _worth_a_step(self, logits: Tensor) -> Tensor | None:
        return None

    def _encode(self, images: Tensor) -> Tensor:
        if self.batch_statistics:
            use_batch_statistics(self._model, len(images))
        return self._encoder(images)

    def _norm_parameters(self) -> list[nn.Parameter]:
        return required_norm_parameters(self._model)


class HeadOnly(Batchwise):
    """Trains the head, on the frozen reference's features."""

    uses_reference = True

    def _trained(self) -> Iterable[nn.Parameter]:
        return self._model.head.parameters()

    def _logits(self, images: Tensor, frozen: Frozen) -> Tensor:
        return self._model.head(frozen())
