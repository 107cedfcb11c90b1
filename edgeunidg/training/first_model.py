"""A first model from a few examples, with no settings to choose. docs/page.md gives the recipe."""

import random
from collections.abc import Sequence
from copy import deepcopy
from statistics import median

import numpy as np
import torch
from numpy.typing import NDArray

from edgeunidg import types
from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import DEFAULT_MODEL, from_backbone
from edgeunidg.pictures.decoding import decoded_bytes
from edgeunidg.pictures.signature import near_copies
from edgeunidg.teaching.examples import spell
from edgeunidg.training import tuning
from edgeunidg.training.dataset import Example

_SMALL, _LARGE = 64, 96  # pixels
_STEPS, _MOST_STEPS = 60, 100
_LR = 1e-3
_TESTED = 1 / 3


def train_first(
    examples: Sequence[types.Example], backbone: str | None, device: torch.device, seed: int, progress: tuning.Progress
) -> Classifier:
    """Its provenance has the labels that it was trained on, and what a trial model made of those it had not seen."""
    usable = tuning.usable(spell(examples, ())[0])
    ids, own = list(usable), list(usable.values())
    if len(classes := sorted({example.label for example in own})) < 2:
        raise UserError("Training needs pictures of at least two classes. Label some more.")
    torch.manual_seed(seed % 2**63)
    start, pretrained = _start(backbone, classes, _size(own))
    start = start.placed(device).train()
    images, labels = tuning.load(own, classes, start)
    held = hold_apart(near_copies(list(images.cpu().numpy())), labels.tolist(), seed)

    def fit(rows: Sequence[int], done: int) -> Classifier:
        share, steps = tuning.part(progress, done, 1 + bool(held)), min(_MOST_STEPS, max(_STEPS, len(rows)))
        field = images[rows], labels[rows]
        return tuning.tune(deepcopy(start), field, None, steps=steps, lr=_LR, seed=seed, progress=share)

    every = list(range(len(own)))
    guesses = tuning.guesses(fit([row for row in every if row not in held], 0), images[held]) if held else []
    model = fit(every, bool(held))
    model.statistics = tuning.new_statistics(model, (images, labels), None)
    model.provenance = {
        "backbone": backbone or DEFAULT_MODEL,
        "pretrained": pretrained,
        "examples": {id: example.label for id, example in usable.items()},
        "trial": {ids[row]: guess for row, guess in zip(held, guesses, strict=True)},
    }
    return model.cpu()


def hold_apart(alike: NDArray[np.bool_], labels: Sequence[int], seed: int) -> list[int]:
    """Up to a third of each class, with no near copy of its class left among the rest."""
    alike, rng, held = alike & np.equal.outer(labels, labels), random.Random(seed), list[int]()
    for label in sorted(set(labels)):
        left = {row for row, own in enumerate(labels) if own == label}
        room = len(left) * _TESTED
        for row in rng.sample(sorted(left), len(left)):
            chain, found = set[int](), {row} & left
            while found:
                chain |= found
                found = set(np.flatnonzero(alike[list(found)].any(0)).tolist()) - chain
            left -= chain
            if len(chain) <= room:
                held += chain
                room -= len(chain)
    return sorted(held)


def _start(backbone: str | None, classes: Sequence[str], size: int) -> tuple[Classifier, bool]:
    """A box with no internet cannot get the default's weights, and must still get a model."""
    try:
        return from_backbone(backbone or DEFAULT_MODEL, classes, size), True
    except UserError:
        if backbone:
            raise
        return from_backbone(DEFAULT_MODEL, classes, size, pretrained=False), False


def _size(examples: Sequence[Example]) -> int:
    return _LARGE if median(decoded_bytes(x.path) / 3 for x in examples) > (2 * _LARGE) ** 2 else _SMALL
