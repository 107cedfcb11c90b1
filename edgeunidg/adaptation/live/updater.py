"""The learning step of `unidg-live`."""

from contextlib import nullcontext

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import Engine
from edgeunidg.adaptation.live.correction import WINDOW
from edgeunidg.adaptation.live.guard import checked_rows
from edgeunidg.adaptation.live.parts import Parts
from edgeunidg.adaptation.live.queue import Minibatch
from edgeunidg.adaptation.losses import entropy
from edgeunidg.adaptation.optimiser import Optimiser
from edgeunidg.adaptation.shift import source_prototypes
from edgeunidg.adaptation.stateful import Stateful
from edgeunidg.config import MAX_BATCH_SIZE
from edgeunidg.models.classifier import Classifier

_MEASURED_PIXELS = 8 * 224 * 224  # in a step without gradients, unless that is fewer than `_MEASURED` frames
_MEASURED = 8


class Updater(Stateful):
    """Changes `model`, which nothing else may use during a step."""

    def __init__(self, model: Classifier, engine: Engine, lr: float, gradients: str, parts: Parts) -> None:
        super().__init__()
        self._model, self._engine, self._parts = model, engine, parts
        trained = parts.trained(model, gradients)
        self._optimiser = self._part("optimiser", Optimiser(trained, lr, engine)) if trained else None
        self.correction = self._part("correction", parts.correction(model)) if model.batch_norms() else None
        self.holds_encoder = self._optimiser is None and self.correction is None
        """Whether only the bank learns."""
        pixels = model.resize.height * model.resize.width
        self._measured = max(_MEASURED, _MEASURED_PIXELS // pixels) if gradients == "none" else MAX_BATCH_SIZE
        self.prototypes = self._part("prototypes", parts.prototypes(source_prototypes(model)))

    def step(self, *columns: Tensor) -> Tensor | None:
        """Learn from a `Minibatch`. If weights change, returns their features of the frames that the guard checks."""
        images, frozen, adapted, beliefs, new = Minibatch(*columns)
        self.prototypes.update(adapted, beliefs)
        if self.holds_encoder:
            return None
        weights = among = new.clamp(min=1 / WINDOW)  # all the repeats in a window count as one picture
        if self._measured < len(images):
            chosen = _sample(weights, self._measured)
            images, beliefs, weights = images[chosen], beliefs[chosen], weights[chosen]
        mix = weights / weights.sum() @ beliefs
        with torch.set_grad_enabled(self._optimiser is not None):
            with self.correction.updating(mix, weights, among) if self.correction else nullcontext():
                z = self._engine.encode(self._model, images)
            if self._optimiser is None:
                return None
            loss = entropy(self._model.head(z) + self._parts.prior(mix)) + self._parts.margin(z, frozen)
            self._optimiser.step((loss * weights).mean())
        self._optimiser.pull(self._parts.pull)
        with torch.no_grad(), self.correction.suspended() if self.correction else nullcontext():
            return self._engine.encode(self._model, images[checked_rows(len(images))])

    def roll_back(self) -> None:
        if self._optimiser:
            self._optimiser.back_off()
        for part in filter(None, (self.correction, self.prototypes)):
            part.reset()


def _sample(weights: Tensor, count: int) -> Tensor:
    """The rows of the heaviest frames. Among equals they are spread evenly, by multiples of the golden ratio."""
    order = torch.arange(len(weights), device=weights.device) * 0.618034 % 1
    return (weights - order / WINDOW).topk(count).indices
