"""`rotta`: Yuan et al., "Robust Test-Time Adaptation in Dynamic Scenarios", CVPR 2023.

Every 64 images, the running statistics move 5% of the way to those of a bank of 64 images, a student takes a step
towards the teacher's predictions on an augmented copy of the bank, and the teacher moves 0.1% of the way to the
student. Older images count for less in that step.

Unlike the authors' code, it takes that step at the end of the batch that holds the 64th image, and trains LayerNorm as
well as BatchNorm.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.adaptation.adapter import Adapter
from edgeunidg.adaptation.engine import CPU, Encoder, Engine
from edgeunidg.adaptation.losses import entropy
from edgeunidg.adaptation.norms import required_norm_parameters
from edgeunidg.adaptation.optimiser import Optimiser
from edgeunidg.adaptation.published.augmentation import Augmentation
from edgeunidg.adaptation.stateful import Stateful
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.surgery import swap_modules

_CAPACITY = 64
"""The bank's size, and the images from one step to the next."""
_STATISTICS_RATE = 0.05
_TEACHER_RATE = 0.001


class Rotta(Adapter):
    """A teacher predicts. It slowly follows a student, which learns its predictions of a bank of recent images."""

    uses_reference = False
    default_lr = 1e-3
    grid = (("lr", (1e-4, 1e-3, 1e-2)),)

    def _set_up(self) -> None:
        engine, student = self._engine, self._engine.place(self._model)
        trained = required_norm_parameters(student)
        self._optimiser = self._part("optimiser", Optimiser(trained, self._lr, engine))
        self._followed = self._buffer("followed", self._optimiser.weights.clone())
        for ours, theirs in zip(required_norm_parameters(self._model), trained, strict=True):
            ours.data = self._followed.as_strided(theirs.shape, theirs.stride(), theirs.storage_offset())
        self._teacher = self._part("teacher", _RobustModel(self._model, engine))
        self._student = self._part("student", _RobustModel(student, engine))
        self._bank = self._part("bank", _ImageBank(self._model))
        self._augment = self._part("augmentation", Augmentation(self._learning.seed, "border", engine.device))
        self._waiting = self._filled("waiting", (), 0, CPU, torch.int64, persistent=False)
        self._encoder = engine.encoder(self._model, self.batch_size)
        self._run_observe: Encoder = self._observe
        self._run_train: Callable[[], None] = self._train

    def step(self, images: Tensor) -> Tensor:
        logits = self._run_observe(images)
        self._waiting += len(images)
        while self._waiting >= _CAPACITY:
            self._waiting -= _CAPACITY
            self._run_train()
            self._count_step(_CAPACITY)
        return logits

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        return self._model.head(self._encoder(images))

    def _capture(self, images: Tensor) -> None:
        self._run_observe = self._engine.capture(self._observe, images)
        self._run_train = self._engine.capture(self._train)

    def _observe(self, images: Tensor) -> Tensor:
        logits = self.predict(images)
        self._bank.offer(images, logits)
        return logits

    @torch.enable_grad()
    def _train(self) -> None:
        images, held = self._bank.images, self._bank.labels >= 0
        shares = held / held.sum()
        targets = self._teacher(images, shares).softmax(1)
        losses = F.cross_entropy(self._student(self._augment(images), shares), targets, reduction="none")
        self._optimiser.step((shares * (-self._bank.ages / _CAPACITY).sigmoid() * losses).sum())
        self._followed.lerp_(self._optimiser.weights, _TEACHER_RATE)


class _ImageBank(Stateful):
    """Keeps the predicted classes in balance, and within each prefers the new and the certain. It is never saved."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        blank = model.blank(1)
        self.images = self._filled(
            "images", (_CAPACITY, *blank.shape[1:]), 0, blank.device, torch.uint8, persistent=False
        )
        self.labels = self._filled("labels", (_CAPACITY,), -1, blank.device, torch.int64, persistent=False)
        self.ages = self._filled("ages", (_CAPACITY,), 0, blank.device, persistent=False)
        self._doubts = self._filled("doubts", (_CAPACITY,), 0, blank.device, persistent=False)

    def offer(self, images: Tensor, logits: Tensor) -> None:
        """One image at a time, as each changes what the next must beat."""
        classes = logits.shape[1]
        slots = origins = torch.arange(_CAPACITY, device=images.device)
        for number, (label, doubt) in enumerate(
            zip(logits.argmax(1), entropy(logits) / math.log(classes), strict=True)
        ):
            worst, slot = self._rivals(label, _CAPACITY / classes).max(0)
            taken = (slots == slot) & (worst > 0.5 + doubt)  # its own score, at age 0
            origins = origins.masked_fill(taken, _CAPACITY + number)
            self.labels.copy_(torch.where(taken, label, self.labels))
            self._doubts.copy_(torch.where(taken, doubt, self._doubts))
            self.ages.masked_fill_(taken, 0).add_(1)
        self.images.copy_(torch.cat([self.images, images])[origins])

    def _rivals(self, label: Tensor, quota: float) -> Tensor:
        """The scores of the slots that it may take: its class's if that is full, or else empty or the largest's."""
        own, empty = self.labels == label, self.labels < 0
        sizes = (self.labels[:, None] == self.labels).sum(1)
        allowed = torch.where(own.sum() >= quota, own, empty | (sizes == sizes.max()))
        scores = (self.ages / _CAPACITY).sigmoid() + self._doubts
        return scores.masked_fill(empty, math.inf).masked_fill(~allowed, -math.inf)


class _RobustModel(Stateful):
    """Takes over a model's BatchNorms. Calling it moves their statistics; calling the model only uses them."""

    def __init__(self, model: Classifier, engine: Engine) -> None:
        super().__init__()
        self._model, self._engine = model, engine
        layers: list[Any] = model.batch_norms()
        self._layers = [
            _RobustBatchNorm(layer, self._buffer(str(index), torch.stack([layer.running_mean, layer.running_var])))
            for index, layer in enumerate(layers)
        ]
        swap_modules(model, dict(zip(layers, self._layers, strict=True)))

    def forward(self, images: Tensor, shares: Tensor) -> Tensor:
        """`shares` is what each image counts for in the statistics."""
        for layer in self._layers:
            layer.shares = shares[:, None]
        try:
            return self._model.head(self._engine.encode(self._model, images))
        finally:
            for layer in self._layers:
                layer.shares = None


class _RobustBatchNorm(nn.BatchNorm2d):
    def __init__(self, layer: Any, running: Tensor) -> None:
        super().__init__(layer.num_features, layer.eps, affine=layer.affine, device=running.device)
        self.weight, self.bias, self.training = layer.weight, layer.bias, False
        self.act = getattr(layer, "act", nn.Identity())  # timm folds the activation into the layer
        self._running, self.running_mean, self.running_var = running, running[0], running[1]
        self.shares: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.shares is None:
            return self.act(super().forward(x))
        y = x.float()
        mean = (self.shares * y.mean((2, 3))).sum(0)
        variance = (self.shares * (y - mean[:, None, None]).square().mean((2, 3))).sum(0)
        moved = self._running.lerp(torch.stack([mean, variance]), _STATISTICS_RATE)
        self._running.copy_(torch.where(moved.isfinite(), moved.detach(), self._running))
        scale = (moved[1] + self.eps).rsqrt() * (self.weight if self.affine else 1)
        shift = (self.bias if self.affine else 0) - moved[0] * scale
        return self.act(torch.addcmul(shift[:, None, None], y, scale[:, None, None]).to(x.dtype))
