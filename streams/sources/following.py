"""Frames from a folder that a camera keeps writing to."""

import logging
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path

from edgeunidg.data.folders import Listing
from edgeunidg.errors import UnreadableImage, UserError
from edgeunidg.pictures.decoding import read_image
from edgeunidg.streams.sources.source import TICK_S, Item, LiveSource, Prepare, Sample
from edgeunidg.types import Event, Frame

log = logging.getLogger(__name__)

_POLL_S = 0.4
_Stamp = tuple[int, int]
"""A file's time and size."""


class Following(LiveSource):
    """Each image is a frame, once it has stopped changing and decodes. One that is written again is a new frame."""

    def __init__(self, name: str, look: Callable[[], Listing], patience: float) -> None:
        """An image that has stood unreadable for `patience` seconds is skipped."""
        self.name, self.files, self._look, self._patience = name, [Path(name)], look, patience
        self._done: dict[Path, _Stamp] = {}
        self._seen: dict[Path, tuple[_Stamp, float]] = {}
        self._index, self._lost = -1, False

    def items(self, resize: Prepare) -> Generator[Item, None, None]:
        while True:
            started = time.monotonic()
            ready = yield from self._poll()
            due = started + max(_POLL_S, 5 * (time.monotonic() - started))  # a large folder is listed less often
            for path in ready:
                yield self._load(path, resize)
            while (left := due - time.monotonic()) > 0:
                time.sleep(min(left, TICK_S))
                yield None
            yield None

    def _poll(self) -> Generator[Item, None, list[Path]]:
        """Returns the new images that are as they were at the last look, the oldest first."""
        try:
            paths = self._look().images
        except UserError as error:  # a share that is not mounted
            if not self._lost:
                yield Event("outage", str(error).rstrip("."), self._index, time.time(), self.name)
            self._lost = True
            return []
        if self._lost:
            yield Event("reconnected", "the folder is back", self._index, time.time(), self.name)
        stamps = {path: stamp for path in paths if (stamp := _stamp(path))}
        self._lost, before = False, self._seen
        self._done = {path: stamp for path, stamp in self._done.items() if stamps.get(path) == stamp or not stamps}
        new = {path: stamp for path, stamp in stamps.items() if path not in self._done}
        steady = [path for path in new if path in before and before[path][0] == new[path]]
        self._seen = {path: (stamp, time.monotonic()) for path, stamp in new.items()} | {x: before[x] for x in steady}
        return sorted(steady, key=lambda path: new[path][0])

    def _load(self, path: Path, resize: Prepare) -> Sample | None:
        stamp, since = self._seen[path]
        try:
            image = read_image(path, scale=self.scale)
        except UnreadableImage as error:
            if time.monotonic() - since > self._patience or not path.exists():
                log.warning("%s Skipped.", error)
                self.skipped, self._done[path] = self.skipped + 1, stamp
            return None
        self._index, self._done[path] = self._index + 1, stamp
        return Sample(Frame(image, self._index, stamp[0] / 1e9, str(path)), resize(image), time.perf_counter())


def _stamp(path: Path) -> _Stamp | None:
    with suppress(OSError):  # the camera has deleted it
        return (found := path.stat()).st_mtime_ns, found.st_size
    return None
