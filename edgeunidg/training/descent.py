"""The one training loop: Adam, with weight averaging. It keeps the best model, and can stop and resume."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from edgeunidg.data.labelled import LabelledImage
from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier
from edgeunidg.training.interrupts import uninterrupted
from edgeunidg.training.loader import Draws
from edgeunidg.training.precision import autocast, suits_gradients
from edgeunidg.training.recipe import Pace, Recipe
from edgeunidg.training.resuming import load_progress, save_progress
from edgeunidg.training.scoring import Score, evaluate

log = logging.getLogger(__name__)

VALIDATE_EVERY = 300
AVERAGE_DECAY = 0.998
SAVE_EVERY_S = 60.0


@dataclass(frozen=True)
class Best:
    step: int
    score: Score
    weights: dict[str, Tensor]


def in_training(model: Classifier, recipe: Recipe) -> Classifier:
    """With each layer in the mode that the recipe trains it in."""
    for layer in model.train().modules():
        if recipe.batch_norm == "frozen" and isinstance(layer, _BatchNorm):
            layer.eval()
    return model


class Descent:
    def __init__(
        self,
        model: Classifier,
        objective: nn.Module,
        recipe: Recipe,
        pace: Pace,
        validation: Sequence[LabelledImage] = (),
        encoder_lr: float | None = None,
    ) -> None:
        """`objective` is one of objectives.py. With no `validation` images, the last model is the best."""
        self._model, self._objective = model, objective
        self._recipe, self._pace = recipe, pace
        self._validation = validation
        self._device = model.scale.device
        self._average = deepcopy(model).eval()
        groups: list[dict[str, Any]] = [
            {"params": model.encoder.parameters(), "lr": encoder_lr or pace.lr},
            {"params": model.head.parameters()},
            {"params": [x for x in objective.parameters() if x.requires_grad], "lr": 10 * pace.lr},
        ]
        # Not fused: older torch then refuses a gradient whose strides differ from its weight's (pytorch issue 106951).
        self._optimiser = torch.optim.Adam(groups, pace.lr, foreach=True)
        self._mixed = recipe.mixed_precision and suits_gradients(model)
        self._scaler = torch.amp.GradScaler("cuda", enabled=self._device.type == "cuda" and self._mixed)
        self._best: Best | None = None
        self.step = 0

    def run(
        self,
        draws: Draws,
        on_step: Callable[[int, float | None], None],
        workers: int = 0,
        file: Path | None = None,
        key: str = "",
    ) -> Best:
        """Leaves the best weights in the model. With a `file`, it goes on from there, and keeps its progress there."""
        random_state = self._resume(file, key) if file else None
        loader = draws.load(range(self.step, self._pace.steps), workers, self._device)
        if random_state:  # after the loader has drawn its own seed
            self._set_random_state(random_state)
        in_training(self._model, self._recipe)
        pair = [[x for x in m.state_dict().values() if x.is_floating_point()] for m in (self._average, self._model)]
        saved, validated = time.monotonic(), 0
        try:
            while self.step < self._pace.steps:
                with uninterrupted():  # or half a step would be saved, or a worker be left with half a batch sent
                    self._learn(*(part.to(self._device, non_blocking=True) for part in next(loader)))
                    self.step += 1
                    # The average starts short, or a short run would be mostly its starting weights.
                    decay = min(AVERAGE_DECAY, self.step / (self.step + 9)) if self._recipe.average else 0
                    torch._foreach_lerp_(pair[0], pair[1], 1 - decay)
                if self.step % VALIDATE_EVERY == 0:
                    self._best, validated = self._better(), self.step
                if file and time.monotonic() - saved > SAVE_EVERY_S:
                    self._save(file, key)
                    saved = time.monotonic()
                on_step(self.step, self._merit(self._best.score) if self._best else None)
        except KeyboardInterrupt:
            if self.step == 0 or not self._validation:  # nothing says how good half a training is
                raise
            log.warning("Stopped at step %d. Finishing the best model so far; another Ctrl-C discards it.", self.step)
            if file:
                self._save(file, key)
        if (best := self._best if validated == self.step else self._better()) is None:
            raise UserError(f"Training diverged at a learning rate of {self._pace.lr:g}. Give a lower --lr.")
        self._model.eval().load_state_dict(best.weights)
        return best

    def _learn(self, images: Tensor, rows: Tensor) -> None:
        with autocast(self._device, self._mixed):
            loss = self._objective(self._model, images, rows)
        self._optimiser.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.step(self._optimiser)
        self._scaler.update()

    def _merit(self, score: Score) -> float:
        return score.class_accuracy if self._pace.balance else score.accuracy

    def _better(self) -> Best | None:
        model, best = self._average, self._best
        weights = model.state_dict()
        if not all(tensor.isfinite().all() for tensor in (*weights.values(), model(model.blank(1)))):
            return best
        score = evaluate(model, self._validation)
        if best is not None and self._merit(score) < self._merit(best.score):
            return best
        return Best(self.step, score, deepcopy(weights))

    def _modules(self) -> dict[str, nn.Module]:
        return {"model": self._model, "average": self._average, "helpers": self._objective}

    def _save(self, file: Path, key: str) -> None:
        groups = {name: module.state_dict() for name, module in self._modules().items()}
        groups |= {f"adam.{index}": moments for index, moments in self._optimiser.state_dict()["state"].items()}
        groups["random"] = {"cpu": torch.get_rng_state()}
        if self._device.type == "cuda":
            groups["random"]["cuda"] = torch.cuda.get_rng_state(self._device)
        facts: dict[str, Any] = {"step": self.step, "scaler": self._scaler.state_dict(), "best": None}
        if best := self._best:
            groups["best"], facts["best"] = best.weights, {"step": best.step, **vars(best.score)}
        save_progress(file, key, groups, facts)

    def _resume(self, file: Path, key: str) -> dict[str, Tensor] | None:
        if not (found := load_progress(file, key)):
            return None
        groups, facts = found
        for name, module in self._modules().items():
            module.load_state_dict(groups.get(name, {}))
        state = {int(name.removeprefix("adam.")): x for name, x in groups.items() if name.startswith("adam.")}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})
        if facts["scaler"]:
            self._scaler.load_state_dict(facts["scaler"])
        if best := facts["best"]:
            self._best = Best(best["step"], Score(Counter(best["total"]), Counter(best["correct"])), groups["best"])
        self.step = facts["step"]
        log.info("Resuming from step %d, which %s holds.", self.step, file)
        return groups["random"]

    def _set_random_state(self, state: dict[str, Tensor]) -> None:
        torch.set_rng_state(state["cpu"])
        if "cuda" in state and self._device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"], self._device)
