"""The learning step of `unidg-live`."""

from contextlib import nullcontext

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import Engine
from edgeunidg.adaptation.live.correction import WINDOW
from edgeunidg.adaptation.live.guard import checked_rows
from edgeunidg.adaptation.live.lead import GOLDEN
from edgeunidg.adaptation.live.parts import Parts
from edgeunidg.adaptation.losses import entropy
from edgeunidg.adaptation.optimiser import Optimiser
from edgeunidg.adaptation.shift import source_prototypes
from edgeunidg.adaptation.stateful import Stateful
from edgeunidg.models.classifier import Classifier

_SAMPLED_PIXELS = 8 * 224 * 224  # that a step puts through the encoder, unless that is fewer than `_SAMPLED` frames
_SAMPLED = 8


class Updater(Stateful):
    """Changes `model`, which nothing else may use during a step."""

    def __init__(self, model: Classifier, engine: Engine, lr: float, gradients: str, parts: Parts) -> None:
        super().__init__()
        self._model, self._engine, self._parts = model, engine, parts
        trained = parts.trained(model, gradients)
        self._optimiser = self._part("optimiser", Optimiser(trained, lr, engine)) if trained else None
        self.correction = self._part("correction", parts.correction(model)) if model.batch_norms() else None
        self.trains = self._optimiser is not None
        self.holds_encoder = self._optimiser is None and self.correction is None
        """Whether only the bank learns."""
        pixels = model.resize.height * model.resize.width
        self._sampled = max(_SAMPLED, _SAMPLED_PIXELS // pixels)
        self.prototypes = self._part("prototypes", parts.prototypes(source_prototypes(model)))

    def sample(self, new: Tensor) -> Tensor:
        """The rows of a minibatch that a step encodes: new frames first, spread evenly by the golden ratio."""
        rows = torch.arange(len(new), device=new.device)
        return rows if len(new) <= self._sampled else (new - rows * GOLDEN % 1 / WINDOW).topk(self._sampled).indices

    def step(
        self, images: Tensor, adapted: Tensor, beliefs: Tensor, new: Tensor, frozen: Tensor | None = None
    ) -> Tensor | None:
        """Learn from a `Minibatch`. If it `trains`, it also takes the `frozen` features of the `sample`.

        It then returns the new weights' features of those of the sample that the guard checks.
        """
        self.prototypes.update(adapted, beliefs)
        if self.holds_encoder:
            return None
        among, rows = new.clamp(min=1 / WINDOW), self.sample(new)  # all the repeats in a window count as one picture
        images, beliefs, weights = images[rows], beliefs[rows], among[rows]
        mix = weights / weights.sum() @ beliefs
        with torch.set_grad_enabled(self.trains):
            with self.correction.updating(mix, weights, among) if self.correction else nullcontext():
                z = self._engine.encode(self._model, images)
            if self._optimiser is None:
                return None
            assert frozen is not None
            loss = entropy(self._model.head(z) + self._parts.prior(mix)) + self._parts.margin(z, frozen)
            self._optimiser.step((loss * weights).mean())
        self._optimiser.pull(self._parts.pull)
        with torch.no_grad(), self.correction.suspended() if self.correction else nullcontext():
            return self._engine.encode(self._model, images[checked_rows(len(images))])

    def undo_weights(self) -> None:
        if self._optimiser:
            self._optimiser.back_off()

    def undo_statistics_and_bank(self) -> None:
        for part in filter(None, (self.correction, self.prototypes)):
            part.reset()
