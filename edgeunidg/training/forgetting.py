"""Keeping the classes that have no examples through a retraining, and testing that they were kept."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.models.classifier import Classifier
from edgeunidg.teaching import ridge
from edgeunidg.training.features import encode
from edgeunidg.training.field import Pictures
from edgeunidg.types import Pixels

_EXAMPLE_NOISE, _UNLABELLED_NOISE = 0.1, 2.0
_SURE = 0.7
_HELD_EVERY = 3
_LOSS, _LOSS_OF_ONE = 0.08, 1 / 3  # the shares of pictures that may be lost, beyond one: in all, and of one class


@torch.no_grad()
def probabilities(model: Classifier, mapping: Tensor, features: Tensor) -> Tensor:
    """Over the classes as they are now."""
    return (model.head(features).softmax(1) @ mapping).cpu()


def find_anchors(model: Classifier, mapping: Tensor, examples: Pictures, unlabelled: Sequence[Pixels]) -> Pictures:
    """The site's pictures that surely show a class with no examples.

    The model takes a new class for an old one, so its probabilities are first corrected by a fit to the examples.
    """
    if not unlabelled:
        return Pictures()
    features = encode(model, [*examples.images, *unlabelled])
    believed = probabilities(model, mapping, features).numpy()
    rows = F.normalize(features - features.mean(0)).cpu().numpy()
    taught = len(examples)
    errors = np.zeros_like(believed)
    errors[:taught] = np.eye(believed.shape[1])[list(examples.labels)] - believed[:taught]
    noise = np.repeat(np.array([_EXAMPLE_NOISE, _UNLABELLED_NOISE], np.float32), [taught, len(unlabelled)])
    corrected = np.minimum(believed, believed + rows @ ridge.fit(rows, errors, noise))[taught:]
    corrected[:, list(examples.labels)] = 0
    return Pictures(unlabelled, corrected.argmax(1).tolist()).only(np.flatnonzero(corrected.max(1) > _SURE).tolist())


def set_aside(pictures: Pictures, classes: Collection[int]) -> tuple[Pictures, Pictures]:
    """Those to train on, and a third of each of these classes to test on."""
    seen: Counter[int] = Counter()
    held = []
    for row, label in enumerate(pictures.labels):
        if label in classes and seen[label] % _HELD_EVERY == 0:
            held.append(row)
        seen[label] += 1
    return pictures.without(held), pictures.only(held)


def forgotten(start: Classifier, mapping: Tensor, model: Classifier, held: Pictures) -> list[int]:
    """The classes that `model` gets right less often than `start`, if that is by more than chance would explain."""
    if not held:
        return []
    labels = torch.tensor(held.labels)
    before = probabilities(start, mapping, encode(start, held.images)).argmax(1) == labels
    after = model.head(encode(model, held.images)).argmax(1).cpu() == labels
    lost = labels.bincount(before.double() - after.double())
    allowed = 0 if lost.sum() > 1 + _LOSS * len(labels) else 1 + _LOSS_OF_ONE * labels.bincount()
    return torch.nonzero(lost > allowed).flatten().tolist()
