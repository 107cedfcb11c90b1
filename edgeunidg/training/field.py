"""Fine-tuning on a site's examples, beside pictures that keep the other classes.

The classes are drawn evenly, augmentation only moves and lights the pictures, and a model keeps its BatchNorm
statistics. Part of each batch comes from the training images. Without those, UniDG's margin holds the features near the
old model's. A class with no examples is kept by the site's pictures that surely show it.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.models.classifier import Classifier, SourceStatistics
from edgeunidg.models.statistics import measure
from edgeunidg.pictures.augment import Augmentation
from edgeunidg.training.descent import Descent, in_training
from edgeunidg.training.erasure import harmless, witnesses
from edgeunidg.training.features import encode
from edgeunidg.training.heads import fit_head
from edgeunidg.training.loader import Draws, evened
from edgeunidg.training.objectives import FieldLoss
from edgeunidg.training.recipe import Pace, Recipe
from edgeunidg.types import Pixels

_STEPS, _MOST_STEPS = 90, 400
_LR = 3e-4
_TRANSFORMER_LR = 1e-5  # a BatchNorm model's rate would wreck what it was pretrained to see
_BATCH, _SITE_SHARE = 32, 0.75
_SAMPLED = 640  # pictures, for the source statistics and for a warm start
_CHANGES = Augmentation(shift=0.12, brightness=0.5, contrast=0.5)


@dataclass(frozen=True)
class Pictures:
    """At the model's size, each with a class index."""

    images: Sequence[Pixels] = ()
    labels: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Pictures") -> "Pictures":
        return Pictures([*self.images, *other.images], [*self.labels, *other.labels])

    def only(self, rows: Sequence[int]) -> "Pictures":
        return Pictures([self.images[row] for row in rows], [self.labels[row] for row in rows])

    def without(self, rows: Sequence[int]) -> "Pictures":
        return self.only(sorted(set(range(len(self))) - set(rows)))


class FieldTraining:
    """Makes models from one `start`, which may be a bare backbone. The pictures given here decide the augmentation."""

    def __init__(
        self, start: Classifier, mapping: Tensor, classes: Sequence[str], site: Pictures, source: Pictures, seed: int
    ) -> None:
        """`mapping` is 1 where a class of `start`, the row, becomes one of `classes`."""
        self._start, self._mapping, self._classes = start, mapping, tuple(classes)
        self._source, self._seed = source, seed
        # BatchNorm statistics from so few pictures would make a model forget, but a backbone breaks down without them.
        self._recipe = Recipe(batch_norm="frozen" if mapping.any() else "training", mixed_precision=False)
        known = site + source
        known = known.only(witnesses(known.labels))
        self._augmentation = harmless(_CHANGES, start, known.images, known.labels, classes)

    def fit(self, examples: Pictures, anchors: Pictures, progress: Callable[[float], None]) -> Classifier:
        start, site = self._start, examples + anchors
        model = deepcopy(start).requires_grad_(True)
        model.classes = self._classes
        model.head = self._inherited_head(examples) if self._mapping.any() else self._fresh_head(site)
        model.encoder.requires_grad_(not model.keeps_encoder)

        holds_features = bool(self._mapping.any()) and not self._source and not model.keeps_encoder
        labels = torch.tensor((site + self._source).labels, device=start.scale.device)
        objective = FieldLoss(labels, start if holds_features else None)
        pace = Pace(min(_MOST_STEPS, max(_STEPS, len(examples))), _LR, _BATCH, balance=True)
        delicate = not model.batch_norms() and model.provenance.get("trained_with", {}).get("pretrained", True)
        descent = Descent(model, objective, self._recipe, pace, encoder_lr=_TRANSFORMER_LR if delicate else None)
        descent.run(self._draws(site), lambda step, _: progress(step / pace.steps))
        return model

    def statistics(self, model: Classifier, site: Pictures) -> SourceStatistics:
        return measure(model, self._sampled(site))

    def _draws(self, site: Pictures) -> Draws:
        """The fewer classes the site's pictures show, the more of each batch comes from the source."""
        pictures = site + self._source
        site_rows = evened(range(len(site)), pictures.labels)
        domains = [(site_rows, _BATCH)]
        if self._source:
            count = max(2, round(_BATCH * _SITE_SHARE * len(set(site.labels)) / len(self._classes)))
            source_rows = evened(range(len(site), len(pictures)), pictures.labels)
            domains = [(site_rows, count), (source_rows, _BATCH - count)]
        return Draws(pictures.images, domains, self._start.resize, self._augmentation, self._seed)

    def _sampled(self, site: Pictures) -> list[tuple[Tensor, Tensor]]:
        labels = torch.tensor((site + self._source).labels)
        return [(images, labels[rows]) for images, rows in self._draws(site).sample(_SAMPLED)]

    def _fresh_head(self, site: Pictures) -> nn.Linear:
        """Fitted to some views of the pictures, and scaled to the others."""
        images, labels = map(torch.cat, zip(*self._sampled(site), strict=True))
        features = encode(in_training(deepcopy(self._start), self._recipe), list(images.numpy()))
        cut = len(labels) * 2 // 3
        training, validation = (features[:cut], labels[:cut]), (features[cut:], labels[cut:])
        return fit_head(training, validation, len(self._classes), balance=True)

    def _inherited_head(self, examples: Pictures) -> nn.Linear:
        """Merged classes share the mean of their rows. A new class starts by pointing at its examples."""
        start, mixes = self._start, F.normalize(self._mapping.T, p=1)
        weight, bias = start.head.weight.data, start.head.bias.data
        head = nn.Linear(weight.shape[1], len(self._classes), device=weight.device)
        head.weight.data, head.bias.data = mixes @ weight, mixes @ bias
        if (new := mixes.sum(1) == 0).any():
            centre = start.statistics.centre.to(weight.device) if start.statistics else 0
            members = F.one_hot(torch.tensor(examples.labels), len(self._classes)).to(weight)
            directions = F.normalize(members.T @ (encode(start, examples.images) - centre))
            length = (weight - weight.mean(0)).norm(dim=1).mean() / 2
            head.weight.data[new] = weight.mean(0) + length * directions[new]
            head.bias.data[new] = bias.mean()
        return head
