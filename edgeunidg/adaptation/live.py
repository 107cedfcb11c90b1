"""`unidg-live`: UniDG for a camera. docs/methods.md gives the reason for each part."""

import logging
from contextlib import nullcontext
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.adaptation import guard
from edgeunidg.adaptation.base import Adapter
from edgeunidg.adaptation.correction import WINDOW, Correction
from edgeunidg.adaptation.engine import CPU
from edgeunidg.adaptation.evidence import Evidence
from edgeunidg.adaptation.losses import SIGMA, entropy, margin
from edgeunidg.adaptation.novelty import Novelty, push
from edgeunidg.adaptation.optimiser import Optimiser
from edgeunidg.adaptation.prototypes import Prototypes
from edgeunidg.adaptation.shift import Shift, source_prototypes
from edgeunidg.adaptation.smoothing import Smoother

log = logging.getLogger(__name__)

LEARN_BATCH = 32
PARTS = frozenset(
    {
        "correction",
        "class-mix",
        "gradients",
        "margin",
        "prior",
        "pull",
        "evidence",
        "bank",
        "patience",
        "counting",
        "doubt",
    }
)
_PULL = 0.02
_FULL_SHIFT = 0.1  # from here on, the bank is trusted in full
_CHECKED = 8  # of a step's frames, by the guard


class UniDGLive(Adapter):
    """Predicts each frame on its own, and takes a step whenever 32 new ones have gathered."""

    parts: ClassVar[frozenset[str]] = PARTS
    """An ablation leaves one out."""

    def _set_up(self) -> None:
        model, device, source = self._model, self._engine.device, self._model.statistics
        classes, width = model.head.weight.shape
        self._frozen_head = self._engine.place(model).head
        self._optimiser = Optimiser(model.parameters(), self._lr, self._engine)
        self._source_weights = self._optimiser.weights.clone()
        self._correction = None
        if model.batch_norms():
            self._correction = Correction(model, correct="correction" in self.parts, doubt="doubt" in self.parts)
        # Minimising entropy itself brings features closer to the head's rows. With only those for prototypes,
        # it would forge its own evidence.
        self._trains = source is not None and "gradients" in self.parts
        self._adapts = source is not None or self._correction is not None
        if not self._adapts:
            log.warning(
                "This model has no BatchNorm and no source statistics, so it stays frozen. Import it with --data."
            )
        anchors = source_prototypes(model)
        self._shift = Shift(model, device)
        self._evidence = Evidence(anchors)
        self._prototypes = Prototypes(anchors)
        self._smoother = Smoother(classes, device)
        centre = torch.zeros(width) if source is None else source.centre
        self._novelty = Novelty(centre.to(device), patient="patience" in self.parts)
        rows = LEARN_BATCH + self.batch_size + 1
        self._images = self._own_filled("images", (rows, *model.blank(1).shape[1:]), 0, device, torch.uint8)
        self._frozen, self._adapted = (
            self._own_filled(name, (rows, width), 0, device) for name in ("frozen", "adapted")
        )
        self._beliefs = self._own_filled("beliefs", (rows, classes), 0, device)
        self._new = self._own_filled("new", (rows,), 0, device)
        self._tally = self._own_filled("tally", (2,), 0, device, torch.int64)  # one read tells the host both
        self._admitted, self._faults = self._tally
        self._at_source = self._own_filled("at_source", (), 1, CPU, torch.bool)
        self._run_predict, self._run_learn = self._predict, self._learn

    def step(self, images: Tensor) -> Tensor:
        logits = self._run_predict(images, self._reference(images))
        admitted, faults = self._tally.tolist()
        if faults and not self._at_source:  # the source model itself may overflow in fp16
            self._roll_back(guard.NOT_FINITE)
        while admitted >= (self.steps + 1) * LEARN_BATCH:
            figures = self._run_learn(self._slots()).tolist()
            self._steps += 1
            self._at_source.fill_(False)
            if reason := guard.trouble(*figures):
                self._roll_back(reason)
        return logits

    def _roll_back(self, reason: str) -> None:
        self._optimiser.back_off()
        for part in filter(None, (self._correction, self._evidence, self._prototypes)):
            part.reset()
        self._adapted.copy_(self._frozen)
        self._at_source.fill_(True)
        self._rollbacks.append(reason)

    def _slots(self) -> Tensor:
        """Where the frames for the next step are waiting."""
        numbers = torch.arange(LEARN_BATCH, device=self._engine.device) + self.steps * LEARN_BATCH
        return numbers % (len(self._images) - 1)

    def _capture(self, images: Tensor) -> None:
        self._run_predict = self._engine.capture(self._predict, images, self._reference(images))
        self._run_learn = self._engine.capture(self._learn, self._slots())

    @torch.no_grad()
    def _predict(self, images: Tensor, frozen: Tensor) -> Tensor:
        z = self._engine.encode(self._model, images)
        frozen_logits = self._frozen_head(frozen)
        weight = self._evidence(frozen, z) if "evidence" in self.parts else 0.5
        logits = frozen_logits.lerp(self._model.head(z), weight)
        if "bank" in self.parts:
            shifted = (self._shift(frozen)[:, None] / _FULL_SHIFT).clamp(max=1)
            logits = self._prototypes.blend(logits, z, weight * shifted)
        finite = logits.isfinite().all(1)
        logits = torch.where(finite[:, None], logits, frozen_logits)
        self._faults.copy_((~finite & frozen_logits.isfinite().all(1)).sum())
        admitted, new = self._novelty.admit(images, frozen, finite & self._adapts)
        new |= "counting" not in self.parts
        rows = (
            (self._images, images),
            (self._frozen, frozen),
            (self._adapted, z),
            (self._new, new.float()),
            (self._beliefs, torch.where(new[:, None], self._smoother(logits, new), logits.softmax(1))),
        )
        push(self._admitted, admitted, *rows)
        return logits

    def _learn(self, slots: Tensor) -> Tensor:
        """Take a step, and return the guard's figures for it."""
        images, frozen, beliefs = self._images[slots], self._frozen[slots], self._beliefs[slots]
        self._prototypes.update(self._adapted[slots], beliefs)
        weights = self._new[slots].clamp(min=1 / WINDOW)  # all the repeats in a window count as one picture
        mix = weights / weights.sum() @ beliefs
        assumed = mix if "class-mix" in self.parts else torch.full_like(mix, 1 / len(mix))
        with torch.set_grad_enabled(self._trains):
            with self._correction.updating(assumed, weights) if self._correction else nullcontext():
                z = self._engine.encode(self._model, images)
            if not self._trains:
                return z.new_zeros(2)
            drift = margin(F.normalize(z), F.normalize(frozen), SIGMA)
            # With the stream's class mix in the logits, the weights need not learn which classes are around.
            prior = ("prior" in self.parts) * (mix + 0.1 / len(mix)).log()
            loss = entropy(self._model.head(z) + prior) + ("margin" in self.parts) * drift
            self._optimiser.step((loss * weights).mean())
        self._optimiser.weights.lerp_(self._source_weights, ("pull" in self.parts) * _PULL)
        every = LEARN_BATCH // _CHECKED
        return self._check(images[::every], frozen[::every])

    @torch.no_grad()
    def _check(self, images: Tensor, frozen: Tensor) -> Tensor:
        """Judge the new weights alone. Corrected statistics rightly overrule the reference in bad weather."""
        with self._correction.suspended() if self._correction else nullcontext():
            z = self._engine.encode(self._model, images)
        return guard.compare(z, self._model.head(z), frozen, self._frozen_head(frozen))
