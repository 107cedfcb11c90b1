"""The bounded queue before a sink, and the accounting of what it loses."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from edgeunidg.errors import first_line
from edgeunidg.files import cannot_write
from edgeunidg.streams.sinks.layout import Layout
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Scene

log = logging.getLogger(__name__)

_FRAMES = 256  # of one camera, so that none can take another's room
_BYTES = 64 << 20  # of their pictures
_EVENTS = 64  # beyond those
_PATIENCE_S = 3.0  # at the end, with a sink that takes nothing
_CALM_S = 1.0  # without a loss, before the sink counts as working again


class _Entry(NamedTuple):
    item: Scene | Event
    share: float
    """Of its camera's room."""


class _Arranging(NamedTuple):
    camera: str | None
    layout: Layout | None


class Outlet:
    """A file's frame waits for room. A camera's cannot, so it is lost, and that is counted and reported."""

    def __init__(
        self,
        sink: Sink,
        *,
        stopping: Callable[[], bool],
        report: Callable[[Event], None],
        fail: Callable[[BaseException], None],
    ) -> None:
        self.sink, self.lost = sink, 0
        self._lossy, self._stopping, self._report, self._fail = False, stopping, report, fail
        self._queue: deque[_Entry | _Arranging] = deque()
        self._used: Counter[str | None] = Counter()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._drain, name="edgeunidg-sink", daemon=True)
        self._closing = self._broken = False
        self._missing, self._lost_at, self._moved_at = 0, 0.0, time.monotonic()

    def open(self, *, lossy: bool) -> None:
        """A `lossy` one also outlasts a full disk, as a camera cannot be run again."""
        self._lossy = lossy
        self.sink.open()
        if self.sink.slow:
            self._thread.start()

    def arrange(self, camera: str | None, layout: Layout | None) -> None:
        """It keeps its place among the scenes, and is never lost."""
        if not self._thread.ident:
            return self.sink.arrange(camera, layout)
        with self._changed:
            self._queue.append(_Arranging(camera, layout))
            self._changed.notify_all()

    def put(self, item: Scene | Event, *, wait: bool) -> None:
        if not self.sink.wants(item):
            return
        if not self.sink.slow:
            return self.sink.write(item)
        share, room = 1 / _FRAMES, 1 + _EVENTS / _FRAMES
        if isinstance(item, Scene):
            item = item if self.sink.pictures else item.without_pictures()
            share, room = min(1, max(share, item.frame.image.nbytes / _BYTES)), 1
        with self._changed:
            while (full := self._used[item.camera] + share > room + 1e-6) and wait and self._worth_waiting():
                self._changed.wait(0.1)
            if self._broken:
                return
            if not full:
                self._moved_at = self._moved_at if self._queue else time.monotonic()
                self._queue.append(_Entry(item, share))
                self._used[item.camera] += share  # type: ignore[assignment]
                self._changed.notify_all()
                return
        self._lose(item, f"{self.sink.name} is not keeping up")

    def close(self) -> None:
        """Write what is queued, unless the sink has stalled and nobody would wait for it."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        while self._thread.is_alive() and (not self._queue or self._worth_waiting(final=True)):
            self._thread.join(0.1)
        with self._changed:
            abandoned = sum(_records(entry.item) for entry in self._queue if isinstance(entry, _Entry))
        self.lost += abandoned
        if missing := self._missing + abandoned:
            log.warning("%d record(s) are missing from %s.", missing, self.sink.name)
        if not self._thread.is_alive():
            self.sink.close()

    def _worth_waiting(self, *, final: bool = False) -> bool:
        stalled = time.monotonic() - self._moved_at > _PATIENCE_S
        return not self._broken and not (stalled and (self._stopping() or (final and self._lossy)))

    def _drain(self) -> None:
        try:
            while entry := self._next():
                self._write(entry.item) if isinstance(entry, _Entry) else self.sink.arrange(*entry)
                with self._changed:
                    self._queue.popleft()
                    if isinstance(entry, _Entry):
                        self._used[entry.item.camera] -= entry.share  # type: ignore[assignment]
                    self._moved_at = time.monotonic()
                    self._changed.notify_all()
                del entry  # with its picture
        except BaseException as error:
            with self._changed:
                self._broken = True
                self._queue.clear()
            self._fail(error)

    def _next(self) -> _Entry | _Arranging | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closing)
            return self._queue[0] if self._queue else None

    def _write(self, item: Scene | Event) -> None:
        try:
            self.sink.write(item)
        except BrokenPipeError:
            raise
        except OSError as error:
            if not self._lossy:
                raise cannot_write(self.sink.name, error) from error
            return self._lose(item, f"Cannot write {self.sink.name}: {first_line(error)}")
        with self._changed:
            if not self._missing or time.monotonic() - self._lost_at < _CALM_S or self._closing:
                return
            missing, self._missing = self._missing, 0
        detail = f"{self.sink.name} can be written again. {missing} record(s) are missing from it"
        self._report(_event(item, "records-resumed", detail))

    def _lose(self, item: Scene | Event, cause: str) -> None:
        with self._changed:
            first, count = not self._missing, _records(item)
            self.lost, self._missing, self._lost_at = self.lost + count, self._missing + count, time.monotonic()
        if first:
            self._report(_event(item, "records-lost", cause))


def _records(item: Scene | Event) -> int:
    return len(item.predictions) if isinstance(item, Scene) else 1


def _event(at: Scene | Event, kind: str, detail: str) -> Event:
    if isinstance(at, Event):
        return Event(kind, detail, at.frame, at.time, at.source, at.camera)
    return Event(kind, detail, at.frame.index, at.frame.time, at.frame.source, at.camera)
