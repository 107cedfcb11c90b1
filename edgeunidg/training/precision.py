"""The precision that training runs in."""

import torch
from torch import nn

from edgeunidg.models.classifier import Classifier

_LEAST_WIDTH = 64


def has_bf16() -> bool:
    """Whether the CPU has instructions for it. Elsewhere torch emulates it, several times slower than fp32."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def suits_gradients(model: Classifier) -> bool:
    """On a CPU, bf16 is slower than fp32 for a depthwise convolution's gradient.

    And oneDNN 3.12 leaves garbage in that of a strided convolution whose input has shrunk to one pixel's width.
    """
    depthwise = any(isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.in_channels for layer in model.modules())
    return model.scale.device.type == "cuda" or (not depthwise and model.resize.width >= _LEAST_WIDTH)


def autocast(device: torch.device, mixed: bool) -> torch.autocast:
    cuda = device.type == "cuda"
    return torch.autocast(
        device.type, torch.float16 if cuda else torch.bfloat16, enabled=mixed and (cuda or has_bf16())
    )
