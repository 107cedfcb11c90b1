"""Noticing, without labels, that learning has gone wrong."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.types import NOT_FINITE

MAX_DRIFT = 0.15
MAX_DISAGREEMENT = 0.5


def compare(features: Tensor, logits: Tensor, frozen_features: Tensor, frozen_logits: Tensor) -> Tensor:
    """The mean drift from the reference, and the mean disagreement with it.

    Drift is the squared distance between unit features. Disagreement is how much more probability the
    reference gives its own label than the adapted model's, so that settling a near tie costs nothing.
    """
    drift = (F.normalize(features) - F.normalize(frozen_features)).square().sum(1)
    p = frozen_logits.softmax(1)
    disagreement = p.amax(1) - p.gather(1, logits.argmax(1, keepdim=True))[:, 0]
    return torch.where(logits.isfinite().all(), torch.stack([drift.mean(), disagreement.mean()]), math.nan)


def trouble(drift: float, disagreement: float) -> str | None:
    """What is wrong, if anything, with the figures from `compare`."""
    if not math.isfinite(drift + disagreement):
        return NOT_FINITE
    if drift > MAX_DRIFT:
        return f"the weights drifted {drift:.2f} from the reference, and the limit is {MAX_DRIFT}"
    if disagreement > MAX_DISAGREEMENT:
        return f"the weights disagreed with the reference by {disagreement:.2f}, and the limit is {MAX_DISAGREEMENT}"
    return None
