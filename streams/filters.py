"""Which predictions are worth passing on."""

from edgeunidg.errors import UserError
from edgeunidg.types import Event, Prediction


class Filter:
    """Events always pass. A change is judged against the last label that passed, and an outage forgets that."""

    def __init__(self, *, changes_only: bool, min_confidence: float) -> None:
        if not 0 <= min_confidence <= 1:
            raise UserError(f"The least confidence is {min_confidence}. Give a share from 0 to 1, such as 0.8.")
        self._changes_only, self._least = changes_only, min_confidence
        self._label: str | None = None

    def passes(self, item: Prediction | Event) -> bool:
        if isinstance(item, Event):
            self._label = None if item.kind == "outage" else self._label
            return True
        if item.confidence < self._least or (self._changes_only and item.label == self._label):
            return False
        self._label = item.label
        return True
