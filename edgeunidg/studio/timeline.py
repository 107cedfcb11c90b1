"""A picture of each of a region's last changes of state, and how its light has changed.

They are numbered JPEG files in a folder of `timeline/`. A file's comment is JSON with `format_version`, the `state`,
`since` when, the `status`, and the picture's `origin`.
"""

import io
import logging
import time
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from PIL import Image
from pydantic import BaseModel

from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError, check_format, first_line
from edgeunidg.files import short_hash, write_whole
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.resize import jpeg
from edgeunidg.state.site import state_root
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.studio.conditions import Conditions
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Event, Origin, Place, Prediction, Scene

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_CHANGES = 30
_EVERY_S = 0.5
_LASTING_S = 2.0  # before a change is saved, so that a flickering region does not wear the disk
_SIDE = 640


class About(BaseModel):
    """The comment of a change's JPEG file."""

    format_version: int = FORMAT_VERSION
    state: str | None
    since: float | None
    status: str
    origin: Origin


@dataclass(frozen=True)
class Change:
    about: About
    jpeg: bytes = field(repr=False)

    @classmethod
    def of(cls, prediction: Prediction) -> "Change":
        seen = Picture.of(prediction, time.time())
        about = About(state=prediction.state, since=prediction.since, status=prediction.status, origin=seen.origin)
        return cls(about, jpeg(seen.image, _SIDE, 92, about.model_dump_json().encode()))

    @classmethod
    def read(cls, path: Path) -> "Change":
        with Image.open(io.BytesIO(content := path.read_bytes()), formats=["JPEG"]) as image:
            about = About.model_validate_json(image.info.get("comment", b""))
            check_format(path, about.format_version, FORMAT_VERSION)
            image.load()
        return cls(about, content)

    @cached_property
    def id(self) -> str:
        return self.picture().id

    def picture(self) -> Picture:
        return Picture(read_image("a change", self.jpeg), self.about.origin)


class _Region:
    def __init__(self, folder: Path | None) -> None:
        self.folder, self.conditions = folder, Conditions()
        self.changes = deque(self._saved(), maxlen=_CHANGES)
        self._due_at = 0.0
        self._unsaved_since: float | None = None

    def note(self, p: Prediction) -> Change | None:
        """Returns a change once it has lasted."""
        if (now := time.monotonic()) < self._due_at:
            return None
        self._due_at = now + _EVERY_S
        self.conditions.note(p)
        shows_state = p.label and (p.status == "ok" or p.state is None)  # and not what passes before a held one
        if shows_state and not (self.changes and self.changes[-1].about.state == p.state):
            self.changes.append(Change.of(p))
            self._unsaved_since = now
        elif self._unsaved_since is not None and now - self._unsaved_since >= _LASTING_S:
            self._unsaved_since = None
            return self.changes[-1]
        return None

    def _saved(self) -> Iterator[Change]:
        for path in _files(self.folder) if self.folder else ():
            try:
                yield Change.read(path)
            except (OSError, ValueError, UserError) as error:
                log.warning("%s is left out of the page's changes: %s", path, first_line(error))


class Timeline(Sink):
    """Where a site keeps a history, the pictures are saved beside it, in a thread of their own."""

    slow = False

    def __init__(self) -> None:
        self._regions: dict[Place, _Region] = {}
        self._saver, self._failing = ThreadPoolExecutor(1, "edgeunidg-timeline"), False

    def follow(self, site: SiteConfig, places: Collection[Place]) -> None:
        """These regions, and no others. Those that are new begin with what was saved of them."""
        cameras = site.all_cameras()
        if site.history_days:
            for root in filter(None, {state_root(camera) for camera in cameras.values()}):
                _expire(root / "timeline", site.history_days)

        def opened(place: Place) -> _Region:
            root = state_root(cameras[place[0]]) if site.history_days else None
            return _Region(root and root / "timeline" / short_hash(place))

        self._regions = {place: self._regions.get(place) or opened(place) for place in places}

    def write(self, item: Scene | Event) -> None:
        for p in item.predictions if isinstance(item, Scene) else ():
            region = self._regions.get((p.camera, p.region))
            if region and (change := region.note(p)) and region.folder:
                self._saver.submit(self._save, region.folder, change)

    def changes(self, place: Place) -> list[Change]:
        """The newest first."""
        return list(self._at(place).changes)[::-1]

    def conditions(self, place: Place) -> Conditions:
        return self._at(place).conditions

    def picture(self, id: str, places: Collection[Place]) -> Picture | None:
        return next((x.picture() for place in places for x in self.changes(place) if x.id == id), None)

    def _at(self, place: Place) -> _Region:
        return self._regions.get(place) or _Region(None)

    def _save(self, folder: Path, change: Change) -> None:
        try:
            files = _files(folder)
            write_whole(folder / f"{int(files[-1].stem) + 1 if files else 1}.jpg", change.jpeg)
            for old in files[: 1 - _CHANGES]:
                old.unlink()
            self._failing = False
        except (OSError, UserError) as error:
            if not self._failing:
                log.warning("The page's changes will not outlast a restart. %s", error)
            self._failing = True


def _expire(timeline: Path, days: float) -> None:
    """The pictures last no longer than the history, which also ends those of a deleted region."""
    oldest = time.time() - days * 86400
    for path in timeline.glob("*/*.jpg"):
        with suppress(OSError):
            if path.stat().st_mtime < oldest:
                path.unlink()


def _files(folder: Path) -> list[Path]:
    """The oldest first. They are numbered, since a clock can be set back."""
    with suppress(OSError):
        return sorted((path for path in folder.glob("*.jpg") if path.stem.isdecimal()), key=lambda path: int(path.stem))
    return []
