"""A model's accuracy on labelled images."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import torch
from torch import Tensor

from edgeunidg.models.classifier import Classifier
from edgeunidg.training.dataset import Example, batches


@dataclass(frozen=True)
class Score:
    """Images, and correct answers, by class."""

    total: Counter[str] = field(default_factory=Counter)
    correct: Counter[str] = field(default_factory=Counter)

    @property
    def accuracy(self) -> float:
        return self.correct.total() / max(1, self.total.total())

    @property
    def class_accuracy(self) -> float:
        """The mean over classes, in which a rare one counts as much as any."""
        return fmean([self.correct[name] / count for name, count in self.total.items()] or [0])


@torch.no_grad()
def evaluate(model: Classifier, examples: Sequence[Example], encode: Callable[[Tensor], Tensor] | None = None) -> Score:
    """`encode` may stand in for the model's encoder."""
    model.eval()
    score = Score()
    for images, labels in batches(examples, model.classes, model.resize):
        guesses = model.head((encode or model.features)(images.to(model.scale.device))).argmax(1).cpu()
        score.total.update(model.classes[index] for index in labels.tolist())
        score.correct.update(model.classes[index] for index in labels[guesses == labels].tolist())
    return score
