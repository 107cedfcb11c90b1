"""Moving averages over a batch of consecutive frames, without a loop."""

import torch
from torch import Tensor


def advance(average: Tensor, values: Tensor, rates: Tensor) -> Tensor:
    """Feed rows to a moving average, in place, each at its own rate. Returns it before the first and after each."""
    rows = torch.cat([average[None], values])
    kept = torch.cat([rates.new_zeros(1), (-rates).log1p().clamp(min=-30).cumsum(0)])
    weights = (kept[:, None] - kept).exp().tril() * torch.cat([rates.new_ones(1), rates])
    history = weights @ rows
    average.copy_(history[-1])
    return history
