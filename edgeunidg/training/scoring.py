"""A model's accuracy on labelled images, and its confidence in the light of that."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import torch
from torch import Tensor

from edgeunidg.data.labelled import LabelledImage
from edgeunidg.models.classifier import Classifier
from edgeunidg.teaching.odds import Prior, fit_scale, log_odds
from edgeunidg.training.loader import batches


@dataclass(frozen=True)
class Score:
    """Images, and correct answers, by class."""

    total: Counter[str] = field(default_factory=Counter)
    correct: Counter[str] = field(default_factory=Counter)

    def add(self, labels: Sequence[str], guesses: Sequence[str]) -> None:
        self.total.update(labels)
        self.correct.update(label for label, guess in zip(labels, guesses, strict=True) if label == guess)

    @property
    def accuracy(self) -> float:
        return self.correct.total() / max(1, self.total.total())

    @property
    def class_accuracy(self) -> float:
        """The mean over classes, in which a rare one counts as much as any."""
        return fmean([self.correct[name] / count for name, count in self.total.items()] or [0])


@torch.no_grad()
def evaluate(
    model: Classifier, examples: Sequence[LabelledImage], encode: Callable[[Tensor], Tensor] | None = None
) -> Score:
    """`encode` may stand in for the model's encoder."""
    model.eval()
    score = Score()
    for images, labels in batches(examples, model.classes, model.resize):
        guesses = model.head((encode or model.features)(images.to(model.scale.device))).argmax(1).cpu()
        score.add([model.classes[x] for x in labels.tolist()], [model.classes[x] for x in guesses.tolist()])
    return score


@torch.no_grad()
def logits_of(model: Classifier, examples: Sequence[LabelledImage]) -> list[tuple[Tensor, Tensor]]:
    """In batches, each with its true labels."""
    model.eval()
    pairs = batches(examples, model.classes, model.resize)
    return [(model(images.to(model.scale.device)), labels) for images, labels in pairs]


@torch.no_grad()
def calibrate(model: Classifier, held_out: Sequence[tuple[Tensor, Tensor]]) -> float:
    """Scale the model so that it is no surer than these logits and their true labels bear out. Returns the factor."""
    logits, truth = (torch.cat(column).cpu() for column in zip(*held_out, strict=True))
    probabilities, labels = logits.softmax(1).numpy(), truth.numpy()
    guesses = probabilities.argmax(1)
    scale = min(1.0, fit_scale(log_odds(probabilities, guesses), guesses == labels, Prior()))
    for parameter in model.head.parameters():
        parameter.mul_(scale)
    return scale
