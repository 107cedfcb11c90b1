"""Frames from a camera, for as long as it takes."""

import logging
import time
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeunidg.errors import UnreadableImage, UserError
from edgeunidg.pictures.decoding import read_image
from edgeunidg.streams.sources.fingerprints import Fingerprint
from edgeunidg.streams.sources.link import Link, Plan
from edgeunidg.streams.sources.losses import Losses
from edgeunidg.streams.sources.source import TICK_S, Item, LiveSource, Prepare, Sample, plausible_rate
from edgeunidg.types import Event, Frame

log = logging.getLogger(__name__)

_MAX_PAUSE_S = 1.0
_REFUSED_PAUSES_S = (60.0, 600.0, 2100.0)
"""Cameras commonly lock an account for half an hour after five wrong passwords."""
_SEGMENT_S = 20.0  # how much longer HLS may be silent


class Camera(LiveSource):
    """Gives the newest frame whenever it is asked, so lag never builds up, and reconnects for ever."""

    fps = 30.0

    def __init__(self, plan: Plan, timeout: float, *, patient: bool = False) -> None:
        """Unless it is `patient`, a local device must be there at the start."""
        self.name = plan.name
        self._plan, self._timeout, self._open_seconds = plan, timeout, max(10.0, 2 * timeout)
        self._link: Link | None = None
        self._index, self._number, self._pause = -1, 0, 0.0
        self._outage: float | None = None  # since when
        self._causes: set[str] = set()
        self._refusals, self._slack = 0, 0.0
        self._losses = Losses(self.name)
        self._undecoded: str | None = None  # why, if any picture has failed since the last that did not
        if plan.local and not patient:
            self._check_present()

    def _check_present(self) -> None:
        """A local device that is absent at the start is more likely a mistake than an outage."""
        self._link = Link(self._plan, self._open_seconds)
        self._link.ask()
        answer = self._link.answer(self._open_seconds) or {}
        if "image" not in answer:
            self._disconnect(gently=False)
            if self._plan.backend == "FFMPEG":
                cause = answer.get("trouble", "it gives no picture")
                raise UserError(f"The camera module does not open: {cause}. Try it with `rpicam-hello`.")
            found = ", ".join(sorted(map(str, Path("/dev").glob("video*"))))
            cure = (
                f"This machine has {found}: check that yours is free and that you may use it"
                if found
                else "Plug one in"
            )
            raise UserError(f"No camera opens as {self.name!r}. {cure}, or give --source a video or a folder.")

    def items(self, resize: Prepare) -> Generator[Item, None, None]:
        while True:
            yield from self._connection(resize)
            self._disconnect(gently=self._plan.local or self._plan.backend == "GSTREAMER")
            until = time.monotonic() + self._pause
            self._pause = min(_MAX_PAUSE_S, 2 * self._pause + 0.1)
            while time.monotonic() < until:
                yield None
                time.sleep(TICK_S / 2)

    def _connection(self, resize: Prepare) -> Generator[Item, None, None]:
        """The watchdog is here: it ends when the grabber does, or has been silent for too long."""
        link = self._link = self._link or Link(self._plan, self._open_seconds, self.interval)
        link.ask()
        self._number, heard, self._undecoded = 0, time.monotonic(), None
        while True:
            answer = link.answer(TICK_S) or {}
            if "undecoded" in answer:
                self._lose(answer["undecoded"], "they are too damaged to decode")
            elif answer.get("encoded"):
                try:
                    answer["image"] = read_image("it", answer["image"].tobytes(), self.scale)
                except UnreadableImage as error:
                    self._lose(1, str(error).partition(": ")[2].rstrip("."))
                    answer = {}
                    link.ask()
            self._losses.warn_if_due()
            if "image" in answer:
                yield from self._deliver(answer, resize)
                del answer  # with its picture, before the next comes
                link.ask(may_repeat=self.may_repeat)
                heard, self._undecoded = time.monotonic(), None
            elif "trouble" in answer:
                yield from self._troubled(answer)
                if answer.get("ended") or answer.get("refused"):
                    return
                heard, self._undecoded = time.monotonic(), None
            elif "busy" in answer:
                heard = time.monotonic()
                yield None
            elif time.monotonic() - heard > (patience := self._patience()):
                if self._undecoded:
                    yield from self._down(f"no picture could be decoded for {patience:g} s: {self._undecoded}")
                else:
                    yield from self._down(f"there was no frame for {patience:g} s")
                return
            else:
                yield None

    def _patience(self) -> float:
        if self._number:
            return self._timeout + self._slack
        return self._open_seconds * len(self._plan.targets) + self._timeout

    def _lose(self, frames: int, reason: str) -> None:
        self._undecoded = reason
        self.skipped += frames
        self._losses.add(undecoded=frames)

    def _troubled(self, answer: dict[str, Any]) -> Generator[Item, None, None]:
        yield from self._down(answer["trouble"], answer.get("fingerprint"))
        if answer.get("refused"):
            self._pause = _REFUSED_PAUSES_S[min(self._refusals, len(_REFUSED_PAUSES_S) - 1)]
            self._refusals += 1
            log.info("%s is tried again in %g min, so as not to lock the account.", self.name, self._pause / 60)

    def _deliver(self, answer: dict[str, Any], resize: Prepare) -> Generator[Item, None, None]:
        image, now, arrived = answer["image"], time.time(), time.perf_counter()
        if self._number:
            self.dropped += answer["number"] - self._number - 1
            self._pause = 0.0
        elif len(self._plan.targets) > 1:  # more wrong passwords could lock the account
            self._plan = replace(self._plan, targets=(self._plan.targets[answer["choice"]],))
        self._number, self.fps = answer["number"], plausible_rate(answer["fps"])
        self._refusals, self._slack = 0, _SEGMENT_S * answer["segmented"]
        self.trouble, self.untrusted = "", None
        if self._outage:
            seconds, self._outage = time.monotonic() - self._outage, None
            yield self._event("reconnected", f"{image.shape[1]} x {image.shape[0]} after {seconds:.1f} s")
        self._index += 1
        frame = Frame(image, self._index, now - answer["age"], self.name)
        self._losses.add(damaged=answer["damaged"])
        keyframe = Fingerprint(*answer["keyframe"]) if answer.get("keyframe") else None
        repeated = "repeated" in answer
        pixels = image if repeated else resize(image)
        yield Sample(frame, pixels, arrived - answer["waited"], answer["damaged"], keyframe, repeated)

    def _down(self, cause: str, fingerprint: str | None = None) -> Generator[Item, None, None]:
        """One event for an outage, however many attempts it takes."""
        self.trouble, self.untrusted = cause, fingerprint
        if self._outage is None:
            self._outage = time.monotonic()
            self._causes.clear()
            yield self._event("outage", cause)
        elif cause not in self._causes:
            log.info("%s is still down: %s.", self.name, cause)
        self._causes.add(cause)

    def _event(self, kind: str, detail: str) -> Event:
        return Event(kind, detail, self._index, time.time(), self.name)

    def _disconnect(self, *, gently: bool) -> None:
        if self._link:
            self._link.close(gently=gently)
            self._link = None

    def close(self) -> None:
        self._losses.warn()
        self._disconnect(gently=not self._outage or self._plan.backend != "FFMPEG")
