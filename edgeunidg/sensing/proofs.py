"""Which of a meter's higher wheels are known to be read rightly.

Such a wheel shows one digit for days, so a model that misreads it does so in every frame, often with full confidence.
Agreeing frames therefore prove nothing, and each wheel needs one proof of another kind:

- a person typed its digit, or it was seen to carry;
- the digits that the meter has learnt bear it out; or
- its label is `ok`, and the digits that the meter has learnt do not oppose it.
"""

from collections.abc import Sequence

import numpy as np

from edgeunidg.sensing.odometer import Chances, Flags
from edgeunidg.types import Prediction

_BORNE_OUT = 2.5  # times the looks of any other digit
_BY_CHANCE = 1.3  # by how much another digit's looks may lead, and not count against the model


class Proofs:
    def __init__(self, wheels: int) -> None:
        self._size, self._places = 10**wheels, 10 ** np.arange(wheels)[::-1]
        self._proven: list[int | None] = [None] * wheels  # the reading at which each wheel was last known

    def grant(self, count: int) -> None:
        """A reading that was typed, or that was `ok` before a restart."""
        self._proven = [count] * len(self._places)

    def __call__(
        self, count: int, digits: Flags, witnessed: Flags, looks: Chances, wheels: Sequence[Prediction], still: Flags
    ) -> bool:
        """Whether a reading is proven. `digits` is [wheels, 10], and has what each may show at that reading."""
        own, rival = (looks * digits).max(1), (looks * ~digits).max(1)
        borne_out, unopposed = own >= _BORNE_OUT * rival, rival <= _BY_CHANCE * own.clip(min=1)
        # Since its proof, the meter may have learnt to read a standing picture as another digit.
        contradicted = still & ~witnessed & (rival >= _BORNE_OUT * own.clip(min=1))
        higher = range(len(wheels) - 1)
        for wheel in higher:
            is_known = self._still_holds(wheel, count) or witnessed[wheel] or borne_out[wheel]
            if is_known or (unopposed[wheel] and _is_sure(wheels[wheel], digits[wheel])):
                self._proven[wheel] = count
        return all(self._proven[wheel] == count and not contradicted[wheel] for wheel in higher)

    def _still_holds(self, wheel: int, count: int) -> bool:
        """A proof lasts while the wheel keeps its digit, or is moved only by carries."""
        proven, place = self._proven[wheel], self._places[wheel]
        if proven is None:
            return False
        return bool(count // place % 10 == proven // place % 10 or (count - proven) % self._size < place)


def _is_sure(seen: Prediction, digits: Flags) -> bool:
    digit = digit_of(seen.label)
    return seen.status == "ok" and digit is not None and bool(digits[digit])


def digit_of(label: str) -> int | None:
    """A display's minus sign, or a place that it leaves dark, stands for a zero. Other classes say nothing."""
    if label in ("-", "blank"):
        return 0
    return int(label) if len(label) == 1 and label in "0123456789" else None
