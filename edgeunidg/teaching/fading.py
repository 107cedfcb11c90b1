"""What lost detail does to a label, for a sensor without a model.

In fog, in the shade, or through a smeared lens, a picture looks like the class with the plainest examples, and by a
wide margin: a faded car is an empty bay. The opposite is rare, as nothing makes an empty bay look like a car so easily.
"""

import numpy as np

from edgeunidg.pictures.signature import SIDE, VISIBLE, Signature, patterns
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats, Labels

_MOST_LEANING = 0.4  # in the logarithm of the factor by which a class's detail changes its margins


class Fading:
    def __init__(self, examples: Signature, labels: Labels, classes: int) -> None:
        self._patterns, self._detail = patterns(examples), _detail(examples)
        counts = np.bincount(labels, minlength=classes)
        of_class = np.bincount(labels, self._detail, classes) / counts.clip(min=1)
        leaning = (of_class - of_class[counts > 0].mean()).clip(-_MOST_LEANING, _MOST_LEANING)
        self._weights = np.exp(leaning, dtype=np.float32)

    def __call__(self, pictures: Signature) -> Floats:
        """The logarithm of the factor by which each has less detail than the example with the nearest pattern.

        A faded picture's features cannot say which example to compare it with, but its light and dark outlast the fog.
        """
        return self._detail[dots(patterns(pictures), self._patterns).argmax(1)] - _detail(pictures)

    def weighed(self, scores: Floats) -> Floats:
        """The same labels, with narrower margins for a class that is plainer than the others, and wider for the rest.

        This covers the fading that is too slight to measure in one picture, such as a dark car's in the shade.
        """
        return scores * self._weights[scores.argmax(1), None]


def _detail(signatures: Signature) -> Floats:
    """The logarithm of how much each picture's grey level changes from one cell to the next."""
    grey = (signatures @ np.full(3, 1 / 3, np.float32)).reshape(-1, SIDE, SIDE)
    down, across = ((np.diff(grey, axis=axis) ** 2).mean((1, 2)) for axis in (1, 2))
    return np.log(VISIBLE + np.sqrt(down + across))
