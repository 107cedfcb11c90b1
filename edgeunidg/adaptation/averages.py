"""Moving averages over a batch of consecutive frames, without a loop."""

import torch
from torch import Tensor


def advance(average: Tensor, values: Tensor, rates: Tensor) -> Tensor:
    """Feed rows to a moving average, in place, each at its own rate. Returns it before the first and after each."""
    if len(values) == 1:  # a camera's case, in a third of the operations
        history = torch.cat([average[None], average.lerp(values, rates[0])])
        average.copy_(history[1])
        return history
    rows = torch.cat([average[None], values])
    kept = torch.cat([rates.new_zeros(1), (-rates).log1p().clamp(min=-30).cumsum(0)])
    weights = (kept[:, None] - kept).exp().tril() * torch.cat([rates.new_ones(1), rates])
    history = weights @ rows
    average.copy_(history[-1])
    return history
