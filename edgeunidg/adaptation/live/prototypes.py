"""Class prototypes that start at the source's and follow a bank of the stream's features."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.adaptation.bank import Bank
from edgeunidg.adaptation.stateful import Stateful

_PER_CLASS = 100
_TOTAL = 10_000
_LIFETIME = 4096  # frames learnt from
_ANCHOR = 5  # a source prototype counts as this many entries


class Scores(NamedTuple):
    """What prediction needs of the bank."""

    directions: Tensor
    centre: Tensor
    coverage: Tensor

    def blend(self, logits: Tensor, features: Tensor, weight: Tensor) -> Tensor:
        """Average the bank's scores into the logits, at up to `weight` as it comes to know every class."""
        scores = (features - features.norm(dim=1, keepdim=True) * self.centre) @ self.directions.T
        trust = weight * self.coverage.square()
        return (logits + trust * scores) / (1 + trust)


class Prototypes(Stateful):
    """Scores features against the bank, without favouring the classes that happen to have been seen.

    What all the seen classes' entries have in common is the new domain, not a class. So that offset is
    given to the source prototypes too, and the mean of all prototypes is taken out before comparing.
    """

    def __init__(self, source: Tensor) -> None:
        super().__init__()
        classes, width = source.shape
        self._source = source
        size = max(1, min(_PER_CLASS, _TOTAL // classes))
        self._bank = self._part("bank", Bank(classes, size, width, source.device))
        self.scores = Scores(
            self._filled("directions", (classes, width), 0, source.device),
            self._filled("centre", (width,), 0, source.device),
            self._filled("coverage", (), 0, source.device),
        )

    def update(self, features: Tensor, beliefs: Tensor) -> None:
        self._bank.renew(features, beliefs.argmax(1), torch.special.entr(beliefs).sum(1), _LIFETIME // len(features))
        counts = self._bank.counts()[:, None].float()
        moved = (self._bank.sums - counts * self._source) / (counts + _ANCHOR)
        offset = moved.sum(0) / (counts / (counts + _ANCHOR)).sum().clamp(min=1)
        means = (self._bank.sums + _ANCHOR * (self._source + offset)) / (counts + _ANCHOR)
        self.scores.centre.copy_(means.mean(0))
        self.scores.directions.copy_(F.normalize(means - self.scores.centre))
        self.scores.coverage.copy_((counts >= _ANCHOR).float().mean())
