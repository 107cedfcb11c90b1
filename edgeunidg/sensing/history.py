"""What is remembered of one region from frame to frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeunidg.adaptation.smoothing import Smoother, softmax
from edgeunidg.config import PredictorConfig
from edgeunidg.pictures.signature import Signature, coarse, has_changed, same_as
from edgeunidg.sensing.cuts import Cuts
from edgeunidg.sensing.familiarity import Familiarity
from edgeunidg.sensing.hold import LabelHold
from edgeunidg.sensing.second_look import SecondLook
from edgeunidg.sensing.statuses import StatusChanges
from edgeunidg.sensing.threshold import Threshold
from edgeunidg.types import Floats, Pixels

_MOST_REPEATS = 7


class Probabilities:
    """From one region's consecutive logits."""

    def __init__(self, *, smooth: bool) -> None:
        self._smooth, self._revision = smooth, -1

    def __call__(self, logits: Floats, cuts: Sequence[bool] = (), revision: int = 0) -> Floats:
        """A frame at a cut is not smoothed. Nor is the first of a `revision`, which may have been taught."""
        if not self._smooth:
            return softmax(np, logits)
        if revision != self._revision:
            self._revision, self._smoother = revision, Smoother[Floats](np, logits.shape[1], _filled)
        return self._smoother(logits, cuts=np.array(cuts) if any(cuts) else None)


class Look(NamedTuple):
    """What a picture's signature tells."""

    cut: bool
    """Whether it may show something other than the one before."""
    changed: bool
    """Whether it has visibly changed since the last one that had."""


def _filled(name: str, shape: tuple[int, ...], value: float) -> Floats:
    return np.full(shape, value, np.float32)


class History:
    def __init__(self, config: PredictorConfig, least: float = 0.0) -> None:
        """A label is `unsure` below the `least` confidence too."""
        self.adapted, self.frozen = Probabilities(smooth=config.smooth), Probabilities(smooth=config.smooth)
        self.hold = LabelHold(config.hold)
        self.threshold = Threshold(config.max_error, least)
        self.familiarity, self.changes = Familiarity(), StatusChanges(unsure=least > 0)
        self.second_look = SecondLook()
        self._changed: Floats | None = None
        self._cuts = Cuts()
        self._shown: tuple[Pixels, Signature] | None = None
        self._repeats = 0

    def steady(self, image: Pixels, signature: Signature) -> tuple[Pixels, Signature]:
        """The picture before, if this one differs from it only by noise. That spares the encoders."""
        if self._shown and self._repeats < _MOST_REPEATS:
            before = self._shown[1]
            if len(same_as(signature, before[None])) and not has_changed(coarse(before), coarse(signature)):
                self._repeats += 1
                return self._shown
        self._shown, self._repeats = (image.copy(), signature.copy()), 0  # a caller may use its array again
        return image, signature

    def look(self, signature: Signature) -> Look:
        cells = coarse(signature)
        changed = self._changed is None or bool(has_changed(self._changed, cells))
        if changed:
            self._changed = cells
        return Look(self._cuts(signature), changed)
