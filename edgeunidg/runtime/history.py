"""What is remembered of one region from frame to frame."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edgeunidg.adaptation.change import THUMBNAIL, has_changed
from edgeunidg.adaptation.smoothing import Smoother, softmax
from edgeunidg.backends.base import Floats
from edgeunidg.images import thumbnail
from edgeunidg.types import Pixels

_CELLS = 28  # along each side
_NOISE = 4  # grey levels, in any one cell
_MOST_REPEATS = 7


class Probabilities:
    """From one region's consecutive logits."""

    def __init__(self, classes: int, *, smooth: bool) -> None:
        self._smoother = Smoother[Floats](np, classes, _filled) if smooth else None

    def __call__(self, logits: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # logits that are not finite get a status of their own
            return self._smoother(logits) if self._smoother else softmax(np, logits)


def _filled(name: str, shape: tuple[int, ...], value: float) -> Floats:
    return np.full(shape, value, np.float32)


class _Picture:
    def __init__(self, image: Pixels) -> None:
        self.image = image.copy()  # a caller may use its array again
        self._sample = image[::8, ::8].astype(np.int16)

    @cached_property
    def _cells(self) -> NDArray[np.int16]:
        return thumbnail(self.image, _CELLS)

    def looks_like(self, other: "_Picture") -> bool:
        if abs(self._sample - other._sample).mean() > 2 * _NOISE:  # most moving pictures, at a tenth of the cost
            return False
        return abs(self._cells - other._cells).max() <= _NOISE and not has_changed(other._cells, self._cells)


class History:
    def __init__(self, classes: int, *, smooth: bool) -> None:
        self.adapted, self.frozen = (Probabilities(classes, smooth=smooth) for _ in range(2))
        self._offered: NDArray[np.int16] | None = None
        self._shown: _Picture | None = None
        self._repeats = 0

    def steady(self, image: Pixels) -> Pixels:
        """The picture before, if this one differs from it only by noise. That spares the encoders."""
        picture = _Picture(image)
        if self._shown and self._repeats < _MOST_REPEATS and picture.looks_like(self._shown):
            self._repeats += 1
            return self._shown.image
        self._shown, self._repeats = picture, 0
        return image

    def offer(self, image: Pixels) -> bool:
        """Whether it has changed since it was last offered for learning.

        An adapter sees several regions as one stream, in which a still scene would seem to change with every image.
        """
        small = thumbnail(image, THUMBNAIL)
        if self._offered is not None and not has_changed(self._offered, small):
            return False
        self._offered = small
        return True
