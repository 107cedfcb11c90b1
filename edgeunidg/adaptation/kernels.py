"""Quicker ways to the same gradients."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def speed_up_training(model: nn.Module, *, depthwise: bool) -> None:
    for layer in model.modules():
        if isinstance(layer, nn.Hardswish | nn.SiLU):
            layer.inplace = False  # their gradients need the input, which autograd would have to copy first
        elif depthwise and type(layer) is nn.Conv2d and _is_wide_depthwise(layer):
            layer.__class__ = _DepthwiseConv2d


def _is_wide_depthwise(layer: nn.Conv2d) -> bool:
    plain = layer.dilation == (1, 1) and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    return plain and layer.groups == layer.in_channels == layer.out_channels and layer.kernel_size[1] > 3


class _DepthwiseConv2d(nn.Conv2d):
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


class Renormalise(torch.autograd.Function):
    """BatchNorm with the values of the `running` (mean, variance), and the gradients of the `batch`'s.

    It takes the batch's as given, where torch's own would measure them again.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, running: Tensor, batch: Tensor, eps: float
    ) -> Tensor:
        inverse, ours = (running[1] + eps).rsqrt(), (batch[1] + eps).rsqrt()
        ctx.save_for_backward(x, weight, batch[0], ours, inverse / ours, (batch[0] - running[0]) * inverse)
        return F.batch_norm(x, running[0], running[1], weight, bias, False, 0.0, eps)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        x, weight, mean, inverse, stretch, offset = ctx.saved_tensors
        to_input, to_weight, to_bias = torch.ops.aten.native_batch_norm_backward(
            gradient, x, weight * stretch, None, None, mean, inverse, True, 0.0, [True] * 3
        )
        return to_input, to_weight * stretch + to_bias * offset, to_bias, None, None, None
