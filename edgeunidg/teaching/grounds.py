"""How far a few examples are grounds for a label, for a sensor without a model.

A few examples show only a few of each class's looks. If two of them are the only pictures at night, or from one bay,
then every such picture gets their class by a wide margin, and no left-out example reveals the mistake. So a label is in
doubt by the product of two things:

- its *reliance*, which is the share of its margin that goes when the nearest quarter of its class's examples is left
  out, or more if the nearest has more twins than that. A burst of frames is no more proof than one, except for
  another of its twins;
- the *shortage* of other classes' examples, any of which might have shown the same look. More of them are needed where
  they are shared among many classes, and where reliance is high all over the site, as the head then goes by looks and
  has found little that a class has in common.

A picture that is nearly the same as an example of its class is spared.
"""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.teaching import ridge
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats, Labels

_NEAREST = 0.25  # the share of a class's examples that is left out
_RELIANCE, _NEEDED = (0.65, 0.8), (9, 17)  # the mean over the site's pictures, and the rivals that it takes
_TELLING = 10  # pictures of the site, from which that mean is taken
_PLENTY = 60  # examples, with which there is no shortage
_NEARLY_SAME = 0.3  # in cosine distance


class Grounds:
    def __init__(
        self, rows: Floats, labels: Labels, noise: Floats, easy: NDArray[np.bool_], site: Floats, guesses: Labels
    ) -> None:
        """The examples, the newest last, and other pictures of the `site` with their `guesses`. All are at unit length.

        An example that a teacher chose for being `easy` says nothing of its class's other looks.
        """
        used = newer_in_class(labels) < _PLENTY
        self._rows, self._labels, self._tried = rows[used], labels[used], labels[~easy]
        targets = (self._labels[:, None] == np.arange(labels.max() + 1)).astype(np.float32)
        likeness, same_class = self._rows @ self._rows.T, self._labels[:, None] == self._labels
        self._fit = ridge.Refit(likeness + 1, targets, noise[used])
        self._quarter = np.ceil(_NEAREST * same_class.sum(1)).astype(int)
        self._twins = (same_class & (1 - likeness < _NEARLY_SAME)).sum(1)
        usual = self._reliance(site @ self._rows.T, guesses).mean() if len(site) >= _TELLING else 1.0
        rival_classes = len(set(labels)) - 1
        self._needed = float(np.interp(usual, _RELIANCE, _NEEDED)) * rival_classes**0.4

    def __call__(self, pictures: Floats, labels: Labels) -> Floats:
        """From 0 to 1: the share of each label's log-odds that holds. The pictures are at unit length."""
        rivals = np.count_nonzero(self._tried != labels[:, None], axis=1)
        likeness = dots(pictures, self._rows)
        distance = 1 - likeness.max(1, initial=0, where=self._labels == labels[:, None])
        shortage = (self._needed / rivals.clip(min=1)) ** 5 * (1 - rivals / _PLENTY).clip(min=0)
        doubt = self._reliance(likeness, labels) ** 2 * shortage * (distance / _NEARLY_SAME).clip(0, 1)
        return ((rivals > 0) / (1 + doubt)).astype(np.float32)

    def _reliance(self, likeness: Floats, labels: Labels) -> Floats:
        nearest = np.argsort(np.where(self._labels == labels[:, None], -likeness, np.inf), kind="stable")
        first, reliance = nearest[:, 0], np.ones(len(labels), np.float32)
        is_twin = 1 - likeness[np.arange(len(labels)), first] < _NEARLY_SAME
        counts = np.maximum(self._quarter[first], np.where(is_twin, 0, self._twins[first]))
        for count in np.unique(counts):
            pictures = counts == count
            scores = self._fit(likeness[pictures] + 1, nearest[pictures, :count])
            whole, rest = (margins_of(x, labels[pictures]) for x in scores)
            reliance[pictures] = 1 - rest / whole.clip(min=1e-3)
        return reliance.clip(0, 1)


def are_few(labels: Labels) -> bool:
    """Whether some class is short of rivals among these examples."""
    return len(labels) - int(np.bincount(labels).max(initial=0)) < _PLENTY


def margins_of(scores: Floats, labels: Labels) -> Floats:
    """Of each picture's label over the best other class."""
    own = labels[:, None] == np.arange(scores.shape[-1])
    return (scores * own).sum(-1) - np.where(own, -np.inf, scores).max(-1)


def newer_in_class(labels: Labels) -> Labels:
    """For each example, how many of its class come after it."""
    newer = np.zeros(len(labels), np.int64)
    for label in np.unique(labels):
        newer[labels == label] = np.arange(np.count_nonzero(labels == label))[::-1]
    return newer
