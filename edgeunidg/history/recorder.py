"""The sink that turns scenes and events into the history."""

import logging
import sqlite3
import statistics
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from edgeunidg.config import ValueConfig
from edgeunidg.errors import UserError, first_line
from edgeunidg.history.format import Entry, Renamed, Series, Span, State
from edgeunidg.history.store import Store
from edgeunidg.streams.sinks.layout import Layout, Model
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Scene

log = logging.getLogger(__name__)

_WRITE_EVERY_S = 10.0
_PROMPT, _PROMPT_IN_S = 60, 600.0  # so many changes in such a time are written at once, and any more wait their turn
_WAITING = 5000  # spans of a series, and events, that are kept in memory while the file cannot be written
_GAP, _LEAST_GAP_S, _FIRST_GAP_S = 5, 30.0, 3600.0  # the first is in usual times between frames


@dataclass
class _Camera:
    values: Mapping[str, Series] = field(default_factory=dict)
    models: Mapping[str | None, Model] = field(default_factory=dict)
    renames: dict[str | None, Renamed] = field(default_factory=dict)
    time: float | None = None
    intervals: deque[float] = field(default_factory=lambda: deque(maxlen=9))
    growing: dict[Series, Span] = field(default_factory=dict)

    def follows(self, now: float) -> bool:
        """Whether a frame is near enough to the one before for the states to have held between them."""
        before, self.time = self.time, now
        if before is None or now < before:
            return False
        most = max(_LEAST_GAP_S, _GAP * statistics.median_low(self.intervals)) if self.intervals else _FIRST_GAP_S
        self.intervals.append(now - before)
        return now - before <= most

    def states(self, scene: Scene) -> Iterator[tuple[Series, State | None]]:
        yield from ((Series(scene.camera or "", p.region or ""), p.state) for p in scene.predictions)
        yield from ((self.values[value.name], value.state) for value in scene.values)


def series_of(camera: str | None, name: str, value: ValueConfig) -> Series:
    if value.digits and value.rising:
        return Series(camera or "", name, "meter", value.unit, len(value.digits), value.decimals, value.max_rate)
    return Series(camera or "", name, "number", value.unit)


