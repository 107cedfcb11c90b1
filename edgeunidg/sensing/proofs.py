"""Which of a meter's higher wheels are known to be read rightly.

Such a wheel shows one digit for days, so a model that misreads it does so in every frame. Agreeing frames therefore
prove nothing, and each wheel needs one proof of another kind:

- a person typed its digit, or it was seen to carry;
- the digits that the meter has learnt bear it out; or
- its label is `ok`, or its reading was before a restart, and the learnt digits do not oppose that.

The last two are judged afresh for as long as the picture stands, because the meter goes on learning its digits.
"""

from collections.abc import Sequence

import numpy as np

from edgeunidg.sensing.odometer import Chances, Flags
from edgeunidg.types import Prediction

_BORNE_OUT = 3.0  # times the looks of any other digit. A model that is unsure of this meter needs more
_BY_CHANCE = 1.3  # by how much another digit's looks may lead, and not count against the model


class Proofs:
    def __init__(self, wheels: int) -> None:
        self._size, self._places = 10**wheels, 10 ** np.arange(wheels)[::-1]
        self._proven: list[int | None] = [None] * wheels  # the reading at which each wheel was last known
        self._granted: int | None = None

    def grant(self, count: int) -> None:
        """A reading that was typed, or that was `ok` before a restart."""
        self._granted = count

    def __call__(
        self,
        count: int,
        digits: Flags,
        witnessed: Flags,
        looks: Chances,
        wheels: Sequence[Prediction],
        still: Flags,
        confidence: float,
    ) -> bool:
        """Whether a reading is proven. `digits` is [wheels, 10], and has what each may show at that reading.

        `confidence` is the model's mean one.
        """
        own, rival = (looks * digits).max(1), (looks * ~digits).max(1)
        borne_out, opposition = own >= _BORNE_OUT / confidence * rival, rival / own.clip(min=1)
        higher = range(len(wheels) - 1)
        for wheel in higher:
            if still[wheel]:
                self._proven[wheel] = None
            if (
                witnessed[wheel]
                or borne_out[wheel]
                or self._holds(self._proven[wheel], wheel, count)
                or (self._holds(self._granted, wheel, count) and opposition[wheel] < _BORNE_OUT)
                or (_is_sure(wheels[wheel], digits[wheel]) and opposition[wheel] <= _BY_CHANCE)
            ):
                self._proven[wheel] = count
        return all(self._proven[wheel] == count for wheel in higher)

    def _holds(self, earlier: int | None, wheel: int, count: int) -> bool:
        """Whether the wheel has kept its digit since an earlier reading, or has been moved only by a carry."""
        if earlier is None:
            return False
        place = self._places[wheel]
        return bool(count // place % 10 == earlier // place % 10 or (count - earlier) % self._size < place)


def _is_sure(seen: Prediction, digits: Flags) -> bool:
    digit = digit_of(seen.label)
    return seen.status == "ok" and digit is not None and bool(digits[digit])


def digit_of(label: str) -> int | None:
    """A display's minus sign, or a place that it leaves dark, stands for a zero. Other classes say nothing."""
    if label in ("-", "blank"):
        return 0
    return int(label) if len(label) == 1 and label in "0123456789" else None
