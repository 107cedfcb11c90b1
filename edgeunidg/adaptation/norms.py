"""Finding a model's normalisation layers, and making them use each batch's own statistics."""

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm


def norm_parameters(model: nn.Module) -> list[nn.Parameter]:
    """The scale and shift of every BatchNorm, LayerNorm, GroupNorm and the like."""
    layers = [layer for layer in model.modules() if any("Norm" in kind.__name__ for kind in type(layer).__mro__)]
    return [p for layer in layers for p in layer.parameters(recurse=False) if p.squeeze().ndim <= 1]


def use_batch_statistics(model: nn.Module, images: int) -> None:
    """Dropout stays off, and the source's statistics are kept: a lone image has no others, and uses those."""
    for layer in model.modules():
        if isinstance(layer, _BatchNorm):
            layer.track_running_stats = False
            layer.training = images > 1
