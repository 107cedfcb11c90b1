"""What each region has shown lately: its changes of label, and of light."""

import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.resize import jpeg
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.studio.conditions import Conditions
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Event, Origin, Place, Prediction, Scene

_CHANGES = 30
_EVERY_S = 0.5
_SIDE = 640


@dataclass(frozen=True)
class Change:
    id: str
    label: str
    status: str
    origin: Origin
    jpeg: bytes = field(repr=False)


class _Region:
    def __init__(self) -> None:
        self.changes, self.conditions, self.due_at = deque[Change](maxlen=_CHANGES), Conditions(), 0.0

    def note(self, p: Prediction) -> None:
        if (now := time.monotonic()) < self.due_at:
            return
        self.due_at = now + _EVERY_S
        self.conditions.note(p)
        if p.label and (not self.changes or (self.changes[0].label, self.changes[0].status) != (p.label, p.status)):
            seen = Picture.of(p, time.time())
            content = jpeg(seen.image, _SIDE, 92)
            id = Picture(read_image("a change", content), seen.origin).id
            self.changes.appendleft(Change(id, p.label, p.status, seen.origin, content))


class Timeline(Sink):
    """In memory only."""

    slow = False

    def __init__(self) -> None:
        self._regions: dict[Place, _Region] = {}

    def write(self, item: Scene | Event) -> None:
        for p in item.predictions if isinstance(item, Scene) else ():
            self._at((p.camera, p.region)).note(p)

    def keep_only(self, places: Collection[Place]) -> None:
        self._regions = {place: region for place, region in self._regions.items() if place in places}

    def changes(self, place: Place) -> list[Change]:
        """The newest first."""
        return list(self._at(place).changes)

    def conditions(self, place: Place) -> Conditions:
        return self._at(place).conditions

    def picture(self, id: str, places: Collection[Place]) -> Picture | None:
        for change in (change for place in places for change in self.changes(place) if change.id == id):
            return Picture(read_image(id, change.jpeg), change.origin)
        return None

    def _at(self, place: Place) -> _Region:
        return self._regions.get(place) or self._regions.setdefault(place, _Region())
