"""How far a few examples are grounds for a label, for a sensor without a model.

A few examples show only a few of each class's looks. If one of them is the only picture at night, or from one bay, then
every such picture gets its class by a wide margin, and no left-out example reveals the mistake. So a label is in doubt
by the product of two things:

- its *reliance*, which is the share of its margin that goes when the most helpful example is left out, together with
  those that are nearly the same as it;
- the *shortage* of other classes' examples, any of which might have shown the same look. More of them are needed where
  they are shared among many classes, and where the margins of the site's pictures vary widely, as clear classes leave
  few pictures in between.

A picture that is nearly the same as an example of its class is spared.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edgeunidg.teaching import ridge
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats, Labels

_VARIATION, _NEEDED = (0.3, 0.5), (9, 22)  # the margins' deviation over their mean, and the examples that it takes
_TELLING = 10  # pictures of the site, from which the variation is measured
_PLENTY = 60  # examples, with which there is no shortage
_NEARLY_SAME = 0.3  # in cosine distance


class Grounds:
    def __init__(self, rows: Floats, labels: Labels, noise: Floats, easy: NDArray[np.bool_], margins: Floats) -> None:
        """The examples at unit length, the newest last, and the `margins` of the site's other pictures.

        An example that a teacher chose for being `easy` says nothing of its class's other looks.
        """
        used = newer_in_class(labels) < _PLENTY
        self._rows, self._labels, self._noise, self._tried = rows[used], labels[used], noise[used], labels[~easy]
        variation = margins.std() / max(1e-6, margins.mean()) if len(margins) >= _TELLING else np.inf
        rival_classes = len(set(labels)) - 1
        self._needed = float(np.interp(variation, _VARIATION, _NEEDED)) * rival_classes**0.5

    def __call__(self, pictures: Floats, labels: Labels) -> Floats:
        """From 0 to 1: the share of each label's log-odds that holds. The pictures are at unit length."""
        rivals = np.count_nonzero(self._tried != labels[:, None], axis=1)
        likeness = dots(pictures, self._rows)
        distance = 1 - likeness.max(1, initial=0, where=self._labels == labels[:, None])
        shortage = (self._needed / rivals.clip(min=1)) ** 3 * (1 - rivals / _PLENTY).clip(min=0)
        doubt = self._reliance(likeness, labels) * shortage * (distance / _NEARLY_SAME).clip(0, 1)
        return ((rivals > 0) / (1 + doubt)).astype(np.float32)

    def _reliance(self, likeness: Floats, labels: Labels) -> Floats:
        scores, without_each = self._fit(likeness + 1)
        least = margins_of(without_each, labels).min(0)
        return (1 - least / margins_of(scores, labels).clip(min=1e-3)).clip(0, 1)

    @cached_property
    def _fit(self) -> ridge.Jackknife:
        targets = self._labels[:, None] == np.arange(self._labels.max() + 1)
        likeness = self._rows @ self._rows.T
        return ridge.Jackknife(likeness + 1, targets.astype(np.float32), self._noise, _looks(likeness, self._labels))


def _looks(likeness: Floats, labels: Labels) -> Labels:
    """For each example, the first of its class that it is nearly the same as. Two such are no more proof than one."""
    looks = np.arange(len(labels))
    for first in range(len(labels)):
        if looks[first] == first:
            alike = (1 - likeness[first] < _NEARLY_SAME) & (labels == labels[first])
            looks[alike & (looks > first)] = first
    return looks


def are_few(labels: Labels) -> bool:
    """Whether some class is short of rivals among these examples."""
    return len(labels) - int(np.bincount(labels).max(initial=0)) < _PLENTY


def margins_of(scores: Floats, labels: Labels) -> Floats:
    """Of each picture's label over the best other class. The scores end in [pictures, classes]."""
    own = labels[:, None] == np.arange(scores.shape[-1])
    return (scores * own).sum(-1) - np.where(own, -np.inf, scores).max(-1)


def newer_in_class(labels: Labels) -> Labels:
    """For each example, how many of its class come after it."""
    newer = np.zeros(len(labels), np.int64)
    for label in np.unique(labels):
        newer[labels == label] = np.arange(np.count_nonzero(labels == label))[::-1]
    return newer
