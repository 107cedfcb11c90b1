"""Training a source model with DomainBed's recipe, plus weight averaging."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from edgeunidg.backends.devices import choose_device
from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import from_backbone
from edgeunidg.training.augment import augment
from edgeunidg.training.dataset import Example, batches, hold_out, read_folder, readable, split
from edgeunidg.training.importing import add_statistics
from edgeunidg.training.loader import training_batches
from edgeunidg.training.penalties import TRAINERS, make_penalty
from edgeunidg.training.recipe import Recipe

log = logging.getLogger(__name__)

VALIDATE_EVERY = 300
AVERAGE_DECAY = 0.998


@dataclass(frozen=True)
class Score:
    """Images, and correct answers, by class."""

    total: Counter[str] = field(default_factory=Counter)
    correct: Counter[str] = field(default_factory=Counter)

    @property
    def accuracy(self) -> float:
        return self.correct.total() / max(1, self.total.total())


@dataclass(frozen=True)
class Trained:
    model: Classifier
    validation: Score
    holdout: Score | None
    best_step: int
    steps: int
    """Fewer than the recipe's after a Ctrl-C."""
    validation_examples: Sequence[Example] = field(default=(), repr=False)


@dataclass(frozen=True)
class _Checkpoint:
    step: int
    score: Score
    weights: dict[str, Tensor]


def train(
    data: str | os.PathLike[str],
    recipe: Recipe | None = None,
    *,
    device: str = "auto",
    workers: int | None = None,
    on_step: Callable[[int, float | None], None] = lambda step, best: None,
) -> Trained:
    """Train on a labelled folder. Ctrl-C ends it early, with the best model so far."""
    recipe, chosen = recipe or Recipe(), choose_device(device)
    cuda = chosen.type == "cuda"
    source, target = hold_out(read_folder(Path(data)), recipe.holdout)
    with torch.random.fork_rng(devices=[chosen] if cuda else []):
        torch.manual_seed(recipe.seed % 2**63)
        classes = list(dict.fromkeys(example.label for example in source))
        model = from_backbone(recipe.backbone, classes, recipe.size, pretrained=recipe.pretrained)
        training, validation = split(readable(source), recipe.seed, recipe.group)
        _check_split(classes, training, validation)
        model = model.to(chosen, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if workers is None:
            workers = min(12, (os.cpu_count() or 1) - 1) if cuda else 0
        best, steps = _fit(model, recipe, training, validation, workers, on_step)
    model.load_state_dict(best.weights)
    add_statistics(model, training, recipe.seed)
    model.provenance = {"trained_with": asdict(recipe), "step": best.step, "validation": best.score.accuracy}
    holdout = evaluate(model, [e for e in target if e.label in classes]) if target else None
    return Trained(model.cpu(), best.score, holdout, best.step, steps, validation)


def _check_split(classes: Sequence[str], training: Sequence[Example], validation: Sequence[Example]) -> None:
    if len(classes) < 2:
        raise UserError(f"There is only one class, {classes[0]!r}. Add a folder for another, such as 'empty'.")
    present = {example.label for example in training}
    if empty := [name for name in classes if name not in present]:
        raise UserError(f"The class {empty[0]!r} has no readable image. Add some, or remove its folder.")
    if not validation:
        raise UserError("Nothing is left to validate on. Give a class at least two images (or groups, with --group).")


def _fit(
    model: Classifier,
    recipe: Recipe,
    training: Sequence[Example],
    validation: Sequence[Example],
    workers: int,
    on_step: Callable[[int, float | None], None],
) -> tuple[_Checkpoint, int]:
    device = model.scale.device
    cuda = device.type == "cuda"
    average = deepcopy(model).eval()
    averaged, current = ([t for t in m.state_dict().values() if t.is_floating_point()] for m in (average, model))
    penalty = make_penalty(recipe.trainer, model, len({example.domain for example in training}))
    weight = TRAINERS[recipe.trainer] if recipe.penalty is None else recipe.penalty
    own = [parameter for parameter in penalty.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [{"params": model.parameters()}, {"params": own, "lr": 10 * recipe.lr}]
    # Not fused: older torch then refuses a gradient whose strides differ from its weight's (pytorch issue 106951).
    optimiser = torch.optim.Adam(groups, recipe.lr)
    scaler = torch.amp.GradScaler(device.type, enabled=cuda)
    loader = training_batches(
        training,
        model.classes,
        model.resize,
        size=recipe.batch_size,
        steps=recipe.steps,
        seed=recipe.seed,
        workers=workers,
        device=device,
    )
    best: _Checkpoint | None = None
    step = validated = 0
    for layer in model.train().modules():
        if recipe.batch_norm == "frozen" and isinstance(layer, _BatchNorm):
            layer.eval()
    try:
        for images, labels in loader:
            images = augment(images, flip=recipe.flip)
            with torch.autocast(device.type, torch.float16, enabled=cuda):
                features, extra = penalty(model, images)
                loss = F.cross_entropy(model.head(features), labels) + weight * extra
            optimiser.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            step += 1
            # The average starts short, or a short run would be mostly its starting weights.
            torch._foreach_lerp_(averaged, current, 1 - recipe.average * min(AVERAGE_DECAY, step / (step + 9)))
            if step % VALIDATE_EVERY == 0:
                best, validated = _better(best, average, step, validation), step
            on_step(step, best.score.accuracy if best else None)
    except KeyboardInterrupt:
        if step == 0:
            raise
        log.warning("Stopped at step %d. Finishing the best model so far; another Ctrl-C discards it.", step)
    if validated != step:
        best = _better(best, average, step, validation)
    if best is None:
        raise UserError(f"Training diverged at a learning rate of {recipe.lr:g}. Give a lower --lr.")
    return best, step


def _better(
    best: _Checkpoint | None, model: Classifier, step: int, validation: Sequence[Example]
) -> _Checkpoint | None:
    weights = model.state_dict()
    if not all(tensor.isfinite().all() for tensor in (*weights.values(), model(model.blank(1)))):
        return best
    score = evaluate(model, validation)
    if best is not None and score.accuracy < best.score.accuracy:
        return best
    return _Checkpoint(step, score, deepcopy(weights))


@torch.no_grad()
def evaluate(model: Classifier, examples: Sequence[Example]) -> Score:
    model.eval()
    score = Score()
    for images, labels in batches(examples, model.classes, model.resize):
        guesses = model(images.to(model.scale.device)).argmax(1).cpu()
        score.total.update(model.classes[index] for index in labels.tolist())
        score.correct.update(model.classes[index] for index in labels[guesses == labels].tolist())
    return score
