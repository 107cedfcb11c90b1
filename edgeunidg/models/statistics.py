"""Measuring a model's source statistics."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier, SourceStatistics


@torch.no_grad()
def measure(
    model: Classifier, batches: Iterable[tuple[Tensor, Tensor]], encode: Callable[[Tensor], Tensor] | None = None
) -> SourceStatistics:
    """Average over (images, class indices) in eval mode. A class with no images gets the pooled values.

    `encode` stands in for an encoder that has no BatchNorm to watch.
    """
    device = model.scale.device
    layers = model.batch_norms()
    # A layer that never runs keeps these zeros, and is never corrected either.
    moments: dict[object, Tensor] = {}

    def observe(layer: object, inputs: tuple[Tensor, ...]) -> None:
        x = inputs[0].float()
        mean, square = x.mean((2, 3)), x.square().mean((2, 3))
        moments[layer] = torch.stack([mean, square, _deviation(mean, square)])

    channels, width = sum(layer.num_features for layer in layers), model.head.in_features
    sums = torch.zeros(len(model.classes), 3 * channels + 2 * width, dtype=torch.float64)
    counts = torch.zeros(len(model.classes), dtype=torch.int64)
    hooks = [layer.register_forward_pre_hook(observe) for layer in layers]
    model.eval()
    try:
        for images, labels in batches:
            moments.update({x: torch.zeros(3, len(images), x.num_features, device=device) for x in layers})
            z = (encode if encode and not layers else model.features)(images.to(device))
            columns = [moments[layer][order] for order in range(3) for layer in layers]
            sums.index_add_(0, labels, torch.cat([*columns, F.normalize(z), z], dim=1).cpu().double())
            counts += labels.bincount(minlength=len(counts))
    finally:
        for hook in hooks:
            hook.remove()
    if not counts.any():
        raise UserError("None of the images could be read, so there are no statistics to measure. Check --data.")
    pooled = (sums.sum(0) / counts.sum()).float()
    averages = torch.where(counts[:, None] > 0, (sums / counts[:, None].clamp(min=1)).float(), pooled)
    mean, square, within, prototypes, _ = averages.split([channels, channels, channels, width, width], dim=1)
    whole = _deviation(mean, square)
    spread = counts / counts.sum() @ (2 * whole * (whole - within)).clamp(min=0)  # the squared distance, expanded
    return SourceStatistics(mean, square, spread, prototypes, pooled[-width:], counts)


def _deviation(mean: Tensor, square: Tensor) -> Tensor:
    return (square - mean.square()).clamp(min=0).sqrt()
