"""`tast`: Jang et al., "Test-Time Adaptation via Self-Training with Nearest Neighbor Information", ICLR 2023.

The authors search 1, 2, 4 and 8 neighbours, and the default of 4 is from the middle of that range. `tast-bn` fills its
bank's empty slots with copies of the batch, to keep shapes fixed.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.adaptation.bank import Bank, rank_in_class, seed
from edgeunidg.adaptation.engine import Frozen
from edgeunidg.adaptation.losses import entropy
from edgeunidg.adaptation.published.batchwise import Batchwise

_TEMPERATURE = 10
_PROJECTIONS = 20
_IMAGES = 150


class _Supports(NamedTuple):
    features: Tensor
    held: Tensor
    """Whether each row is an entry, and not an empty slot."""
    means: Tensor
    """Each class's mean feature; zero if it has no entry."""


class _Neighbours(Batchwise):
    """An image takes the prediction of its nearest bank entries, and learns to agree with their votes."""

    default_lr = 1e-3
    grid = (("updates", (1, 3)), ("neighbours", (1, 2, 4, 8)), ("bank", (1, 5, 20, 50, 100)))
    _per_class: int

    @abstractmethod
    def _remember(self, images: Tensor, frozen: Frozen) -> None: ...

    @abstractmethod
    def _embed(self, images: Tensor, frozen: Frozen) -> tuple[Tensor, _Supports]: ...

    def _project(self, features: Tensor) -> Tensor:
        """[views, rows, any width]. It is affine, so a mean may be projected in place of its members."""
        return features[None]

    def _update(self, images: Tensor, frozen: Frozen, *, first: bool) -> Tensor:
        if first:
            with torch.no_grad():
                self._remember(images, frozen)
        z, supports = self._embed(images, frozen)
        score = self._scorer(supports)
        votes, logits = self._ask(z, supports, score)
        self._optimiser.step(-(votes * score(z).log_softmax(2)).mean((1, 2)).sum())  # KL, less a constant
        return logits

    def _logits(self, images: Tensor, frozen: Frozen) -> Tensor:
        z, supports = self._embed(images, frozen)
        # A bank of images is not saved, so a state that is resumed frozen has no neighbours to ask.
        return torch.where(supports.held.any(), self._ask(z, supports, self._scorer(supports))[1], self._model.head(z))

    def _scorer(self, supports: _Supports) -> Callable[[Tensor], Tensor]:
        centroids = F.normalize(self._project(supports.means), dim=2).transpose(1, 2)
        return lambda features: _TEMPERATURE * F.normalize(self._project(features), dim=2) @ centroids

    @torch.no_grad()
    def _ask(self, z: Tensor, supports: _Supports, score: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """The neighbours' votes in each view, and the log of their mean probabilities."""
        count = min(self._learning.neighbours, self._per_class)
        closeness = z @ supports.features.T / supports.features.norm(dim=1).clamp(min=1e-12)
        nearest = closeness.masked_fill(~supports.held, -math.inf).topk(count).indices
        shares = F.normalize(supports.held[nearest].float(), p=1)[..., None]
        theirs = score(supports.features[nearest.flatten()]).unflatten(1, (-1, count))
        votes = torch.zeros_like(theirs).scatter(3, theirs.argmax(3, keepdim=True), 1.0)
        return (votes * shares).sum(2), (theirs.softmax(3) * shares).sum(2).mean(0).log()


class Tast(_Neighbours):
    """Trains random projections of the frozen features: one shared matrix, scaled in and out for each view."""

    uses_reference = True

    def _set_up(self) -> None:
        super()._set_up()
        head, self._per_class = self._model.head, self._learning.bank or 1
        bank = Bank(len(head.weight), self._per_class, head.in_features, head.weight.device, unit=False)
        self._bank = self._part("bank", seed(bank, head))

    def _trained(self) -> Iterable[nn.Parameter]:
        generator = torch.Generator().manual_seed(self._learning.seed)
        width = self._model.head.in_features
        narrow = max(1, width // 4)

        def kaiming(rows: int, columns: int, gain: float = 2.0) -> nn.Parameter:
            values = torch.randn(rows, columns, generator=generator) * math.sqrt(gain / columns)
            return nn.Parameter(values.to(self._engine.device))

        self._weights = (
            *(kaiming(narrow, width), kaiming(_PROJECTIONS, width), kaiming(_PROJECTIONS, narrow)),
            kaiming(_PROJECTIONS, narrow, gain=0),
        )
        return self._weights

    def _project(self, features: Tensor) -> Tensor:
        shared, before, after, bias = self._weights
        return (features * before[:, None]) @ shared.T * after[:, None] + bias[:, None]

    def _remember(self, images: Tensor, frozen: Frozen) -> None:
        logits = self._model.head(frozen())
        self._bank.offer(frozen(), logits.argmax(1), entropy(logits))

    def _embed(self, images: Tensor, frozen: Frozen) -> tuple[Tensor, _Supports]:
        return frozen(), _Supports(*self._bank.entries(), self._bank.sums / self._bank.counts().clamp(min=1)[:, None])


class TastBN(_Neighbours):
    """`tast-bn`: trains the norm layers, so its bank holds images, which are encoded again with each batch."""

    batch_statistics = True

    def _set_up(self) -> None:
        super()._set_up()
        classes = len(self._model.classes)
        self._per_class = max(1, min(self._learning.bank or 1, _IMAGES // classes))
        slots = min(_IMAGES, self._per_class * classes)
        filled = partial(self._filled, device=self._engine.device, persistent=False)
        self._images = filled("images", (slots, *self._model.blank(1).shape[1:]), 0, dtype=torch.uint8)
        self._labels = filled("labels", (slots,), 0, dtype=torch.int64)
        self._entropies = filled("entropies", (slots,), math.inf)

    def _trained(self) -> Iterable[nn.Parameter]:
        return self._norm_parameters()

    def _remember(self, images: Tensor, frozen: Frozen) -> None:
        logits = self._model.head(self._encode(images))
        labels = torch.cat([self._labels, logits.argmax(1)])
        entropies = torch.cat([self._entropies, entropy(logits).nan_to_num(math.inf, math.inf)])
        entropies = entropies.masked_fill(rank_in_class(labels, entropies) >= self._per_class, math.inf)
        kept = entropies.argsort(stable=True)[: len(self._labels)]
        self._images.copy_(torch.cat([self._images, images])[kept])
        self._labels.copy_(labels[kept])
        self._entropies.copy_(entropies[kept])

    def _embed(self, images: Tensor, frozen: Frozen) -> tuple[Tensor, _Supports]:
        held = self._entropies.isfinite()
        # Shapes are fixed, so empty slots are encoded too. Copies of the batch leave its statistics fair.
        padding = images[torch.arange(len(held), device=held.device) % len(images)]
        features = self._encode(torch.cat([images, torch.where(held[:, None, None, None], self._images, padding)]))
        z, entries = features[: len(images)], features[len(images) :]
        members = (self._labels == torch.arange(len(self._model.classes), device=held.device)[:, None]) & held
        return z, _Supports(entries, held, F.normalize(members.float(), p=1) @ entries)
