"""Finding the kinds of augmentation that would erase what tells two classes apart.

Ridge regression is cross-validated on a few images of each class, described in four ways: by the backbone's features, a
thumbnail, its pattern alone, and a colour histogram. Changes of place and of light are tried apart. While even the best
description confuses two classes far more on augmented views than on plain images, the kind of change that is worst for
that pair is left out. A difference that none of the four can see is not protected.
"""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeunidg.data.split import folds
from edgeunidg.models.classifier import Classifier
from edgeunidg.pictures.augment import Augmentation
from edgeunidg.pictures.signature import VISIBLE, coarse, signature
from edgeunidg.teaching import ridge
from edgeunidg.training.features import encode
from edgeunidg.types import Floats, Labels, Pixels

log = logging.getLogger(__name__)

_PICTURES, _FEWEST, _MOST = 240, 8, 30  # in all, and of one class
_VIEWS, _MOST_VIEWS = 480, 6  # of each kind in all, and of one picture
_LEVELS = 6  # of each channel in the histogram
_NOISE = 0.3
_OF_PLACE = {"crop", "flip", "shift", "turn"}
_SLACK = 0.7  # pictures of a pair, times the logarithm of the number of classes: among many pairs, some are unlucky


def witnesses(labels: Sequence[int]) -> list[int]:
    """The rows that are enough to judge by: the first few of each class."""
    each = min(_MOST, max(_FEWEST, _PICTURES // len(set(labels))))
    seen: Counter[int] = Counter()
    rows = []
    for row, label in enumerate(labels):
        seen[label] += 1
        if seen[label] <= each:
            rows.append(row)
    return rows


def harmless(
    wanted: Augmentation, model: Classifier, pictures: Sequence[Pixels], labels: Sequence[int], classes: Sequence[str]
) -> Augmentation:
    """While its views confuse two classes that the plain pictures do not, the kind that is worst for them goes."""
    truth = np.array(labels)
    plain = _describe(model, pictures)
    repeats = min(_MOST_VIEWS, max(2, _VIEWS // len(pictures)))

    @cache
    def leads(changes: Augmentation) -> list[Floats]:
        rng = random.Random(0)
        views = _describe(model, [changes(picture, rng) for _ in range(repeats) for picture in pictures])
        return [_leads(own, changed, truth) for own, changed in zip(plain, views, strict=True)]

    # Any change makes a hard pair harder, so the more narrowly the plain pictures are told apart, the more is allowed.
    counts = np.bincount(truth)
    allowed = _risk([_leads(x, x, truth) for x in plain], truth) ** 0.5
    allowed += _SLACK * np.log(len(counts)) / np.add.outer(counts, counts).clip(min=1)
    # No description sees through changes of place and of light at once, as a network will, so they are tried apart.
    for tried in (wanted.without(*_OF_PLACE), wanted.without(*wanted.kinds().keys() - _OF_PLACE)):
        while kinds := tried.kinds():
            excess = np.min([_either_way(_by_class(x < 0, truth)) for x in leads(tried)], axis=0) - allowed
            pair = np.unravel_index(excess.argmax(), excess.shape)
            if excess[pair] <= 0:
                break
            worst = max(kinds, key=lambda kind: _risk(leads(kinds[kind]), truth)[pair])
            names = (classes[label] for label in pair)
            log.info("Augmentation leaves out %s: it makes %r and %r hard to tell apart.", worst, *names)
            tried, wanted = tried.without(worst), wanted.without(worst)
    return wanted


def _describe(model: Classifier, pictures: Sequence[Pixels]) -> list[Floats]:
    """An encoder may ignore place, handedness or colour, or be untrained, so plainer descriptions stand by it."""
    features = np.nan_to_num(encode(model, pictures).cpu().numpy())
    thumbnails = np.stack([coarse(signature(picture)).ravel() for picture in pictures])
    patterns = (thumbnails - thumbnails.mean(1, keepdims=True)) / (thumbnails.std(1, keepdims=True) + VISIBLE)
    bins = ((picture // (256 // _LEVELS + 1)) @ _LEVELS ** np.arange(3) for picture in pictures)
    histograms = np.log1p([np.bincount(x.ravel(), minlength=_LEVELS**3) for x in bins])
    return [x.astype(np.float32) for x in (features, thumbnails, patterns, histograms)]


def _leads(plain: Floats, views: Floats, labels: Labels) -> Floats:
    """How far each view's own class scores above each class, in a fit that saw neither its picture nor its views."""
    owners = np.arange(len(views)) % len(plain)
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    scores = np.zeros_like(targets[owners])
    for held in filter(None, folds(labels.tolist(), range(len(labels)), seed=0)):
        tested = np.isin(owners, held)
        rows = np.concatenate([np.delete(plain, held, 0), views[~tested]])
        wanted = np.concatenate([np.delete(targets, held, 0), targets[owners[~tested]]])
        scores[tested] = _scores(rows, wanted, views[tested])
    return (scores * targets[owners]).sum(1, keepdims=True) - scores


def _risk(leads: Sequence[Floats], labels: Labels) -> Floats:
    """The least chance of mistaking each two classes. It comes from the leads' spread, as a count is too coarse."""
    risks = []
    for own in leads:
        mean = _by_class(own, labels)
        deviation = np.sqrt(_by_class((own - mean[np.resize(labels, len(own))]) ** 2, labels)) + 1e-6
        risks.append(_either_way(1 / (1 + np.exp((1.7 * mean / deviation).clip(-80, 80)))))  # a normal tail, nearly
    return np.min(risks, axis=0)


def _by_class(values: NDArray[Any], labels: Labels) -> Floats:
    """The mean row for each class. The rows may go through the pictures several times."""
    members = np.eye(values.shape[1], dtype=np.float32)[np.resize(labels, len(values))]
    return members.T @ values / members.sum(0).clip(min=1)[:, None]


def _either_way(shares: Floats) -> Floats:
    return (shares + shares.T) / 2


def _scores(rows: Floats, targets: Floats, tested: Floats) -> Floats:
    """Each column is scaled by its spread within the classes, so that a small, steady sign outweighs a busy scene."""
    means = targets.T @ rows / targets.sum(0).clip(min=1)[:, None]
    spread = (rows - targets @ means).std(0)
    scale = 1 / ((spread + 0.1 * spread.mean() + 1e-3) * rows.shape[1] ** 0.5)
    centre = rows.mean(0, dtype=np.float64)  # in single precision, pictures that are all alike make it singular
    weights = ridge.fit((rows - centre) * scale, targets - targets.mean(0), np.full(len(rows), _NOISE, np.float32))
    return (tested - centre) * scale @ weights + targets.mean(0)
