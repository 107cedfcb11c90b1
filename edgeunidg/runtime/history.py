"""What is remembered of one region from frame to frame."""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.adaptation.change import THUMBNAIL, has_changed
from edgeunidg.adaptation.smoothing import Smoother, softmax
from edgeunidg.backends.base import Floats
from edgeunidg.images import thumbnail
from edgeunidg.types import Pixels


class Probabilities:
    """From one region's consecutive logits."""

    def __init__(self, classes: int, *, smooth: bool) -> None:
        self._smoother = Smoother[Floats](np, classes, _filled) if smooth else None

    def __call__(self, logits: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # logits that are not finite get a status of their own
            return self._smoother(logits) if self._smoother else softmax(np, logits)


def _filled(name: str, shape: tuple[int, ...], value: float) -> Floats:
    return np.full(shape, value, np.float32)


class History:
    def __init__(self, classes: int, *, smooth: bool) -> None:
        self.adapted, self.frozen = (Probabilities(classes, smooth=smooth) for _ in range(2))
        self._offered: NDArray[np.int16] | None = None

    def offer(self, image: Pixels) -> bool:
        """Whether it has changed since it was last offered for learning.

        An adapter sees several regions as one stream, in which a still scene would seem to change with every image.
        """
        small = thumbnail(image, THUMBNAIL)
        if self._offered is not None and not has_changed(self._offered, small):
            return False
        self._offered = small
        return True
