"""What every output offers."""

from abc import ABC, abstractmethod
from typing import ClassVar

from edgeunidg.streams.sinks.layout import Layout
from edgeunidg.types import Event, Scene


class Sink(ABC):
    """Making one checks its settings, before any model loads, and touches no file."""

    name = ""
    """What messages and metrics call it."""
    slow: ClassVar[bool] = True
    """Whether `write` may block. If so it gets a queue and a thread. If not, each camera's thread calls it."""
    pictures: ClassVar[bool] = False
    """Whether it looks at them. They are kept out of other sinks' queues."""

    def open(self) -> None:  # noqa: B027
        """The first frame is about to come."""

    def arrange(self, camera: str | None, layout: Layout | None) -> None:  # noqa: B027
        """That camera's scenes have this layout from now on, or it has been deleted. This may come before `open`."""

    def wants(self, item: Scene | Event) -> bool:
        return True

    @abstractmethod
    def write(self, item: Scene | Event) -> None:
        """Raises OSError if the item could not be written. It may work again later."""

    def close(self) -> None:  # noqa: B027
        """It may be called without `open`, or twice."""