class Recorder(Sink):
    """`write` only takes a note. Its own thread writes the notes, so no disk can hold a camera up or cost a frame."""

    slow = False

    def __init__(self, store: Store) -> None:
        """It records the cameras whose layouts name its folder. Their frames must have Unix times."""
        self.name, self._store = str(store.path), store
        self._cameras: dict[str | None, _Camera] = {}
        self._renames: dict[Series, Renamed] = {}
        self._spans: dict[Series, list[Span]] = {}
        self._events: list[Entry] = []
        self._lock, self._changed, self._closing = threading.Lock(), threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="edgeunidg-history", daemon=True)
        self._failing, self._lost = False, 0

    def open(self) -> None:
        with suppress(OSError):  # the first write says so
            Path(self.name).parent.mkdir(parents=True, exist_ok=True)
        self._thread.start()

    def arrange(self, camera: str | None, layout: Layout | None) -> None:
        with self._lock:
            if not (layout and layout.running and layout.history == self._store.path.parent):
                self._cameras.pop(camera, None)
                return
            own = self._cameras.setdefault(camera, _Camera())
            own.values = {name: series_of(camera, name, value) for name, value in layout.config.values.items()}
            own.models = layout.models
            left = {*own.values.values(), *(Series(camera or "", id or "") for id in layout.regions)}
            own.growing = {series: span for series, span in own.growing.items() if series in left}

    def wants(self, item: Scene | Event) -> bool:
        return item.camera in self._cameras

    def write(self, item: Scene | Event) -> None:
        with self._lock:
            if not (camera := self._cameras.get(item.camera)):
                return
            if isinstance(item, Scene):
                self._see(camera, self._follow_renames(camera, item))
            elif item.kind != "state":
                self._note(item.time, item.camera, item.name or item.region, item.kind, item.detail)
            elif item.state is None:  # it was last known at the last frame, which is where its span ends already
                name = item.name or item.region or ""
                camera.growing = {series: span for series, span in camera.growing.items() if series.name != name}

    def close(self) -> None:
        self._closing.set()
        self._changed.set()
        if self._thread.is_alive():
            self._thread.join(_WRITE_EVERY_S)
            if self._failing or self._thread.is_alive():
                log.warning("The end of this run is missing from %s, and shows as unknown.", self.name)

    def _follow_renames(self, camera: _Camera, scene: Scene) -> Scene:
        """What is in memory gets its new name here, and what is in the file with the next write."""
        present = {model: Renamed(model.name, model.renames()) for model in set(camera.models.values())}
        for id, model in camera.models.items():
            if (before := camera.renames.get(id)) == present[model]:
                continue
            series = Series(scene.camera or "", id or "")
            camera.renames[id] = self._renames[series] = present[model]
            for old, new in present[model].since(before.model, len(before.renames)) if before else ():
                self._changed.set()
                spans = self._spans.get(series, [])
                spans[:] = [span._replace(state=new) if span.state == old else span for span in spans]
                if (span := camera.growing.get(series)) and span.state == old:
                    camera.growing[series] = span._replace(state=new)
                late = (replace(p, state=new) if (p.region, p.state) == (id, old) else p for p in scene.predictions)
                scene = replace(scene, predictions=tuple(late))
        return scene

    def _see(self, camera: _Camera, scene: Scene) -> None:
        now = scene.frame.time
        if camera.time is not None and now < camera.time - 1:
            self._note(now, scene.camera, None, "clock", f"the time has gone back by {camera.time - now:.0f} s")
        if not camera.follows(now):
            camera.growing.clear()
        for series, state in camera.states(scene):
            last = camera.growing.pop(series, None)
            if last:
                self._keep(series, last := last._replace(end=now))
            if (last and last.state) != state:
                self._changed.set()
                last = None if state is None else self._keep(series, Span(now, now, state))
            if last:
                camera.growing[series] = last
        for value in scene.values:
            if value.detail:
                self._note(now, scene.camera, value.name, "meter", value.detail)

    def _keep(self, series: Series, span: Span) -> Span:
        own = self._spans.setdefault(series, [])
        if own and own[-1].start == span.start:
            own.pop()
        own.append(span)
        return span

    def _note(self, when: float, camera: str | None, name: str | None, kind: str, detail: str) -> None:
        text = detail[:500].encode(errors="backslashreplace").decode()
        self._events.append(Entry(when, camera or "", name or "", kind, text))
        self._changed.set()

    def _run(self) -> None:
        writes = deque[float](maxlen=_PROMPT)
        while not self._closing.is_set():
            busy = len(writes) == _PROMPT and time.monotonic() - writes[0] < _PROMPT_IN_S
            (self._closing if busy else self._changed).wait(_WRITE_EVERY_S)
            if self._changed.is_set():
                writes.append(time.monotonic())
            self._changed.clear()
            self._flush()
        self._flush()
        self._store.close()

    def _flush(self) -> None:
        with self._lock:
            spans, events, renames = self._spans, self._events, self._renames
            if not (spans or events):
                return
            self._spans, self._events, self._renames = {}, [], {}
        try:
            self._commit(spans, events, renames)
        except (sqlite3.Error, OSError, UserError) as error:
            if not self._failing:
                log.warning("Cannot write %s: %s. The history waits in memory.", self.name, first_line(error))
            self._failing = True
            self._put_back(spans, events, renames)
            return
        if self._failing:
            log.warning("%s can be written again. %d change(s) and event(s) are missing.", self.name, self._lost)
        self._failing, self._lost = False, 0

    def _commit(self, spans: dict[Series, list[Span]], events: list[Entry], renames: dict[Series, Renamed]) -> None:
        try:
            self._store.write(spans, events, renames)
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:  # its subclasses are for a full disk, a lock and the like
                raise
            detail = f"{self.name} was damaged ({first_line(error)}), and is kept as {self._store.set_aside().name}"
            log.warning("%s. A new history begins.", detail)
            when = max([*(own[-1].end for own in spans.values()), *(event.time for event in events)])
            with self._lock:
                self._note(when, None, None, "history-damaged", detail)
            self._store.write(spans, events, renames)

    def _put_back(self, spans: dict[Series, list[Span]], events: list[Entry], renames: dict[Series, Renamed]) -> None:
        with self._lock:
            self._renames = renames | self._renames
            newer, self._spans, self._events = self._spans, spans, events + self._events
            for series, own in newer.items():
                for span in own:
                    self._keep(series, span)
            queues: list[list[Any]] = [*self._spans.values(), self._events]
            for waiting in queues:
                self._lost += len(waiting[:-_WAITING])
                del waiting[:-_WAITING]
