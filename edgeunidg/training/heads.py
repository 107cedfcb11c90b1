"""A linear head for a frozen encoder, in closed form. It is the probe, the warm start and a teacher's new head."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.data.labelled import class_weights
from edgeunidg.errors import UserError
from edgeunidg.teaching import ridge

_NOISES = (30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01)  # for features of about unit length
_SHARPNESS = np.geomspace(1, 1000, 41).tolist()

Labelled = tuple[Tensor, Tensor]
"""Features, and class indices."""


def fit_head(training: Labelled, validation: Labelled, classes: int, *, balance: bool) -> nn.Linear:
    """Of the noises within a standard error of the best, it takes the greatest, which travels best.

    Its scores are then scaled into the logits that fit the validation images.
    """
    features, labels, held, truth = (part.cpu() for part in (*training, *validation))
    if not (features.isfinite().all() and held.isfinite().all()):
        raise UserError("The backbone gives values that are not finite. Try --no-mixed-precision, or another.")
    shares, held_shares = _shares(labels, balance), _shares(truth, balance)
    targets = F.one_hot(labels, classes).float()
    centre, prior = shares @ features, shares @ targets
    deviation = features.std(0, correction=0)
    scale = 1 / ((deviation + 0.1 * deviation.mean() + 1e-12) * math.sqrt(len(centre)))
    rows, unit_noise = ((features - centre) * scale).numpy(), (1 / (shares * len(shares))).numpy()
    fits = [torch.from_numpy(ridge.fit(rows, (targets - prior).numpy(), x * unit_noise)).T * scale for x in _NOISES]
    scores = [F.linear(held - centre, fit, prior) for fit in fits]

    accuracies = [float(held_shares @ (x.argmax(1) == truth).float()) for x in scores]
    best = min(1.0, max(accuracies))
    enough = best - math.sqrt(best * (1 - best) / len(truth)) - 1e-6
    chosen = next(index for index, accuracy in enumerate(accuracies) if accuracy >= enough)

    def loss(sharpness: float) -> float:
        doubt = 1 / (len(truth) + 2)  # or a few images, all right, would make it certain
        losses = F.cross_entropy(sharpness * scores[chosen], truth, reduction="none", label_smoothing=doubt)
        return float(held_shares @ losses)

    sharpness = min(_SHARPNESS, key=loss)
    head = nn.Linear(len(centre), classes)
    head.weight.data = sharpness * fits[chosen].contiguous()
    head.bias.data = sharpness * (prior - prior.mean() - fits[chosen] @ centre)
    return head.to(training[0].device)


def _shares(labels: Tensor, balance: bool) -> Tensor:
    weights = torch.tensor(class_weights(labels.tolist())) if balance else torch.ones(len(labels))
    return weights / weights.sum()
