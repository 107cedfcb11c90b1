"""Quicker ways to the same gradients."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.models.surgery import swap_modules


def speed_up_training(model: nn.Module, *, depthwise: bool) -> None:
    for layer in model.modules():
        if isinstance(layer, nn.Hardswish | nn.SiLU):
            layer.inplace = False  # their gradients need the input, which autograd would have to copy first
    if depthwise:
        wide = [layer for layer in model.modules() if type(layer) is nn.Conv2d and _is_wide_depthwise(layer)]
        swap_modules(model, {layer: _DepthwiseConv2d(layer) for layer in wide})


def _is_wide_depthwise(layer: nn.Conv2d) -> bool:
    plain = layer.dilation == (1, 1) and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    return plain and layer.groups == layer.in_channels == layer.out_channels and layer.kernel_size[1] > 3


class _DepthwiseConv2d(nn.Conv2d):
    def __init__(self, layer: Any) -> None:
        channels = layer.groups
        super().__init__(channels, channels, layer.kernel_size, layer.stride, layer.padding, 1, channels, device="meta")
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        if not (torch.is_grad_enabled() and self.weight.requires_grad):
            return super().forward(x)
        y = _Depthwise.apply(x, self.weight, self.stride, self.padding)
        return y if self.bias is None else y + self.bias[:, None, None]


class _Depthwise(torch.autograd.Function):
    """On the CPU, oneDNN is slow at the weight gradient of kernels over 3 wide.

    That gradient is itself a depthwise convolution, of each input plane with its output's gradient.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.geometry = (stride, padding)
        return F.conv2d(x, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (x, weight), (stride, padding) = ctx.saved_tensors, ctx.geometry
        count, channels, height, width = x.shape
        to_input = torch.ops.aten.convolution_backward(
            gradient, x, weight, None, stride, padding, [1, 1], False, [0, 0], channels, [True, False, False]
        )[0]
        planes = x.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        each = F.conv2d(planes, gradient.flatten(0, 1)[:, None], None, 1, padding, stride, count * channels)
        each = each[0, :, : weight.shape[2], : weight.shape[3]]
        return to_input, each.unflatten(0, (count, channels, 1)).sum(0), None, None
