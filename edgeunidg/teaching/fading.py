"""How much detail a picture has lost, as it does in fog, at dusk, or through a smeared lens.

Such a picture looks like the class with the plainest examples, and by a wide margin: a faded car is an empty bay. So
its features cannot say which example to compare it with. Its pattern of light and dark can, as it outlasts the detail.
"""

import numpy as np

from edgeunidg.pictures.signature import SIDE, VISIBLE, Signature, patterns
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats


class Fading:
    def __init__(self, examples: Signature) -> None:
        self._examples, self._patterns = examples, patterns(examples)

    def __call__(self, pictures: Signature) -> Floats:
        """The logarithm of the factor by which each has less detail than the example with the nearest pattern."""
        nearest = dots(patterns(pictures), self._patterns).argmax(1)
        return np.log(_detail(self._examples[nearest]) / _detail(pictures))


def _detail(signatures: Signature) -> Floats:
    """How much each picture's grey level changes from one cell to the next."""
    grey = (signatures @ np.full(3, 1 / 3, np.float32)).reshape(-1, SIDE, SIDE)
    down, across = ((np.diff(grey, axis=axis) ** 2).mean((1, 2)) for axis in (1, 2))
    return VISIBLE + np.sqrt(down + across)
