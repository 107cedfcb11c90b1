"""Batch renormalisation (Ioffe, 2017), which keeps the weights from drifting towards whatever is in view."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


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
