"""BatchNorm statistics that follow the stream, less what its mix of classes explains."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from edgeunidg.adaptation.kernels import Renormalise
from edgeunidg.adaptation.state import Stateful
from edgeunidg.models.classifier import Classifier

WINDOW = 320
"""Pictures: the moments average this many when every frame is new, and start with a fifth as many from the source."""
_STRENGTH = 0.4  # each layer corrects a little, and the next sees what is left
_DOUBT = 2.0  # a difference must be this many times what sampling alone would give
_USUAL_SPREAD = 0.3  # of an early layer's variance
_EARLY = 0.1  # of the layers
_MAX_RATIO = 100.0  # a channel that was dead in the source has no variance to compare with


class _Columns(NamedTuple):
    """One layer's channels of what `Correction` keeps for all."""

    moments: Tensor
    expected: Tensor
    noise: Tensor
    source: Tensor
    running: Tensor


class Correction(Stateful):
    """Moves each BatchNorm's running statistics by the stream's difference from the source.

    32 camera frames show one thing, and normalising by their statistics would erase it. So the stream
    is compared with what the source domain would show for the same classes, and only that difference
    is applied. Without source statistics the two cannot be told apart, and only the early layers, which
    see light and colour more than classes, are corrected.
    """

    def __init__(self, model: Classifier, *, correct: bool = True, doubt: bool = True) -> None:
        super().__init__()
        source, device, classes = model.statistics, model.scale.device, len(model.classes)
        self._layers = cast(list[Any], model.batch_norms())
        self._widths = [layer.num_features for layer in self._layers]
        self._source = torch.cat([torch.stack([x.running_mean, x.running_var]) for x in self._layers], dim=1)
        depth = len(self._layers) * (1.0 if source else _EARLY) if correct else 0
        self._strengths = {layer: _STRENGTH * (index < depth) for index, layer in enumerate(self._layers)}
        spread = _USUAL_SPREAD * self._source[1] if source is None else source.spread.to(device)
        self._noise = doubt * _DOUBT * spread
        self._count = self._own_filled("count", (), WINDOW / 5, device)
        if source is None:
            mean, variance = self._source
            self._by_class = torch.stack([mean, variance + mean.square()]).expand(classes, -1, -1)
        else:
            self._by_class = torch.stack([source.mean, source.square], dim=1).to(device)
        self._mix = self._own_filled("mix", (classes,), 1 / classes, device)
        self._moments = self._own("moments", self._by_class.mean(0))
        self._running = self._own("running", self._source.clone())
        for layer, running in zip(self._layers, self._running.split(self._widths, dim=1), strict=True):
            layer.running_mean, layer.running_var = running

    @contextmanager
    def updating(self, mix: Tensor, weights: Tensor) -> Iterator[None]:
        """Within this, a forward pass updates the statistics.

        `weights` is how much of a picture each frame counts for, and `mix` their weighted share of each class.
        """
        self._count.mul_(1 - len(weights) / WINDOW).add_(weights.sum())
        shares, rate = weights / weights.sum(), weights.sum() / self._count
        self._mix.lerp_(mix, rate)
        expected = torch.tensordot(self._mix, self._by_class, dims=1)
        wholes = (self._moments, expected, self._noise / self._count.clamp(min=1), self._source, self._running)
        columns = (whole.split(self._widths, dim=-1) for whole in wholes)
        for layer, *own in zip(self._layers, *columns, strict=True):
            layer.forward = partial(self._forward, layer, _Columns(*own), shares, rate)
        try:
            yield
        finally:
            for layer in self._layers:
                del layer.forward

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Within this, the model has the source's statistics."""
        corrected = self._running.clone()
        self._running.copy_(self._source)
        try:
            yield
        finally:
            self._running.copy_(corrected)

    def _forward(self, layer: Any, columns: _Columns, shares: Tensor, rate: Tensor, x: Tensor) -> Tensor:
        moments, expected, noise, source, running = columns
        with torch.no_grad():
            each = _moments(x.float())
            batch = each.mean(1)
            weighted = torch.matmul(shares, each, out=torch.empty_like(batch))  # `out` keeps it from being autocast
            moments.copy_(torch.where(weighted.isfinite(), moments.lerp(weighted, rate), moments))
            strength = self._strengths[layer] * significance(moments, expected, noise, layer.eps)
            running.copy_(source.lerp(shifted(source, moments, expected, layer.eps), strength))
        weight, bias = (
            (layer.weight, layer.bias) if layer.affine else (torch.ones_like(running[0]), torch.zeros_like(running[0]))
        )
        y = Renormalise.apply(x, weight, bias, running, torch.stack([batch[0], _variance(batch)]), layer.eps)
        return layer.act(y) if hasattr(layer, "act") else y  # timm folds the activation into the layer


def shifted(source: Tensor, seen: Tensor, expected: Tensor, eps: float) -> Tensor:
    """The source's (mean, variance) under the affine map that takes the `expected` moments to those `seen`."""
    ratio = ((_variance(seen) + eps) / (_variance(expected) + eps)).clamp(1 / _MAX_RATIO, _MAX_RATIO)
    mean = seen[0] + (source[0] - expected[0]) * ratio.sqrt()
    return torch.stack([mean, ((source[1] + eps) * ratio - eps).clamp(min=0)])


def significance(seen: Tensor, expected: Tensor, noise: Tensor, eps: float) -> Tensor:
    """The share of the distance between two sets of moments that `noise`, a squared distance, does not explain."""
    ours, theirs = _variance(seen), _variance(expected)
    distance = (seen[0] - expected[0]).square() + (ours.sqrt() - theirs.sqrt()).square()
    scale = ours + theirs + eps
    return (1 - (noise / scale).sum() / (distance / scale).sum().clamp(min=1e-9)).clamp(min=0)


def _moments(x: Tensor) -> Tensor:
    """Each image's mean and mean square, [2, batch, channels]."""
    pieces = x.split(max(1, 2**18 // x[0].numel()) if x.is_cpu else len(x))  # squares that fit the CPU's cache
    return torch.cat([torch.stack([piece.mean((2, 3)), piece.square().mean((2, 3))]) for piece in pieces], dim=1)


def _variance(moments: Tensor) -> Tensor:
    return (moments[1] - moments[0].square()).clamp(min=0)
