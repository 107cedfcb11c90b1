"""`unidg-live`: UniDG for a camera."""

import math
import random
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.adaptation.bank import Bank
from edgeunidg.adaptation.base import Adapter
from edgeunidg.adaptation.correction import Correction
from edgeunidg.adaptation.losses import entropy, margin
from edgeunidg.adaptation.novelty import Novelty, push
from edgeunidg.adaptation.optimiser import Optimiser
from edgeunidg.adaptation.smoothing import Smoother

LEARN_BATCH = 32
RING = 128


@dataclass(frozen=True)
class Settings:
    strength: float = 0.5
    rate: float = 0.2
    pull: float = 0.02
    margin: float = 1.0
    patience: int = 8
    gradients: bool = True
    bank: float = 1.0


class UniDGLive(Adapter):
    settings = Settings()

    def _set_up(self) -> None:
        model, device, source = self._model, self._engine.device, self._model.statistics
        classes, width = model.head.weight.shape
        self._frozen_head = self._engine.place(model).head
        self._optimiser = Optimiser(model.parameters(), self._lr, self._engine)
        self._source_weights = self._optimiser.weights.clone()
        self._correction = None
        if source is not None and model.batch_norms() and self.settings.strength:
            self._correction = Correction(model, source, self.settings.strength, self.settings.rate)
        self._anchors = F.normalize(self._frozen_head.weight if source is None else source.prototypes.to(device))
        self._bank = Bank(classes, 100, width, device)
        self._smoother = Smoother(classes, device)
        self._novelty = Novelty(
            torch.zeros(width, device=device) if source is None else source.centre.to(device),
            self.settings.patience,
        )
        self._images = self._own_filled("images", (RING + 1, *model.blank(1).shape[1:]), 0, device, torch.uint8)
        self._features = self._own_filled("features", (RING + 1, width), 0, device)
        self._beliefs = self._own_filled("beliefs", (RING + 1, classes), 0, device)
        self._admitted = self._own_filled("admitted", (), 0, device, torch.int64)
        self._run_predict, self._run_learn = self._predict, self._learn

    def step(self, images: Tensor) -> Tensor:
        logits = self._run_predict(images, self._reference(images))
        admitted = int(self._admitted)
        while admitted >= (self.steps + 1) * LEARN_BATCH:
            slots = random.Random(f"{self._seed}/{self.steps}").sample(range(min(admitted, RING)), LEARN_BATCH)
            self._run_learn(torch.tensor(slots, device=images.device))
            self._steps += 1
        return logits

    def _capture(self, images: Tensor) -> None:
        self._run_predict = self._engine.capture(self._predict, images, self._reference(images))
        self._run_learn = self._engine.capture(self._learn, torch.arange(LEARN_BATCH, device=images.device))

    @torch.no_grad()
    def _predict(self, images: Tensor, frozen: Tensor) -> Tensor:
        z = self._engine.encode(self._model, images)
        a, f = self._model.head(z), self._frozen_head(frozen)
        logits = (a + f) / 2
        trust = self.settings.bank * (self._bank.counts() >= 5).float().mean() ** 4
        logits = (logits + trust * z @ F.normalize(self._bank.sums + 20 * self._anchors).T) / (1 + trust / 2)
        belief = self._smoother(logits)
        admitted = self._novelty.admit(images, frozen, logits.isfinite().all(1))
        push(
            self._admitted,
            admitted,
            (self._images, images),
            (self._features, frozen),
            (self._beliefs, belief),
        )
        self._bank.offer(z, belief.argmax(1), torch.where(admitted, torch.special.entr(belief).sum(1), math.inf))
        self.rec = z, a, admitted
        return logits

    @torch.enable_grad()
    def _learn(self, slots: Tensor) -> None:
        mix = self._beliefs[slots].mean(0)
        with (
            self._correction.updating(mix) if self._correction else nullcontext(),
            torch.set_grad_enabled(self.settings.gradients),
        ):
            z = self._engine.encode(self._model, self._images[slots])
        if not self.settings.gradients:
            return
        logits = self._model.head(z) + (mix + 0.1 / len(mix)).log()
        drift = margin(F.normalize(z), F.normalize(self._features[slots]), 0.15)
        self._optimiser.step((entropy(logits) + self.settings.margin * drift).mean())
        self._optimiser.weights.lerp_(self._source_weights, self.settings.pull)
