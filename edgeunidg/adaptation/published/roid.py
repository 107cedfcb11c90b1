"""`roid`: Marsden et al., "Universal Test-time Adaptation through Weight Ensembling, Diversity Weighting, and Prior
Correction", WACV 2024.

It uses batch statistics. It weights each image by its certainty and by how unlike the recent predictions it is, and
drops those that are less unlike them than the batch's mean. Its loss is the soft likelihood ratio, plus the symmetric
cross-entropy to an augmented copy. After each step the weights move 1% of the way back to the source.

The authors use Adam at 1e-3 with batches of 200 on CIFAR, and SGD at 2.5e-4 with batches of 64 on ImageNet. This has
the first optimiser, and batches of 32. As in their code, the logits are multiplied by the batch's smoothed class mix.
Here they are also multiplied by the number of classes, which keeps their scale and changes no label. In the augmented
batch, copies of the kept images take the place of the dropped ones, to keep shapes fixed.
"""

from itertools import permutations

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.adaptation.engine import Frozen
from edgeunidg.adaptation.losses import entropy
from edgeunidg.adaptation.published.augmentation import Augmentation
from edgeunidg.adaptation.published.tent import Tent

_TEMPERATURE = 1 / 3
_TENDENCY_RATE = 0.1
_PULL = 0.01
_SUREST = 0.99


class Roid(Tent):
    """Learns from the images that are certain and unlike its recent predictions, and stays near the source."""

    def _set_up(self) -> None:
        super()._set_up()
        classes, device = len(self._model.classes), self._engine.device
        self._tendency = self._filled("tendency", (classes,), 1 / classes, device)
        self._augment = self._part("augmentation", Augmentation(self._learning.seed, "reflection", device))

    def _update(self, images: Tensor, frozen: Frozen, *, first: bool) -> Tensor:
        logits = super()._logits(images, frozen)
        weights = self._weigh(logits.detach())
        changed = super()._logits(self._augment(images[_only(weights > 0)]), frozen)
        consistency = (F.cross_entropy(a, b.softmax(1), reduction="none") for a, b in permutations((logits, changed)))
        self._optimiser.step((weights * (_likelihood_ratio(logits) + sum(consistency) / 2)).mean())
        self._optimiser.pull(_PULL)
        if first:
            mix = logits.detach().softmax(1).mean(0)
            self._tendency.lerp_(torch.where(mix.isfinite(), mix, self._tendency), _TENDENCY_RATE)
        return _with_prior(logits.detach())

    def _logits(self, images: Tensor, frozen: Frozen) -> Tensor:
        return _with_prior(super()._logits(images, frozen))

    def _weigh(self, logits: Tensor) -> Tensor:
        """An image that is less diverse than the batch's mean gets 0."""
        diversity = _stretch(-F.cosine_similarity(logits.softmax(1), self._tendency[None]))
        return (diversity * _stretch(-entropy(logits)) / _TEMPERATURE).exp() * (diversity >= diversity.mean())


def _stretch(values: Tensor) -> Tensor:
    """To the range from 0 to 1."""
    above = values - values.min()
    return above / above.max().clamp(min=1e-12)


def _only(kept: Tensor) -> Tensor:
    """Indices of a batch in which those that are kept take turns to stand in for the rest, to set its statistics."""
    stand_ins = kept.float().argsort(descending=True, stable=True)[(~kept).cumsum(0) % kept.sum().clamp(min=1)]
    return torch.where(kept, torch.arange(len(kept), device=kept.device), stand_ins)


def _likelihood_ratio(logits: Tensor) -> Tensor:
    p = logits.softmax(1).clamp(max=_SUREST)
    return -(p * (p / (1 - p) + 1e-5).log()).sum(1)


def _with_prior(logits: Tensor) -> Tensor:
    """Scaled by the batch's smoothed class mix, over an even one. The authors' code scales logits too."""
    mix = logits.softmax(1).mean(0)
    prior = mix + 1 / (min(logits.shape) * mix.max())
    return logits * prior / prior.mean()
