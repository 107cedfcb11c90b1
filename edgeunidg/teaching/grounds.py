"""How far a few examples are grounds for a label, for a sensor without a model.

A few examples show only a few of each class's looks. If the only picture at night, or from one bay, is of one class,
then every such picture gets that class by a wide margin, and no left-out example reveals the mistake. So a label is in
doubt while it is short of *rivals*, which are the other classes' examples: any of those might have shown the same look.
More of them are needed the more of the site's pictures the head itself expects to get wrong, as clear classes leave few
pictures in between. A picture that is nearly the same as an example of its class is spared.
"""

import numpy as np

from edgeunidg.teaching.odds import Odds
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats, Labels

_ERROR, _NEEDED = (0.01, 0.05), (4, 14)  # that the head expects at the site, and the rivals that it then takes
_RIVAL_CLASSES = 6  # only so many classes' worth of examples count, or one example of each would do among many
_PLENTY = 40  # rivals, from which the doubt is too small to matter
_NEARLY_SAME = 0.3  # in cosine distance


class Grounds:
    def __init__(self, rows: Floats, labels: Labels, rivals: Floats, site_odds: Odds) -> None:
        """The examples at unit length and the newest last, each class's rivals, and log-odds on pictures not fitted."""
        used = newer_in_class(labels) < _PLENTY
        self._rows, self._labels, self._rivals, self._site_odds = rows[used], labels[used], rivals, site_odds

    def __call__(self, pictures: Floats, labels: Labels, scale: float) -> Floats:
        """From 0 to 1: the share of each label's log-odds that holds, once they are calibrated by this `scale`."""
        rivals = self._rivals[labels]
        distance = 1 - dots(pictures, self._rows).max(1, initial=0, where=self._labels == labels[:, None])
        doubt = (self._needed(scale) / rivals.clip(min=1)) ** 5 * (distance / _NEARLY_SAME).clip(0, 1)
        return ((rivals > 0) / (1 + doubt)).astype(np.float32)

    def _needed(self, scale: float) -> float:
        errors = np.exp(-np.logaddexp(0, scale * self._site_odds))
        return float(np.interp(errors.sum() / max(1, len(errors)), _ERROR, _NEEDED))


def count_rivals(labels: Labels, classes: int) -> Floats:
    """For each class, among the examples with these labels."""
    others = len(labels) - np.bincount(labels, minlength=classes)
    return others.astype(np.float32) * min(1, _RIVAL_CLASSES / (classes - 1))


def are_few(rivals: Floats) -> bool:
    return bool(rivals.min() < _PLENTY)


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
