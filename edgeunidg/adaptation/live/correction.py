"""BatchNorm statistics that follow the stream, less what its mix of classes explains."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.adaptation.live.renormalisation import Renormalise
from edgeunidg.adaptation.stateful import Stateful
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.surgery import swap_modules

WINDOW = 320
"""Pictures: the moments average this many when every frame is new, and start with a fifth as many from the source."""
_STRENGTH = 0.4  # each layer corrects a little, and the next sees what is left
_DOUBT = 2.0  # a difference must be this many times what sampling alone would give
_USUAL_SPREAD = 0.3  # of an early layer's variance
_EARLY = 0.1  # of the layers
_MAX_RATIO = 100.0  # a channel that was dead in the source has no variance to compare with


class _Update(NamedTuple):
    """What a layer needs to update its statistics. The last five are its own channels of what `Correction` keeps."""

    shares: Tensor
    rate: Tensor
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

    def __init__(self, model: Classifier, strength: float = _STRENGTH, doubt: float = _DOUBT) -> None:
        """It puts its own layers in the place of the model's BatchNorms."""
        super().__init__()
        source, device, classes = model.statistics, model.scale.device, len(model.classes)
        layers: list[Any] = model.batch_norms()
        self._widths = [layer.num_features for layer in layers]
        self._source = torch.cat([torch.stack([x.running_mean, x.running_var]) for x in layers], dim=1)
        spread = _USUAL_SPREAD * self._source[1] if source is None else source.spread.to(device)
        self._noise = doubt * spread
        self._count = self._filled("count", (), WINDOW / 5, device)
        if source is None:
            mean, variance = self._source
            self._by_class = torch.stack([mean, variance + mean.square()]).expand(classes, -1, -1)
        else:
            self._by_class = torch.stack([source.mean, source.square], dim=1).to(device)
        self._mix = self._filled("mix", (classes,), 1 / classes, device)
        self._moments = self._buffer("moments", self._by_class.mean(0))
        self._running = self._buffer("running", self._source.clone())
        depth = len(layers) * (1.0 if source else _EARLY)
        self._layers = [_CorrectedBatchNorm(layer, strength * (index < depth)) for index, layer in enumerate(layers)]
        swap_modules(model, dict(zip(layers, self._layers, strict=True)))
        self.share_out()

    def share_out(self) -> None:
        """Give each layer a view of its own statistics. A trace must see this, or it takes them for constants."""
        columns = (row.split(self._widths) for row in self._running.unbind())
        for layer, mean, variance in zip(self._layers, *columns, strict=True):
            layer.running_mean, layer.running_var = mean, variance

    @contextmanager
    def updating(self, mix: Tensor, weights: Tensor, among: Tensor) -> Iterator[None]:
        """Within this, a forward pass updates the statistics.

        `weights` is how much of a picture each of its frames counts for, and `mix` their weighted share of each class.
        They stand for all the step's frames, whose weights are `among`.
        """
        self._count.mul_(1 - len(among) / WINDOW).add_(among.sum())
        shares, rate = weights / weights.sum(), among.sum() / self._count
        self._mix.lerp_(mix, rate)
        expected = (self._mix @ self._by_class.flatten(1)).reshape(2, -1)
        measured = self._count.clamp(min=1) * (weights.sum() / among.sum())
        wholes = (self._moments, expected, self._noise / measured, self._source, self._running)
        columns = (whole.split(self._widths, dim=-1) for whole in wholes)
        for layer, *own in zip(self._layers, *columns, strict=True):
            layer.update = _Update(shares, rate, *own)
        try:
            yield
            updates = [layer.update for layer in self._layers if layer.update]
            self._moments.copy_(torch.cat([update.moments for update in updates], dim=1))
            self._running.copy_(torch.cat([update.running for update in updates], dim=1))
        finally:
            for layer in self._layers:
                layer.update = None

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Within this, the model has the source's statistics."""
        corrected = self._running.clone()
        self._running.copy_(self._source)
        try:
            yield
        finally:
            self._running.copy_(corrected)


class _CorrectedBatchNorm(nn.BatchNorm2d):
    """Has the weights and the names of the layer that it replaces."""

    def __init__(self, layer: Any, strength: float) -> None:
        super().__init__(layer.num_features, layer.eps, affine=layer.affine, device=layer.running_mean.device)
        self.weight, self.bias, self.training = layer.weight, layer.bias, False
        self.act = getattr(layer, "act", nn.Identity())  # timm folds the activation into the layer
        self._strength = strength
        self.update: _Update | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.update is None:
            return self.act(super().forward(x))
        shares, rate, moments, expected, noise, source, _ = self.update
        with torch.no_grad():
            each = _moments(x.float())
            weighted = (each * shares[:, None]).sum(1)  # a matrix product would be autocast
            moments = torch.where(weighted.isfinite(), moments.lerp(weighted, rate), moments)
            strength = self._strength * significance(moments, expected, noise, self.eps)
            running = source.lerp(shifted(source, moments, expected, self.eps), strength)
        self.update = self.update._replace(moments=moments, running=running)
        if not torch.is_grad_enabled():
            return self.act(F.batch_norm(x, running[0], running[1], self.weight, self.bias, eps=self.eps))
        batch = each.mean(1)
        weight, bias = (
            (self.weight, self.bias) if self.affine else (torch.ones_like(running[0]), torch.zeros_like(running[0]))
        )
        statistics = torch.stack([batch[0], _variance(batch)])
        return self.act(Renormalise.apply(x, weight, bias, running, statistics, self.eps))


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
    if torch.jit.is_tracing():  # ONNX Runtime pools several times faster than it reduces
        return torch.stack([F.adaptive_avg_pool2d(power, 1).flatten(1) for power in (x, x * x)])
    pieces = x.split(max(1, 2**18 // x[0].numel()) if x.is_cpu else len(x))  # squares that fit the CPU's cache
    return torch.cat([torch.stack([piece.mean((2, 3)), piece.square().mean((2, 3))]) for piece in pieces], dim=1)


def _variance(moments: Tensor) -> Tensor:
    return (moments[1] - moments[0].square()).clamp(min=0)
