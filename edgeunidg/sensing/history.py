"""What is remembered of one region from frame to frame."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.adaptation.change import THUMBNAIL, VISIBLE, has_changed
from edgeunidg.adaptation.smoothing import Smoother, softmax
from edgeunidg.pictures.resize import thumbnail
from edgeunidg.sensing.familiarity import Familiarity
from edgeunidg.sensing.statuses import StatusChanges
from edgeunidg.types import Floats, Pixels

_CELLS = 28  # along each side
_NOISE = 4  # grey levels, in any one cell
_MOST_REPEATS = 7
_CONFIDENT = 0.5
_SETTLING = 20  # frames
_CUT = 7  # times the usual change from one frame to the next


class Probabilities:
    """From one region's consecutive logits."""

    def __init__(self, *, smooth: bool) -> None:
        self._smooth, self._revision = smooth, -1

    def __call__(self, logits: Floats, cuts: Sequence[bool] = (), revision: int = 0) -> Floats:
        """A confident frame at a cut is not smoothed. Nor is the first of a `revision`, which may have been taught."""
        own = softmax(np, logits)
        if not self._smooth:
            return own
        if revision != self._revision:
            self._revision, self._smoother = revision, Smoother[Floats](np, logits.shape[1], _filled)
        return self._smoother(logits, cuts=np.array(cuts) & (own.max(1) > _CONFIDENT) if any(cuts) else None)


class Look(NamedTuple):
    """What a picture's thumbnail tells."""

    blank: bool
    cut: bool
    """Whether it differs from the one before far more than this region's pictures usually do."""
    changed: bool
    """Whether it has visibly changed since the last one that had."""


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
    def __init__(self, *, smooth: bool, least: float = 0.0) -> None:
        """A label is `unsure` below the `least` confidence."""
        self.adapted, self.frozen = Probabilities(smooth=smooth), Probabilities(smooth=smooth)
        self.least, self.familiarity, self.changes = least or _CONFIDENT, Familiarity(), StatusChanges(unsure=least > 0)
        self._changed: NDArray[np.int16] | None = None
        self._previous: NDArray[np.int16] | None = None
        self._motion, self._seen = 0.0, 0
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

    def look(self, image: Pixels) -> Look:
        small, cut = thumbnail(image, THUMBNAIL), False
        if self._previous is not None:
            motion, self._seen = float(abs(small - self._previous).mean()), self._seen + 1
            cut = self._seen > _SETTLING and motion > max(_CUT * self._motion, 2 * VISIBLE)
            self._motion += max(0.01, 1 / self._seen) * (motion - self._motion)
        if changed := self._changed is None or bool(has_changed(self._changed, small)):
            self._changed = small
        self._previous = small
        return Look(bool(small.std(0).max() <= VISIBLE), cut, changed)
