"""UniDG's memory bank: the most confident features of each predicted class."""

import math
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.adaptation.losses import entropy
from edgeunidg.adaptation.stateful import Stateful

BANK_SIZES = (1, 5, 20, 50, 100, None)
"""Those that T3A's and UniDG's authors search."""


class Sums(Stateful):
    """A bank that keeps everything, and so needs only each class's sum."""

    def __init__(self, classes: int, width: int, device: torch.device) -> None:
        super().__init__()
        self.sums = self._filled("sums", (classes, width), 0, device)

    def prototypes(self) -> Tensor:
        return F.normalize(self.sums)

    @torch.no_grad()
    def offer(self, features: Tensor, labels: Tensor, entropies: Tensor) -> None:
        """Offer a batch. An entry whose entropy is infinite or NaN is never kept."""
        self.sums.index_add_(0, labels, torch.where(entropies.isfinite()[:, None], F.normalize(features), 0.0))


class Bank(Sums):
    """Keeps, for each class, the `size` features with the lowest entropy, by default at unit length."""

    def __init__(self, classes: int, size: int, width: int, device: torch.device, *, unit: bool = True) -> None:
        super().__init__(classes, width, device)
        self._size, self._unit = size, unit
        # Each class has one spare slot. Rejected features are written there, as zeros, so that an
        # update has the same shape whatever it accepts.
        self._features = self._filled("features", (classes, size + 1, width), 0, device)
        self._entropies = self._filled("entropies", (classes, size + 1), math.inf, device)
        self._ages = self._filled("ages", (classes, size + 1), 0, device, torch.int64)

    def counts(self) -> Tensor:
        return self._entropies.isfinite().sum(1)

    def entries(self) -> tuple[Tensor, Tensor]:
        """Every slot's feature, and whether it holds one."""
        return self._features.flatten(0, 1), self._entropies.isfinite().flatten()

    @torch.no_grad()
    def offer(self, features: Tensor, labels: Tensor, entropies: Tensor) -> None:
        self._admit(features, labels, entropies)
        self.sums[labels] = self._features[labels].sum(1)

    @torch.no_grad()
    def renew(self, features: Tensor, labels: Tensor, entropies: Tensor, lifetime: int) -> None:
        """`offer`, after dropping the entries that have been kept for `lifetime` calls. Use only one of the two."""
        self._entropies.masked_fill_(self._ages.add_(1).clamp_(max=lifetime) == lifetime, math.inf)
        self._admit(features, labels, entropies)
        self.sums.copy_((self._entropies.isfinite().float()[:, None] @ self._features)[:, 0])

    def _admit(self, features: Tensor, labels: Tensor, entropies: Tensor) -> None:
        entropies = entropies.nan_to_num(math.inf, math.inf)
        # Within a class, the best newcomer challenges the worst entry, the second best the second worst...
        rank = rank_in_class(labels, entropies)
        held, slots = self._entropies[labels][:, : self._size].sort(dim=1, descending=True, stable=True)
        rival = rank.clamp(max=self._size - 1)[:, None]
        wins = (rank < self._size) & (entropies < held.gather(1, rival)[:, 0])
        slot = torch.where(wins, slots.gather(1, rival)[:, 0], self._size)
        self._features[labels, slot] = torch.where(
            wins[:, None], F.normalize(features) if self._unit else features, 0.0
        )
        self._entropies[labels, slot] = torch.where(wins, entropies, math.inf)
        self._ages[labels, slot] = torch.zeros_like(slot)


def rank_in_class(labels: Tensor, entropies: Tensor) -> Tensor:
    """How many rows of the same class come before each, from the lowest entropy up."""
    place = entropies.sort(dim=0, stable=True).indices.argsort()
    return ((labels[:, None] == labels) & (place[:, None] > place)).sum(1)


AnyBank = TypeVar("AnyBank", bound=Sums)


@torch.no_grad()
def seed(bank: AnyBank, head: nn.Linear) -> AnyBank:
    """Start each class with its row of the head."""
    for labels in torch.arange(len(head.weight), device=head.weight.device).split(64):
        bank.offer(head.weight[labels], labels, entropy(head(head.weight[labels])))
    bank.start_from_here()
    return bank


def seeded_bank(head: nn.Linear, size: int | None) -> Sums:
    (classes, width), device = head.weight.shape, head.weight.device
    return seed(Sums(classes, width, device) if size is None else Bank(classes, size, width, device), head)
