"""Each value as it now stands. Every output that tells one keeps it here, so that they cannot disagree."""

from dataclasses import replace

from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Place, Scene, Value


class LatestValues(Sink):
    slow = False

    def __init__(self) -> None:
        self.at: dict[Place, Value] = {}
        """By camera and name. A value is missing until its first frame."""

    def write(self, item: Scene | Event) -> None:
        self.update(item)

    def update(self, item: Scene | Event) -> tuple[Value, ...]:
        """Returns the values that the item is about."""
        values: tuple[Value, ...] = ()
        if isinstance(item, Scene):
            values = item.values
        elif item.kind == "state" and (last := self.at.get((item.camera, item.name))):
            values = (replace(last, state=None, since=item.time),)
        self.at.update({(value.camera, value.name): value for value in values})
        return values
