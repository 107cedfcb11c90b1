"""The learning step of `unidg-live`."""

from collections.abc import Set
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.adaptation import guard
from edgeunidg.adaptation.correction import WINDOW, Correction
from edgeunidg.adaptation.engine import Engine
from edgeunidg.adaptation.losses import SIGMA, entropy, margin
from edgeunidg.adaptation.norms import norm_parameters
from edgeunidg.adaptation.optimiser import Optimiser
from edgeunidg.adaptation.prototypes import Prototypes
from edgeunidg.adaptation.shift import source_prototypes
from edgeunidg.adaptation.state import Stateful
from edgeunidg.models.classifier import Classifier

_PULL = 0.02
_CHECKED = 8  # of a step's frames, by the guard


class Lesson(NamedTuple):
    """Frames to learn from, a row each, with what prediction found out about them."""

    images: Tensor
    frozen: Tensor
    adapted: Tensor
    beliefs: Tensor
    new: Tensor


class Learner(Stateful):
    """Changes `model`, which nothing else may use during a step."""

    def __init__(self, model: Classifier, engine: Engine, lr: float, gradients: str, parts: Set[str]) -> None:
        super().__init__()
        self._model, self._engine, self._uses = model, engine, parts
        self._frozen_head = engine.place(model.head)
        # Minimising entropy itself brings features closer to the head's rows. With only those for prototypes,
        # it would forge its own evidence.
        trains = model.statistics is not None and "gradients" in parts
        parameters = {"all": list(model.parameters()), "norm": norm_parameters(model), "none": []}[gradients]
        self._optimiser = Optimiser(parameters, lr, engine) if trains and parameters else None
        self._correction = None
        if model.batch_norms():
            self._correction = Correction(model, correct="correction" in parts, doubt="doubt" in parts)
        self.prototypes = Prototypes(source_prototypes(model))

    def step(self, *columns: Tensor) -> Tensor:
        """Learn from a `Lesson`, and return the guard's figures."""
        images, frozen, adapted, beliefs, new = Lesson(*columns)
        self.prototypes.update(adapted, beliefs)
        weights = new.clamp(min=1 / WINDOW)  # all the repeats in a window count as one picture
        mix = weights / weights.sum() @ beliefs
        assumed = mix if "class-mix" in self._uses else torch.full_like(mix, 1 / len(mix))
        with torch.set_grad_enabled(self._optimiser is not None):
            with self._correction.updating(assumed, weights) if self._correction else nullcontext():
                z = self._engine.encode(self._model, images)
            if self._optimiser is None:
                return z.new_zeros(2)
            drift = margin(F.normalize(z), F.normalize(frozen), SIGMA)
            # With the stream's class mix in the logits, the weights need not learn which classes are around.
            prior = ("prior" in self._uses) * (mix + 0.1 / len(mix)).log()
            loss = entropy(self._model.head(z) + prior) + ("margin" in self._uses) * drift
            self._optimiser.step((loss * weights).mean())
        self._optimiser.pull(("pull" in self._uses) * _PULL)
        every = len(images) // _CHECKED
        return self._check(images[::every], frozen[::every])

    def roll_back(self) -> None:
        if self._optimiser:
            self._optimiser.back_off()
        for part in filter(None, (self._correction, self.prototypes)):
            part.reset()

    @torch.no_grad()
    def _check(self, images: Tensor, frozen: Tensor) -> Tensor:
        """Judge the new weights alone. Corrected statistics rightly overrule the reference in bad weather."""
        with self._correction.suspended() if self._correction else nullcontext():
            z = self._engine.encode(self._model, images)
        return guard.compare(z, self._model.head(z), frozen, self._frozen_head(frozen))
