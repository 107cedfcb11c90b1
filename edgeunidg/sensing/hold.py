"""The state that an automation acts on: a region's last trusted label, and since when."""

from dataclasses import replace

from edgeunidg.types import Prediction

_PASSING = ("unsure", "unfamiliar", "damaged")  # a person walks by, or a packet is lost
_BLIND_S = 2.0  # the longest that a state outlasts any other status


class Hold:
    """One region's. Doubt is timed from its first frame, so one frame never ends a state, however slow the camera."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._state: str | None = None
        self._since: float | None = None
        self._doubted: float | None = None

    def __call__(self, prediction: Prediction) -> Prediction:
        """With its `state` and `since`."""
        now = prediction.frame.time
        if prediction.status == "ok":
            self._doubted = None
            self._become(prediction.label, now)
        else:
            if self._doubted is None or now < self._doubted:  # the clock may have been set back
                self._doubted = now
            patience = self._seconds if prediction.status in _PASSING else min(self._seconds, _BLIND_S)
            if now - self._doubted >= patience or self._since is None:
                self._become(None, now)
        return replace(prediction, state=self._state, since=self._since)

    def lose(self, now: float) -> bool:
        """The camera is gone. Returns whether that has ended a state."""
        known = self._state is not None
        self._become(None, now)
        return known

    def _become(self, state: str | None, now: float) -> None:
        if state != self._state or self._since is None:
            self._state, self._since = state, now
