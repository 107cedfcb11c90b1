"""Saying how many frames were lost, without filling the log of a camera that runs for months."""

import logging
import time

log = logging.getLogger(__name__)

_PAUSES_S = (60.0, 600.0, 3600.0)


class Losses:
    """Each warning gives the counts since the last. They come ever further apart, down to one an hour."""

    def __init__(self, name: str) -> None:
        self._name, self._undecoded, self._damaged = name, 0, 0
        self._warnings, self._due = 0, 0.0

    def add(self, *, undecoded: int = 0, damaged: int = 0) -> None:
        self._undecoded += undecoded
        self._damaged += damaged

    def warn_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.warn()

    def warn(self) -> None:
        counts = [
            (self._undecoded, "could not be decoded, being damaged or cut short, and got no label"),
            (self._damaged, "had lost a part of the picture, and got the status `damaged`"),
        ]
        if found := [f"{count} frame(s) {what}" for count, what in counts if count]:
            log.warning("%s: %s.", self._name, "; ".join(found))
            self._due = time.monotonic() + _PAUSES_S[min(self._warnings, len(_PAUSES_S) - 1)]
            self._warnings, self._undecoded, self._damaged = self._warnings + 1, 0, 0
