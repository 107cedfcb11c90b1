"""Whether a picture may show something other than the one before it, so that its label must not be smoothed."""

from collections import deque
from statistics import median

from edgeunidg.pictures.signature import NOISE, Signature, coarse, patterns
from edgeunidg.types import Floats

_OTHER_PATTERN = 0.2  # one less the correlation of two pictures' light and dark
_SUDDEN = 4  # times the usual change
_LATELY = 9  # frames


class Cuts:
    """For one region's consecutive pictures.

    In a busy scene, or with minutes between frames, a cut changes the pattern. In a still one, a small object or a lamp
    leaves the pattern as it was, but changes some part of the picture far more than is usual.
    """

    def __init__(self) -> None:
        self._previous: tuple[Floats, Floats] | None = None
        self._changes = deque[float]([0.0], maxlen=_LATELY)

    def __call__(self, signature: Signature) -> bool:
        cells, pattern = coarse(signature), patterns(signature[None])
        previous, self._previous = self._previous, (cells, pattern)
        if previous is None:
            return False
        change, usual = float(abs(cells - previous[0]).max()), median(self._changes)
        self._changes.append(change)
        sudden = change > max(_SUDDEN * usual, NOISE)
        return sudden or float(((pattern - previous[1]) ** 2).sum()) / 2 > _OTHER_PATTERN
