"""Which of a meter's higher wheels are known to be read rightly.

Such a wheel shows one digit for days, so a model that misreads it does so in every frame, often with full confidence.
Agreeing frames therefore prove nothing, and each wheel needs one proof of another kind:

- a person typed its digit, or it was seen to carry;
- the digits that the meter has learnt bear it out; or
- its label is `ok`, and stays the same in closer views. What misleads a sure model mostly lies at a region's edge.
"""

from collections.abc import Callable, Sequence

import numpy as np

from edgeunidg.sensing.odometer import Chances, Flags
from edgeunidg.types import Pixels, Prediction

Examine = Callable[[Pixels], str]
"""The label of a picture from outside the stream."""

_BORNE_OUT = 2.5  # times the looks of any other digit
_BY_CHANCE = 1.3  # by how much another digit's looks may lead, and not count against the model
_VIEWS = (0.1, 0.1), (0.0, 0.15)  # the shares that are cut from the top and the bottom, and from each side


class Proofs:
    def __init__(self, wheels: int, examine: Sequence[Examine]) -> None:
        """There is an `examine` for each wheel, or none. Without them, a model's word is never enough."""
        self._size, self._places, self.examine = 10**wheels, 10 ** np.arange(wheels)[::-1], examine
        self._proven: list[int | None] = [None] * wheels  # the reading at which each wheel was last known
        self._refuted: list[str | None] = [None] * wheels  # the label that its present picture has failed to keep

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
            if not still[wheel]:
                self._refuted[wheel] = None  # a new picture is worth another look
            is_known = self._still_holds(wheel, count) or witnessed[wheel] or borne_out[wheel]
            if is_known or (unopposed[wheel] and self._is_sure(wheel, wheels[wheel], digits[wheel])):
                self._proven[wheel] = count
        return all(self._proven[wheel] == count and not contradicted[wheel] for wheel in higher)

    def _still_holds(self, wheel: int, count: int) -> bool:
        """A proof lasts while the wheel keeps its digit, or is moved only by carries."""
        proven, place = self._proven[wheel], self._places[wheel]
        if proven is None:
            return False
        return bool(count // place % 10 == proven // place % 10 or (count - proven) % self._size < place)

    def _is_sure(self, wheel: int, seen: Prediction, digits: Flags) -> bool:
        digit = digit_of(seen.label)
        if not self.examine or seen.status != "ok" or digit is None or not digits[digit]:
            return False
        if self._refuted[wheel] == seen.label:
            return False
        if all(self.examine[wheel](_closer(seen.frame.image, *view)) == seen.label for view in _VIEWS):
            return True
        self._refuted[wheel] = seen.label
        return False


def digit_of(label: str) -> int | None:
    """A display's minus sign, or a place that it leaves dark, stands for a zero. Other classes say nothing."""
    if label in ("-", "blank"):
        return 0
    return int(label) if len(label) == 1 and label in "0123456789" else None


def _closer(image: Pixels, down: float, across: float) -> Pixels:
    height, width = image.shape[:2]
    top, left = int(height * down), int(width * across)
    return np.ascontiguousarray(image[top : height - top, left : width - left])
