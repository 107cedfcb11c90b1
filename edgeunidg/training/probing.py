"""A linear head for a frozen encoder: logistic regression, with its penalty chosen on the validation images."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_DECAYS = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)  # for features of about unit length
_SHARPNESS = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0)

Labelled = tuple[Tensor, Tensor]
"""Features, and class indices."""


def fit_head(training: Labelled, validation: Labelled, classes: int, *, balance: bool) -> nn.Linear:
    """Of the penalties within a standard error of the best, it takes the strongest, which travels best.

    That leaves the head too unsure of itself, so its logits are then scaled to fit the validation images.
    """
    mean, deviation = training[0].mean(0), training[0].std(0, correction=0)
    scale = 1 / ((deviation + 0.1 * deviation.mean() + 1e-12) * math.sqrt(len(mean)))
    (x, y), (held, truth) = (((z - mean) * scale, labels) for z, labels in (training, validation))
    weights = (1 / y.bincount(minlength=classes).clamp(min=1)) ** balance
    rows, fits = x.new_zeros(classes, len(mean) + 1), []
    for decay in _DECAYS:
        fits.append(rows := _minimise(rows, x, y, weights, decay))
    shares = weights[truth] / weights[truth].sum()
    accuracies = [float(shares @ (_logits(fit, held).argmax(1) == truth).float()) for fit in fits]
    best = min(1.0, max(accuracies))
    enough = best - math.sqrt(best * (1 - best) / len(truth)) - 1e-6
    rows = next(fit for fit, accuracy in zip(fits, accuracies, strict=True) if accuracy >= enough)
    rows = rows * min(_SHARPNESS, key=lambda by: float(F.cross_entropy(by * _logits(rows, held), truth, weights)))
    head = nn.Linear(len(mean), classes, device=mean.device)
    head.weight.data = rows[:, :-1] * scale
    head.bias.data = rows[:, -1] - head.weight.data @ mean
    return head


def _logits(rows: Tensor, x: Tensor) -> Tensor:
    return F.linear(x, rows[:, :-1], rows[:, -1])


def _minimise(start: Tensor, x: Tensor, y: Tensor, weights: Tensor, decay: float) -> Tensor:
    rows = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([rows], max_iter=100, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = F.cross_entropy(_logits(rows, x), y, weights) + decay / 2 * rows[:, :-1].square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    return rows.detach()
