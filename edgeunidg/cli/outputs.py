"""Where `edgeunidg stream` sends its predictions and events."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgeunidg.cli import console
from edgeunidg.files import check_writable
from edgeunidg.streams.filters import Filter
from edgeunidg.streams.records import STDOUT, RecordWriter
from edgeunidg.streams.rotation import Rotation
from edgeunidg.streams.source import Source
from edgeunidg.types import Event, Prediction

if TYPE_CHECKING:
    from edgeunidg.runtime.stream import Stream


class Outputs(ExitStack):
    """Each is checked as it is added, before the model loads. Leaving the block closes them all."""

    def __init__(self, source: Source, inputs: Sequence[Path], rotation: Rotation) -> None:
        super().__init__()
        self._source, self._inputs = source, inputs
        self._rotation = rotation if source.live else None
        self._filtered: list[tuple[Any, Filter]] = []
        self._pictures: list[Any] = []
        self._publisher: Any = None
        self._server: Any = None
        self._monitor: Any = None

    def add_records(self, path: Path, chosen: Filter) -> None:
        if path != STDOUT:
            self._check(path)
        self._filtered.append((self._own(RecordWriter(path, self._rotation)), chosen))

    def add_video(self, path: Path, max_fps: float | None) -> None:
        from edgeunidg.streams.recording import AnnotatedVideo

        def fps() -> float | None:
            return self._source.fps and min(self._source.fps, max_fps or self._source.fps)

        self._check(path)
        self._pictures.append(self._own(AnnotatedVideo(path, fps, self._rotation)))

    def add_window(self) -> None:
        from edgeunidg.streams.overlay import Window

        self._pictures.append(self._own(Window()))

    def add_broker(self, address: str, topic: str | None, password: str | None, changes: Filter) -> None:
        from edgeunidg.streams.mqtt import Publisher

        self._publisher = self._own(Publisher(address, topic, password))
        self._filtered.append((self._publisher, changes))

    def add_server(self, address: str, token: str | None) -> None:
        from edgeunidg.streams.web import Server

        self._server = self._own(Server(address, token))

    def start(self, stream: "Stream", max_frame_age: float) -> None:
        if self._server:
            from edgeunidg.streams.monitor import Monitor

            self._monitor = Monitor(max_frame_age, stream.summary)
            self._server.show(self._monitor)
            console.say(f"Serving on {self._server.url}" + "?token=..." * bool(self._server.token))

    def write(self, item: Prediction | Event) -> None:
        for output, chosen in self._filtered:
            if chosen.passes(item):
                output.write(item)
        if self._monitor:
            self._monitor.write(item)
        if self._publisher and (isinstance(item, Prediction) or item.kind == "outage"):
            self._publisher.set_available(isinstance(item, Prediction))
        for output in self._pictures if isinstance(item, Prediction) else ():
            output.write(item)

    @property
    def dismissed(self) -> bool:
        return any(getattr(output, "dismissed", False) for output in self._pictures)

    def _check(self, path: Path) -> None:
        check_writable(path, protect=self._inputs, full_is_fine=self._source.live)

    def _own(self, output: Any) -> Any:
        return self.enter_context(closing(output))
