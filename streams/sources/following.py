"""Frames from a folder that a camera keeps writing to."""

import hashlib
import logging
import os
import re
import time
from collections.abc import Callable, Generator
from pathlib import Path

from edgeunidg.data.folders import Listing, in_natural_order
from edgeunidg.errors import UnreadableImage, UserError
from edgeunidg.pictures.decoding import read_image
from edgeunidg.streams.sources.ledger import Ledger, Stamp
from edgeunidg.streams.sources.source import TICK_S, Item, LiveSource, Prepare, Sample
from edgeunidg.streams.sources.watching import Watch
from edgeunidg.types import Event, Frame

log = logging.getLogger(__name__)

_LISTING_SHARE = 0.1  # of the time, at most
_WATCHED_S = 60.0  # between two listings, while the system tells of each picture
_THUMBNAIL = re.compile(r"(?i)(^|/)thumb(nail)?s?/|(^|/)thumb(nail)?[._ -][^/]*$|[._ -]thumb(nail)?\.\w+$")


class Following(LiveSource):
    """Each picture is a frame once, when its file is whole. A name that is written again has a new picture."""

    def __init__(
        self, name: str, place: Path, look: Callable[[], Listing], patience: float, state: Path | None
    ) -> None:
        """An image that has stood unreadable for `patience` seconds is skipped. `state` keeps what is labelled."""
        self.name, self.files, self._look, self._patience = name, [Path(name)], look, patience
        self._place = place
        self._ledger = Ledger(state)
        self._watch: Watch | None = None
        self._told = False  # whether the watch has been seen to work
        self._listed, self._listing_took = -_WATCHED_S, 0.0
        self._unfinished: dict[Path, tuple[Stamp, float]] = {}  # and since when it has been as it is
        self._unreadable: set[Stamp] = set()
        self._given: dict[int, Stamp] = {}
        self._said: set[str] = set()
        self._index, self._lost = -1, False

    def items(self, resize: Prepare) -> Generator[Item, None, None]:
        while True:
            paths, gone = {*self._unfinished, *self._written()}, set[Stamp]()
            stamps = self._new(paths)
            if self._listing_is_due():
                present = yield from self._list()
                missed = {path: x for path, x in present.items() if path not in paths and self._is_new(path, x)}
                self._told &= not missed
                stamps |= missed
                if present:  # a share that is not mounted may look empty
                    gone = self._ledger.others(present.values())
                    self._unreadable &= set(present.values())
            self._unfinished = {path: since for path, since in self._unfinished.items() if path in stamps}
            time.sleep(TICK_S)
            yield None
            for path in sorted(in_natural_order(stamps), key=lambda x: (stamps[x].written_ns, x.is_symlink())):
                yield self._load(path, stamps[path], resize)
            self._ledger.forget(gone)  # only now, as they may have been renamed

    def labelled(self, frame: Frame) -> None:
        self._ledger.save(self._given.pop(frame.index))

    def close(self) -> None:
        if self._watch:
            self._watch.close()
        self._watch, self._told = None, False

    def _written(self) -> list[Path]:
        if self._watch is None and not self._lost and os.path.isdir(self._place):  # noqa: PTH112 (long globs)
            self._watch = Watch(self._place)
        if self._watch is None:
            return []
        written = self._watch.written()
        self._told = (self._told or bool(written)) and not self._watch.ended
        return written

    def _listing_is_due(self) -> bool:
        pause = max(self._listing_took / _LISTING_SHARE, _WATCHED_S if self._told else TICK_S)
        return time.monotonic() - self._listed > pause

    def _list(self) -> Generator[Item, None, dict[Path, Stamp]]:
        started, lost = time.monotonic(), None
        try:
            present = {path: stamp for path in self._look().images if (stamp := Stamp.of(path))}
        except UserError as error:
            present, lost = {}, str(error).rstrip(".")
            self.close()
        self._listed = time.monotonic()
        self._listing_took = 0.0 if lost else self._listed - started
        if lost and not self._lost:
            yield Event("outage", lost, self._index, time.time(), self.name)
        elif self._lost and not lost:
            yield Event("reconnected", "the folder is back", self._index, time.time(), self.name)
        self._lost = bool(lost)
        return present

    def _new(self, paths: set[Path]) -> dict[Path, Stamp]:
        return {path: stamp for path in paths if (stamp := Stamp.of(path)) and self._is_new(path, stamp)}

    def _is_new(self, path: Path, stamp: Stamp) -> bool:
        if stamp in self._ledger or stamp in self._unreadable:
            return False
        if "thumb" not in self.name.lower() and _THUMBNAIL.search(path.as_posix()):
            self._say_once("Thumbnails, such as %s, are passed over.", path)
            return False
        return True

    def _load(self, path: Path, earlier: Stamp, resize: Prepare) -> Sample | None:
        """A file that grows does not decode until it is whole. One that is filled in at its full size may."""
        if (stamp := Stamp.of(path)) is None or stamp in self._ledger:
            return None
        if self._unfinished.get(path, (None,))[0] != stamp:
            self._unfinished[path] = stamp, time.monotonic()
        if stamp != earlier and stamp.size == earlier.size:
            return None
        try:
            image = read_image(path, scale=self.scale)
        except UnreadableImage as error:
            if time.monotonic() - self._unfinished[path][1] > self._patience:
                log.warning("%s Skipped.", error)
                self.skipped += 1
                self._unreadable.add(stamp)
            return None
        if Stamp.of(path) != stamp:
            return None
        if not self._ledger.add(stamp, hashlib.sha256(image.data).hexdigest()[:32]):
            self._say_once("Pictures that were only renamed or copied, such as %s, are not labelled again.", path)
            return None
        self._index += 1
        self._given[self._index] = stamp
        return Sample(Frame(image, self._index, stamp.written_ns / 1e9, str(path)), resize(image), time.perf_counter())

    def _say_once(self, message: str, example: Path) -> None:
        if message not in self._said:
            self._said.add(message)
            log.info(message, example)
