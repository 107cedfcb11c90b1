"""Fine-tuning a model on a few examples from the field. docs/teaching.md gives the recipe."""

import math
import random
from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn import functional as F

from edgeunidg import types
from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier
from edgeunidg.pictures.signature import near_copies
from edgeunidg.teaching.examples import FOLDS, spell
from edgeunidg.training import tuning
from edgeunidg.training.dataset import Example, by_domain_and_class, readable
from edgeunidg.training.importing import match_classes
from edgeunidg.training.layout import read_folder

_STEPS, _MOST_STEPS = 100, 400
_LR = 3e-4
_SOURCE_IMAGES = 1000
_PLENTY, _TESTED = 180, 50  # new examples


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
        self,
        model: Classifier,
        examples: Sequence[types.Example],
        data: Path | None,
        device: torch.device,
        seed: int,
        progress: tuning.Progress,
    ) -> None:
        """`data` has the source images, if they are still to be had."""
        named, classes = spell(examples, model.classes)
        if len(usable := tuning.usable(named)) < FOLDS:
            raise UserError(f"Only {len(usable)} of the examples can be read. Teach more.")
        self._labels, self._trial = {id: example.label for id, example in usable.items()}, dict[str, str]()
        self._classes, self._seed, self._device, self._progress = classes, seed, device, progress
        self._present = deepcopy(model).placed(device).eval()
        self._fits = FOLDS + 1
        self._result: Classifier | None = None
        self._field = tuning.load(list(usable.values()), classes, self._present)
        source = data and _sample(match_classes(read_folder(data), classes), seed)
        self._source = tuning.load(source, classes, self._present) if source else None

    def cross_validate(self, unseen: Collection[str]) -> Trial:
        """Each of these examples, which the present model has not trained on, is left out of one trial.

        Of plenty, it is enough to leave out a few, and the model of that one trial is the result.
        """
        (images, labels), ids = self._field, list(self._labels)
        rows, alike = [row for row, id in enumerate(ids) if id in unseen], near_copies(list(images.cpu().numpy()))
        random.Random(self._seed).shuffle(rows)
        rows.sort(key=lambda row: int(labels[row]))  # so that each class is spread over the folds
        folds = [rows[:: len(rows) // _TESTED]] if len(rows) >= _PLENTY else [rows[i::FOLDS] for i in range(FOLDS)]
        before = after = 0
        self._fits = 1 if len(folds) == 1 else FOLDS + 1
        for fold, held in enumerate(filter(None, folds)):
            kept = [row for row in range(len(labels)) if row not in held]
            models = self._present, self._fit((images[kept], labels[kept]), fold)
            self._result = models[1] if len(folds) == 1 else None
            for row, old, new in zip(held, *(tuning.guesses(model, images[held]) for model in models), strict=True):
                before, after = before + (old == self._labels[ids[row]]), after + (new == self._labels[ids[row]])
                if not alike[row, kept].any():
                    self._trial[ids[row]] = new
        return Trial(max(1, sum(map(len, folds))), before, after, len(self._classes))

    def finish(self) -> Classifier:
        """With new source statistics."""
        model = self._result or self._fit(self._field, FOLDS)
        model.statistics = tuning.new_statistics(model, self._field, self._source)
        model.provenance = self._present.provenance | {"examples": self._labels, "trial": self._trial}
        return model.cpu()

    def _fit(self, field: tuning.Labelled, fold: int) -> Classifier:
        model = self._widened(field)  # left in eval mode: BatchNorm statistics from so few images make it forget
        progress, reference = tuning.part(self._progress, fold, self._fits), None if self._source else self._present
        steps = min(_MOST_STEPS, max(_STEPS, len(field[1])))
        return tuning.tune(
            model, field, self._source, steps=steps, lr=_LR, seed=self._seed, progress=progress, reference=reference
        )

    @torch.no_grad()
    def _widened(self, field: tuning.Labelled) -> Classifier:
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
        return model


def _sample(examples: Sequence[Example], seed: int) -> list[Example]:
    """Evenly from each class and domain."""
    rng, cells = random.Random(seed), by_domain_and_class(examples).values()
    each = math.ceil(_SOURCE_IMAGES / len(cells))
    if not (sample := readable([x for cell in cells for x in rng.sample(cell, min(len(cell), each))])):
        raise UserError("None of the source images can be read. Check --data.")
    return sample
