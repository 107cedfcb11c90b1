"""The state that an automation acts on: the last trusted label or value, and since when."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, TypeVar

from edgeunidg.teaching.classes import ClassChange, name_after
from edgeunidg.types import Prediction

_PASSING = ("unsure", "unfamiliar", "damaged")  # a person walks by, or a packet is lost
_BLIND_S = 2.0  # the longest that a state outlasts any other status

State = TypeVar("State")


class Hold(Generic[State]):
    """Doubt is timed from its first frame, so one frame never ends a state, however slow the camera."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._state: State | None = None
        self._since: float | None = None
        self._doubted: float | None = None

    def update(self, guess: State | None, status: str, now: float) -> tuple[State | None, float | None]:
        """Returns the state, and since when."""
        if status == "ok":
            self._doubted = None
            self._become(guess, now)
        else:
            if self._doubted is None or now < self._doubted:  # the clock may have been set back
                self._doubted = now
            patience = self._seconds if status in _PASSING else min(self._seconds, _BLIND_S)
            if now - self._doubted >= patience or self._since is None:
                self._become(None, now)
        return self._state, self._since

    def lose(self, now: float) -> bool:
        """The camera is gone. Returns whether that has ended a state."""
        known = self._state is not None
        self._become(None, now)
        return known

    def _become(self, state: State | None, now: float) -> None:
        if state != self._state or self._since is None:
            self._state, self._since = state, now


class LabelHold(Hold[str]):
    """One region's."""

    _changes_known = 0

    def follow(self, changes: Sequence[ClassChange]) -> None:
        """The state takes its class's new name, and ends if that is deleted."""
        fresh, self._changes_known = changes[self._changes_known :], len(changes)
        if fresh and self._state is not None:
            self._state = name_after(self._state, fresh)
            self._since = None if self._state is None else self._since

    def __call__(self, prediction: Prediction) -> Prediction:
        state, since = self.update(prediction.label, prediction.status, prediction.frame.time)
        return replace(prediction, state=state, since=since)
