"""How far the examples are grounds for a label, for a sensor without a model.

If all the examples in snow show a shut gate, then every picture in snow gets that class by a wide margin, and no
left-out example reveals the mistake. So each picture is also judged without the look of its class's nearest example
(see `looks`). Its *reliance* is the share of its margin that then goes. A label that relies on a look is doubted in two
cases.

- There is a *shortage* of other classes' examples, any of which might have shown the same look. More of them are needed
  where they are shared among many classes, and where the site's pictures mostly rely on their nearest examples, as the
  head has then found little that a class has in common. A picture that is nearly the same as an example is spared.
- The picture is beyond the look's reach, by its distance from that example or by the share of its margin that it lacks.

A site's *hardness* is the mean doubt that the head's margins leave about its pictures. It is not calibrated, so a lucky
few examples cannot hide it. At a hard site the head goes by what its examples happen to share, such as a pose, and even
a wide margin proves little. So confidence has a *ceiling*, which falls with the hardness and with the picture's
distance from its class's nearest example. It lifts once there are enough examples to calibrate the widest margins too.
"""

import math
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from edgeunidg.teaching import ridge
from edgeunidg.teaching.head import Support
from edgeunidg.teaching.looks import MOST_EXAMPLES, find_looks, newest_of_each
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats, Labels

_LOOK, _NEARLY_SAME, _LEAST_REACH = 0.7, 0.3, 0.02  # in cosine distance
_REACH = 4.0  # times a look's usual gap
_ENOUGH = 0.5  # of its margin: a picture beyond reach that keeps so much without its look is not doubted for it
_NEAREST = 0.25  # the share of a class's examples without which the site's pictures are judged
_RELIANCE, _NEEDED = (0.65, 0.8), (9, 18)  # the mean over those pictures, and the rivals that it takes
_TELLING = 10  # pictures of the site, from which that mean is taken
_PLENTY = 60  # rivals, with which there is no shortage
_STEEPNESS, _LOWEST_CEILING = 4.0, 0.85
_LIFTING = 80, 160  # people's examples, between which the ceiling goes
_LEAST_MARGIN = 1e-3


class Grounds:
    def __init__(
        self,
        rows: Floats,
        labels: Labels,
        noise: Floats,
        easy: NDArray[np.bool_],
        site: Floats,
        guesses: Labels,
        hardness: float,
    ) -> None:
        """The examples, the newest last, and other pictures of the `site` with their `guesses`. All are at unit length.

        An example that a teacher chose for being `easy` is no rival, as it says nothing of its class's other looks.
        """
        classes, used = int(labels.max()) + 1, newest_of_each(labels, MOST_EXAMPLES)
        self._rows, self._labels = rows[used], labels[used]
        self._slope = hardness * float(np.interp(np.count_nonzero(~easy), _LIFTING, (_STEEPNESS, 0)))
        likeness, of_site = self._rows @ self._rows.T, site @ self._rows.T
        targets = np.eye(classes, dtype=np.float32)[self._labels]
        self._fit = ridge.KernelFit(likeness.astype(float) + 1, targets, noise[used])
        self._margins = margins_of((likeness + 1) @ self._fit.dual, self._labels).clip(min=_LEAST_MARGIN)
        self._without_look: dict[int, Floats] = {}
        looks = find_looks(likeness, self._labels, _LOOK)
        reach = np.where(looks.one_sided, _REACH * looks.usual_gaps(likeness, of_site), np.inf).clip(min=_LEAST_REACH)
        self._looks = looks.members
        # A look that is all of its class, as in a still scene, may be the class itself.
        is_class = self._looks.sum(1) == np.bincount(self._labels)[self._labels]
        self._reach = np.maximum(reach, _NEARLY_SAME * is_class)
        self._rivals = np.count_nonzero(~easy) - np.bincount(labels[~easy], minlength=classes)
        self._shortage = np.zeros(classes)
        if self._rivals.min() < _PLENTY:
            rival_classes = len(set(labels)) - 1
            needed = np.interp(self._usual_reliance(of_site, guesses), _RELIANCE, _NEEDED) * rival_classes**0.4
            self._shortage = (needed / self._rivals.clip(min=1)) ** 5 * (1 - self._rivals / _PLENTY).clip(min=0)

    def __call__(self, pictures: Floats, labels: Labels) -> Support:
        """The pictures are at unit length."""
        shares, distances = np.zeros((2, len(labels)), np.float32)
        for row, (likeness, label) in enumerate(zip(dots(pictures, self._rows), labels, strict=True)):
            if label in self._labels and self._rivals[label]:
                nearest = int(self._nearest_first(likeness, label)[0])
                shares[row], distances[row] = self._share(likeness, label, nearest), 1 - likeness[nearest]
        return Support(shares, (1 - (self._slope * distances) ** 2).clip(min=_LOWEST_CEILING))

    def _share(self, likeness: Floats, label: int, nearest: int) -> float:
        distance, margin = 1 - likeness[nearest], _margin(likeness, self._fit.dual, label)
        shortage = self._shortage[label] * np.clip(distance / _NEARLY_SAME, 0, 1) ** 5
        beyond_reach = max(distance, 1 - margin / self._margins[nearest]) > self._reach[nearest]
        if not (shortage or beyond_reach):
            return 1.0
        if nearest not in self._without_look:
            self._without_look[nearest] = self._fit.without(np.flatnonzero(self._looks[nearest]))
        reliance = _reliance(margin, _margin(likeness, self._without_look[nearest], label))
        return min(1 / (1 + reliance * shortage), (1 - reliance) / _ENOUGH if beyond_reach else 1)

    def _usual_reliance(self, of_site: Floats, guesses: Labels) -> float:
        if len(of_site) < _TELLING:
            return 1.0
        reliances = []
        for likeness, label in zip(of_site, guesses, strict=True):
            nearest = self._nearest_first(likeness, label)
            without = self._fit.without(nearest[: math.ceil(_NEAREST * len(nearest))])
            reliances.append(_reliance(_margin(likeness, self._fit.dual, label), _margin(likeness, without, label)))
        return fmean(reliances)

    def _nearest_first(self, likeness: Floats, label: int) -> Labels:
        own = np.flatnonzero(self._labels == label)
        return own[np.argsort(-likeness[own], kind="stable")]


def _reliance(whole: float, rest: float) -> float:
    """From a picture's margin with all the examples, and without some."""
    return min(1, max(0, 1 - rest / max(whole, _LEAST_MARGIN)))


def _margin(likeness: Floats, dual: Floats, label: int) -> float:
    return float(margins_of(dots(likeness[None] + 1, dual.T), np.array([label]))[0])


def margins_of(scores: Floats, labels: Labels) -> Floats:
    """Of each picture's label over the best other class."""
    own = labels[:, None] == np.arange(scores.shape[-1])
    return (scores * own).sum(-1) - np.where(own, -np.inf, scores).max(-1)
