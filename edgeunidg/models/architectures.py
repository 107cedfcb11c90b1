"""The networks that a model file can name: timm's, torchvision's, and three of transformers in timm's parts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import timm
import torch
import torchvision
from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

TORCHVISION = "torchvision:"


class _Dinov2(VisionTransformer):
    """Its features are the class token and the mean patch token, side by side."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(init_values=1.0, **arguments)
        self.head = nn.Linear(2 * self.embed_dim, self.num_classes)

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        return self.head(torch.cat([x[:, 0], x[:, 1:].mean(1)], dim=1))


def _transformer(kind: Callable[..., nn.Module], eps: float, **arguments: Any) -> nn.Module:
    return kind(norm_layer=partial(nn.LayerNorm, eps=eps), **arguments)


def _resnet(bottleneck: bool, **arguments: Any) -> nn.Module:
    return ResNet(Bottleneck if bottleneck else BasicBlock, **arguments)


_TRANSFORMERS: dict[str, Callable[..., nn.Module]] = {
    "transformers:vit": partial(_transformer, VisionTransformer),
    "transformers:dinov2": partial(_transformer, _Dinov2),
    "transformers:resnet": _resnet,
}


def torchvision_names() -> list[str]:
    left_out = [
        *("googlenet", "inception*"),  # their preprocessing hangs on a flag that no state dict holds
        "squeezenet*",  # it ends in a ReLU
        "mnasnet*",  # it loads only weights that carry a pickle's metadata
    ]
    names = torchvision.models.list_models(torchvision.models, exclude=left_out)
    return [TORCHVISION + name for name in names]


def is_known(architecture: str) -> bool:
    return architecture in [*_TRANSFORMERS, *torchvision_names(), *timm.list_models()]


def build_network(architecture: str, arguments: dict[str, Any], classes: int) -> nn.Module:
    """With random weights."""
    arguments = {**arguments, "num_classes": classes}
    if architecture in _TRANSFORMERS:
        return _TRANSFORMERS[architecture](**arguments)
    if architecture.startswith(TORCHVISION):
        return torchvision.models.get_model(architecture.removeprefix(TORCHVISION), weights=None, **arguments)
    network = timm.models.model_entrypoint(architecture)(pretrained=False, **arguments)
    for layer in network.modules():
        if hasattr(layer, "attention_bias_cache"):
            layer.attention_bias_cache = _Uncached()
    return network


class _Uncached(dict[str, Tensor]):
    """LeViT and its kin keep their attention biases from the first pass in eval mode.

    Those would outlast every later change to the weights: loading, averaging and adapting.
    """

    def __getitem__(self, key: str) -> Tensor:
        return self.pop(key)


def find_heads(network: Any) -> list[Any]:
    """The linear layers that give a classifier's logits. A distilled model has two."""
    if not hasattr(network, "get_classifier"):
        return [layer for layer in network.modules() if isinstance(layer, nn.Linear)][-1:]
    found = network.get_classifier()
    return [
        layer
        for module in (found if isinstance(found, tuple) else (found,))
        if module is not None
        for layer in module.modules()
        if isinstance(layer, nn.Linear | nn.Conv2d) and len(layer.weight) == network.num_classes
    ]
