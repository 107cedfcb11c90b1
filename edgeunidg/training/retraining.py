"""Fine-tuning a model on a few examples from the field. docs/teaching.md gives the recipe."""

import math
import random
from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg import types
from edgeunidg.adaptation.losses import unit_margin
from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier, SourceStatistics
from edgeunidg.models.statistics import measure
from edgeunidg.teaching.examples import spell
from edgeunidg.training.augment import jostle
from edgeunidg.training.dataset import Example, batches, by_domain_and_class, read_folder, readable
from edgeunidg.training.importing import match_classes

FOLDS = 3
_STEPS, _MOST_STEPS = 100, 400
_FIELD, _SOURCE = 24, 8  # images a step
_LR = 3e-4
_SOURCE_IMAGES = 1000
_MARGIN = 0.5
_MEASURED, _FIELD_SHARE = 640, 0.75  # images, for the new source statistics

Labelled = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Trial:
    """Of the examples tested, how many were right before retraining and after."""

    tested: int
    before: int
    after: int
    classes: int

    @property
    def passed(self) -> bool:
        return self.after >= self.before and not self._guessing

    @property
    def verdict(self) -> str:
        score = f"Of {self.tested} examples that it had not trained on, it got {self.after} right"
        doubt = " That is little better than guessing: check the labels, or teach more." * self._guessing
        return f"{score} with retraining, and {self.before} without.{doubt}"

    @property
    def _guessing(self) -> bool:
        return self.after / self.tested < 0.1 + 0.9 / self.classes


class Retraining:
    def __init__(
        self, model: Classifier, examples: Sequence[types.Example], data: Path | None, device: torch.device, seed: int
    ) -> None:
        """`data` has the source images, if they are still to be had."""
        named, classes = spell(examples, model.classes)
        ids = {Example(x.path, x.label, ""): x.id for x in named}
        if len(usable := readable(list(ids))) < FOLDS:
            raise UserError(f"Only {len(usable)} of the examples can be read. Teach more.")
        self._ids, self._seed, self._device = [ids[x] for x in usable], seed, device
        self._present = deepcopy(model).to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self._classes = classes
        self._field = self._load(usable)
        self._source = data and self._load(_sample(match_classes(read_folder(data), classes), seed))

    def cross_validate(self, unseen: Collection[str]) -> Trial:
        """Each of these examples, which the present model has not trained on, is left out of one trial."""
        images, labels = self._field
        rows = [row for row, id in enumerate(self._ids) if id in unseen]
        random.Random(self._seed).shuffle(rows)
        rows.sort(key=lambda row: int(labels[row]))  # so that each class is spread over the folds
        before = after = 0
        for held in filter(None, (rows[fold::FOLDS] for fold in range(FOLDS))):
            kept = [row for row in range(len(labels)) if row not in held]
            before += _correct(self._present, images[held], labels[held])
            after += _correct(self._fit((images[kept], labels[kept])), images[held], labels[held])
        return Trial(max(1, len(rows)), before, after, len(self._classes))

    def finish(self) -> Classifier:
        """Trained on all the examples, and with new source statistics."""
        model = self._fit(self._field)
        model.statistics = self._statistics(model)
        model.provenance = self._present.provenance | {"retrained_on": len(self._ids)}
        return model.cpu()

    def _load(self, examples: Sequence[Example]) -> Labelled:
        images, labels = zip(*batches(examples, self._classes, self._present.resize), strict=True)
        return torch.cat(images).to(self._device), torch.cat(labels).to(self._device)

    def _fit(self, field: Labelled) -> Classifier:
        generator = torch.Generator().manual_seed(self._seed % 2**63)
        model = self._widened(field)  # left in eval mode: BatchNorm statistics from so few images make it forget
        steps = min(_MOST_STEPS, max(_STEPS, len(field[1])))
        optimiser = torch.optim.Adam(model.parameters(), _LR)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for _ in range(steps):
            parts = [
                _draw(field, _FIELD, generator),
                *([_draw(self._source, _SOURCE, generator)] if self._source else []),
            ]
            images, labels = map(torch.cat, zip(*parts, strict=True))
            features = model.features(images := jostle(images, generator))
            loss = F.cross_entropy(model.head(features), labels)
            if not self._source:
                with torch.no_grad():
                    reference = self._present.features(images)
                loss = loss + _MARGIN * unit_margin(features, reference).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        return model

    @torch.no_grad()
    def _widened(self, field: Labelled) -> Classifier:
        """A copy with a row for each new class, which starts by pointing at that class's examples."""
        present, (images, labels) = self._present, field
        model, known = deepcopy(present), len(present.classes)
        if len(self._classes) > known:
            weight, bias = present.head.weight, present.head.bias
            centre = present.statistics.centre.to(self._device) if present.statistics else 0
            features = torch.cat([present.features(part) for part in images.split(32)]) - centre
            sums = features.new_zeros(len(self._classes), features.shape[1]).index_add(0, labels, features)
            rows = weight.mean(0) + F.normalize(sums[known:]) * (weight - weight.mean(0)).norm(dim=1).mean() / 2
            model.classes, model.head = self._classes, torch.nn.Linear(weight.shape[1], len(self._classes))
            model.head.weight.data = torch.cat([weight, rows])
            model.head.bias.data = torch.cat([bias, bias.mean().expand(len(rows))])
        return model.requires_grad_(True)

    def _statistics(self, model: Classifier) -> SourceStatistics:
        generator = torch.Generator().manual_seed(0)
        images, labels = _draw(self._field, round(_MEASURED * (_FIELD_SHARE if self._source else 1)), generator)
        images = jostle(images, generator)
        if self._source:
            more = _draw(self._source, _MEASURED - len(labels), generator)
            images, labels = torch.cat([images, more[0]]), torch.cat([labels, more[1]])
        return measure(model, zip(images.split(32), labels.cpu().split(32), strict=True))


def _sample(examples: Sequence[Example], seed: int) -> list[Example]:
    """Evenly from each class and domain."""
    rng, cells = random.Random(seed), by_domain_and_class(examples).values()
    each = math.ceil(_SOURCE_IMAGES / len(cells))
    if not (sample := readable([x for cell in cells for x in rng.sample(cell, min(len(cell), each))])):
        raise UserError("None of the source images can be read. Check --data.")
    return sample


def _draw(labelled: Labelled, count: int, generator: torch.Generator) -> Labelled:
    images, labels = labelled
    weights = labels.cpu().bincount()[labels.cpu()].float() ** -0.5  # halfway to even classes
    rows = torch.multinomial(weights, count, replacement=True, generator=generator)
    return images[rows], labels[rows]


@torch.no_grad()
def _correct(model: Classifier, images: Tensor, labels: Tensor) -> int:
    return int((torch.cat([model(part) for part in images.split(32)]).argmax(1) == labels).sum())
