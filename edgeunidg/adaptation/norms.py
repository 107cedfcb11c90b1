"""Finding a model's normalisation layers, and making them use each batch's own statistics."""

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier


def norm_parameters(model: nn.Module) -> list[nn.Parameter]:
    """The scale and shift of every BatchNorm, LayerNorm, GroupNorm and the like."""
    layers = [layer for layer in model.modules() if any("Norm" in kind.__name__ for kind in type(layer).__mro__)]
    return [p for layer in layers for p in layer.parameters(recurse=False) if p.squeeze().ndim <= 1]


def required_norm_parameters(model: Classifier) -> list[nn.Parameter]:
    if parameters := norm_parameters(model):
        return parameters
    architecture = model.blueprint.architecture
    raise UserError(f"This method trains norm layers, and {architecture} has none. Try unidg-live.")


def use_batch_statistics(model: nn.Module, images: int) -> None:
    """Dropout stays off, and the source's statistics are kept: a lone image has no others, and uses those."""
    for layer in model.modules():
        if isinstance(layer, _BatchNorm):
            layer.track_running_stats = False
            layer.training = images > 1
