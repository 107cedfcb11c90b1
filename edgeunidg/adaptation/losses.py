"""The losses of TENT and UniDG, one value per image."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F

SIGMA = 0.15


def entropy(logits: Tensor) -> Tensor:
    log_p = logits.log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1)


def margin(features: Tensor, reference: Tensor, sigma: float) -> Tensor:
    """UniDG's Eq. 5: the squared distance to the frozen features is free up to `sigma`."""
    return ((features - reference).square().sum(-1) - sigma).relu()


def unit_margin(features: Tensor, reference: Tensor, sigma: float = SIGMA) -> Tensor:
    """The margin between features at unit length, which does not depend on a model's scale."""
    return margin(F.normalize(features), F.normalize(reference), sigma)


def mean_margin(features: Tensor, reference: Tensor, sigma: float) -> Tensor:
    return ((features - reference).square().mean(-1) - sigma).relu()


def coordinate_margin(features: Tensor, reference: Tensor, sigma: float) -> Tensor:
    """As the authors' code has it: a hinge on each coordinate."""
    return ((features - reference).square() - sigma).relu().mean(-1)


READINGS: dict[str, Callable[[Tensor, Tensor, float], Tensor]] = {
    "sum": margin,
    "unit": unit_margin,
    "mean": mean_margin,
    "coordinate": coordinate_margin,
}
"""Of Eq. 5. The first is its letter."""
