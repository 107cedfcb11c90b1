"""UniDG's memory bank: the most confident features of each predicted class."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.adaptation.state import Stateful


class Bank(Stateful):
    """Keeps, for each class, the `size` unit features with the lowest entropy."""

    def __init__(self, classes: int, size: int, width: int, device: torch.device) -> None:
        super().__init__()
        self._size = size
        # Each class has one spare slot. Rejected features are written there, as zeros, so that an
        # update has the same shape whatever it accepts.
        self._features = self._own_filled("features", (classes, size + 1, width), 0, device)
        self._entropies = self._own_filled("entropies", (classes, size + 1), math.inf, device)
        self._ages = self._own_filled("ages", (classes, size + 1), 0, device, torch.int64)
        self.sums = self._own_filled("sums", (classes, width), 0, device)

    def counts(self) -> Tensor:
        return self._entropies.isfinite().sum(1)

    def prototypes(self) -> Tensor:
        return F.normalize(self.sums)

    def age(self, lifetime: int) -> None:
        """Count one step, and drop the entries that have been kept for `lifetime` of them."""
        expired = self._ages.add_(1).clamp_(max=lifetime) == lifetime
        self._entropies.masked_fill_(expired, math.inf)
        self.sums.copy_(self._features.masked_fill_(expired[..., None], 0).sum(1))

    @torch.no_grad()
    def offer(self, features: Tensor, labels: Tensor, entropies: Tensor) -> None:
        """Offer a batch. An entry whose entropy is infinite or NaN is never kept."""
        entropies = entropies.nan_to_num(math.inf, math.inf)
        # Within a class, the best newcomer challenges the worst entry, the second best the second worst...
        place = entropies.argsort(stable=True).argsort()
        rank = ((labels[:, None] == labels) & (place[:, None] > place)).sum(1)
        held, slots = self._entropies[labels, : self._size].sort(dim=1, descending=True, stable=True)
        rival = rank.clamp(max=self._size - 1)[:, None]
        wins = (rank < self._size) & (entropies < held.gather(1, rival)[:, 0])
        slot = torch.where(wins, slots.gather(1, rival)[:, 0], self._size)
        self._features[labels, slot] = torch.where(wins[:, None], F.normalize(features), 0.0)
        self._entropies[labels, slot] = torch.where(wins, entropies, math.inf)
        self._ages[labels, slot] = torch.zeros_like(slot)
        self.sums[labels] = self._features[labels].sum(1)
