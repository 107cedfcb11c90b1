"""Learning from a larger model: its probabilities (Hinton et al., 2015) and its features."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.data.classes import ClassNames
from edgeunidg.data.split import Splits
from edgeunidg.models.classifier import Classifier
from edgeunidg.training.features import FrozenFeatures
from edgeunidg.training.heads import fit_head
from edgeunidg.training.loader import class_indices

log = logging.getLogger(__name__)

_TEMPERATURE = 4.0
_FEATURES = 4.0  # the weight of their cosine distance


class Distillation(nn.Module):
    """The teacher sees each image once, as it is. The student must give the same for every augmented view of it."""

    def __init__(self, logits: Tensor, features: Tensor, width: int) -> None:
        """A row for each image, and the `width` of the student's features."""
        super().__init__()
        self._targets = (logits / _TEMPERATURE).softmax(1)
        self._features = F.normalize((features - features.mean(0)) / (features.std(0, correction=0) + 1e-6))
        self.projection = nn.Linear(width, features.shape[1], device=features.device)

    @torch.no_grad()
    def align(self, features: Tensor, rows: Sequence[int]) -> None:
        """Start the projection as the ridge regression from these of the student's features to the teacher's."""
        x, y = features - features.mean(0), self._features[list(rows)]
        gram = x.T @ x
        ridge = gram.diagonal().mean().clamp(min=1e-9) * torch.eye(len(gram), device=gram.device)
        self.projection.weight.copy_(torch.linalg.solve(gram + ridge, x.T @ y).T)
        self.projection.bias.copy_(y.mean(0) - self.projection.weight @ features.mean(0))

    def forward(self, features: Tensor, logits: Tensor, rows: Tensor) -> Tensor:
        guessed = (logits.float() / _TEMPERATURE).log_softmax(1)
        divergence = F.kl_div(guessed, self._targets[rows], reduction="batchmean") * _TEMPERATURE**2
        distance = 1 - F.cosine_similarity(self.projection(features).float(), self._features[rows]).mean()
        return divergence + _FEATURES * distance


def consult(
    teacher: Classifier, student: Classifier, splits: Splits, mixed_precision: bool, on_images: Callable[[int], None]
) -> Distillation:
    """A teacher that lacks any of the classes gets a new head for them."""
    encode, device = FrozenFeatures(teacher, mixed_precision=mixed_precision), teacher.scale.device
    seen, held = (encode.of(part, on_images) for part in ([*splits.training, *splits.unlabelled], splits.validation))
    labels, truth = (class_indices(part, student.classes).to(device) for part in (splits.training, splits.validation))
    rows: Sequence[int | None] = list(map(ClassNames(teacher.classes).find, student.classes))
    head = teacher.head
    if None in rows:
        log.info("The teacher lacks some of the classes, so a head is fitted to its features.")
        head = fit_head((seen[: len(labels)], labels), (held, truth), len(rows), balance=True)
        rows = list(range(len(rows)))
    with torch.no_grad():
        accuracy = float((head(held)[:, rows].argmax(1) == truth).float().mean())
        log.info("The teacher gets %.1f%% of the validation images right.", 100 * accuracy)
        return Distillation(head(seen)[:, rows], seen, student.head.in_features)
