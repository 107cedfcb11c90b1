"""What the loop minimises. Each takes the model, a batch and its rows, and gives the loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.adaptation.losses import unit_margin
from edgeunidg.models.classifier import Classifier
from edgeunidg.training.distillation import Distillation
from edgeunidg.training.penalties import Penalty

_RARE_MARGIN, _HEAD_START = 10.0, 25.0  # in logits, for a class of one image
_FEATURE_MARGIN = 0.5


class SourceLoss(nn.ModuleList):
    """The cross-entropy, a trainer's penalty, and what a teacher adds. Rows beyond the labels are unlabelled."""

    def __init__(
        self, labels: Tensor, penalty: Penalty, weight: float, distillation: Distillation | None, *, balance: bool
    ) -> None:
        super().__init__([penalty, distillation] if distillation else [penalty])
        self._labels, self._weight = labels, weight
        counts = labels.bincount().float()
        # Drawn evenly, a few images are merely learnt by heart. So rare classes must win by more (Cao et al., 2019).
        self._margins = (_RARE_MARGIN / counts**0.25 if balance else torch.zeros_like(counts)).diag()
        # New images of such a class still score far below those, so it gets a head start that the loss does not see.
        self.head_start = _HEAD_START / counts**0.5 if balance else torch.zeros_like(counts)

    def forward(self, model: Classifier, images: Tensor, rows: Tensor) -> Tensor:
        penalise, *teachers = self
        features, penalty = penalise(model, images)
        logits = model.head(features) - self.head_start
        labelled = rows < len(self._labels)
        labels = self._labels[rows[labelled]]
        loss = F.cross_entropy(logits[labelled] - self._margins[labels], labels) + self._weight * penalty
        return loss + sum(teacher(features, logits, rows) for teacher in teachers)


class FieldLoss(nn.Module):
    """The cross-entropy, and UniDG's margin, which holds the features near a `reference`'s."""

    def __init__(self, labels: Tensor, reference: Classifier | None) -> None:
        super().__init__()
        self._labels, self._reference = labels, reference

    def forward(self, model: Classifier, images: Tensor, rows: Tensor) -> Tensor:
        features = model.features(images)
        loss = F.cross_entropy(model.head(features), self._labels[rows])
        if self._reference is None:
            return loss
        return loss + _FEATURE_MARGIN * unit_margin(features, self._reference.features(images)).mean()
