"""The correction of a model without BatchNorm, whose only statistics are those of its features.

With p the mean of the bank's prototypes and p0 that of the source's, z becomes z - |z| (p - p0) / 0.7, where 0.7 is the
evidence's highest weight. The evidence then takes squared distances, as cosines would not show such a move.
"""

from torch import Tensor

from edgeunidg.adaptation.live.evidence import MOST_TRUST
from edgeunidg.adaptation.live.prototypes import Scores


class Recentring:
    """Moves features back by the distance from the source's prototypes to the bank's.

    Both are means over the classes, so the stream's class mix has no part in it. The move is a little too long,
    so that it is whole after the blend with the frozen model.
    """

    def __init__(self, prototypes: Tensor) -> None:
        self._source = prototypes.mean(0)

    def __call__(self, features: Tensor, bank: Scores) -> Tensor:
        offset = (bank.centre - self._source) * bank.centre.abs().sum().sign()  # an empty bank has no centre
        return features - features.norm(dim=1, keepdim=True) * offset / MOST_TRUST
