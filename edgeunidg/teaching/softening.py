"""How a head's scores correct a model's probabilities.

A model is mostly near 0 or 1, also where it is wrong, so a correction of modest size could never overturn it. Its
probabilities are therefore softened first, corrected, and then sharpened by as much. The temperature goes by the class
that the model has chosen, and grows with that class's examples: a class gives way once it has some to hold its ground.
Without a correction, the model's probabilities come out as they went in.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeunidg.types import Floats

_AN_EXAMPLE, _HOTTEST = 0.25, 6.0  # what each adds to its class's temperature, and the most that this can be
_FAINT = 0.2  # a smaller correction is left out: it would blur a sure label, which smoothing then outvotes
_KEPT = 0.01  # of a softened probability, whatever the correction


@dataclass(frozen=True, eq=False)
class Softening:
    counts: NDArray[np.int64]
    """Each class's examples."""

    def temperatures(self, probabilities: Floats) -> Floats:
        """A column, with one for each picture."""
        return (1 + _AN_EXAMPLE * self.counts[probabilities.argmax(1), None]).clip(max=_HOTTEST).astype(np.float32)

    def softened(self, probabilities: Floats) -> Floats:
        return _powers(probabilities, np.reciprocal(self.temperatures(probabilities)))

    def corrected(self, probabilities: Floats, scores: Floats) -> Floats:
        soft, temperatures = self.softened(probabilities), self.temperatures(probabilities)
        scores = scores * (abs(scores) > _FAINT / temperatures**2)
        return _powers(np.maximum(soft + scores, _KEPT * soft), temperatures)


def _powers(chances: Floats, exponents: Floats) -> Floats:
    powers = (chances / chances.max(1, keepdims=True)) ** exponents
    return powers / powers.sum(1, keepdims=True)
