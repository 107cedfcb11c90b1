"""One camera's loop: read a frame once, cut its regions, and predict together those that share a model."""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from edgeunidg.config import SourceConfig
from edgeunidg.errors import UserError
from edgeunidg.pictures.levels import Levels
from edgeunidg.runtime.allocator import give_back_freed_memory
from edgeunidg.runtime.events import logged
from edgeunidg.runtime.results import Result
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.runtime.spool import Spool
from edgeunidg.runtime.tally import Tally
from edgeunidg.runtime.values import Values
from edgeunidg.sensing.faults import Faults
from edgeunidg.sensing.history import History
from edgeunidg.sensing.view import View
from edgeunidg.streams.sources.crop import Crop, Outline
from edgeunidg.streams.sources.pacing import paced
from edgeunidg.streams.sources.source import Sample, Source
from edgeunidg.types import NO_PICTURE, Box, Event, Fault, Frame, Pixels, Scene

_BATCH_BYTES = 200_000_000  # of pictures at full size: 32 frames of 1080p
_HUGE_BYTES = 30_000_000  # of one: more than 4K


@dataclass(frozen=True, eq=False)
class Region:
    name: str | None
    """The only region of a plain stream has none, and its crop takes the frame's place."""
    crop: Crop
    runner: ModelRunner
    history: History

    def part_of(self, frame: Frame, outline: Outline) -> Frame:
        return replace(frame, image=outline.cut(frame.image)) if self.name else frame


@dataclass(frozen=True)
class Wiring:
    """What a feed does with each frame."""

    regions: Sequence[Region]
    view: View
    """It has the regions' crops, in their order."""
    values: Values
    parts: Mapping[object, Any]
    """Each of these by its settings, for the next wiring to take over."""
    levels: Levels | None


@dataclass(frozen=True)
class _Waiting:
    """A frame in a batch."""

    frame: Frame
    inputs: dict[Region, Pixels]
    arrived: float
    faults: dict[Region, Fault]
    outlines: dict[Region, Outline]
    happened: list[tuple[str, str]]
    """To the view: the kind and detail of each event."""
    spooled: Callable[[], Pixels] | None = None


class Feed:
    """Iterate over it, once, for scenes and events in order. That closes it, with its source and its runners.

    A camera that has neither a model nor classes has no regions here, and its scenes have no predictions.
    """

    def __init__(self, name: str | None, source: Source, wiring: Wiring, config: SourceConfig) -> None:
        self.name, self.source, self._config, self.tally = name, source, config, Tally(source)
        self._steps: dict[ModelRunner, int] = {}
        self.rewire(wiring)
        self._spool, self._faults, self._stopping, self.closed = Spool(), Faults(), False, False
        self._turn, self._pausing = threading.Condition(threading.Lock()), False
        self._last = Frame(NO_PICTURE, -1, time.time() if source.live else 0.0, source.name)
        self._items = paced(source, self._prepare, config.max_fps, config.turn)

    def rewire(self, wiring: Wiring) -> None:
        """Once it runs, it must be a camera's, and `paused`. The runners that it loses are the caller's to close."""
        self.wiring, self.regions, self.view, self.values = wiring, wiring.regions, wiring.view, wiring.values
        self.source.scale.levels = wiring.levels
        self.runners = self.tally.runners = list(dict.fromkeys(region.runner for region in self.regions))
        self._groups = {runner: [r for r in self.regions if r.runner is runner] for runner in self.runners}
        # Each runner has its own batch size, and the largest is how long a frame may have to wait.
        steps = {run: max(1, run.backend.batch_size // len(group)) for run, group in self._groups.items()}
        self._steps = {run: min(step, self._steps.get(run, step)) for run, step in steps.items()}
        self._batch_frames = max(self._steps.values(), default=1)
        self._per_frame = all(runner.backend.per_frame for runner in self.runners)
        self._only = next((region for region in self.regions if region.name is None), None)
        self._whole = self._only if self._only and self._only.crop.box is None else None
        # A method that learns from each frame must see each as it is.
        self.source.may_repeat = self._per_frame and all(runner.config.skip_still for runner in self.runners)
        self._last_cut: _Waiting | None = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For one other thread. Within this, the loop waits between two frames, with its source still open."""
        self._pausing = True
        with self._turn:
            try:
                yield
            finally:
                self._pausing = False
                self._turn.notify()

    def __iter__(self) -> Generator[Scene | Event, None, None]:
        give_back_freed_memory()  # what loading has left
        self.tally.start()
        with self._turn, closing(self):
            for item in self._run():
                self.tally.count(item)
                if isinstance(item, Scene):
                    self.source.labelled(item.frame)
                yield logged(item) if isinstance(item, Event) else item
                del item  # with its picture, before the next is decoded
                if self._stopping:
                    return

    @property
    def length(self) -> int:
        """How many frames are expected, or 0 if that is not known."""
        return min(filter(None, (not self._config.max_fps and self.source.length, self._config.max_frames)), default=0)

    def stop(self) -> None:
        """End the loop after this frame, or during an outage. Any thread or signal handler may call this."""
        self._stopping = True

    def event(self, kind: str, detail: str) -> Event:
        return Event(kind, detail, self._last.index, self._last.time, self._last.source, self.name)

    def lose(self, now: float) -> list[Event]:
        """The camera is gone, so no region has a state."""
        ended = (region for region in self.regions if region.history.hold.lose(now))
        frame = replace(self._last, time=now)
        return [*(Event.of_state(None, frame, (self.name, region.name)) for region in ended), *self.values.lose(frame)]

    def close(self) -> None:
        self.closed = True
        with ExitStack() as stack:  # in reverse, so that the state is saved before the camera is let go
            savers = (*(runner.close for runner in self.runners), self.values.save)
            for close in (self._spool.close, self.source.close, *savers, self.view.close, self._items.close):
                stack.callback(close)

    def _run(self) -> Iterator[Scene | Event]:
        batch: list[_Waiting] = []
        room, limit = self._batch_frames, self._config.max_frames
        while not self._stopping and self.tally.frames + len(batch) != limit:
            try:
                item = next(self._items)
            except StopIteration:
                break
            except UserError:
                yield from self._predict(batch)
                raise
            if isinstance(item, Sample):
                batch.append(self._cut(item))
                room, item = room - 1, None
                if not room or self._is_large(batch[-1].frame.image):
                    yield from self._predict(batch)
                    room = room or self._batch_frames
            elif item is not None:  # an event ends a batch, so that the records stay in order
                yield from self._predict(batch)
                room = self._batch_frames
                yield replace(item, camera=self.name)
                yield from self.lose(item.time) if item.kind == "outage" else ()
            yield from self._events()
            self._wait_for_teachers()
            if self._pausing:
                yield from self._predict(batch)
                self._turn.wait_for(lambda: not self._pausing)
                room = self._batch_frames
        yield from self._predict(batch)
        for runner in self.runners:
            runner.learn()
        yield from self._events()

    def _wait_for_teachers(self) -> None:
        """A camera never waits."""
        while not (self.source.live or self._stopping) and any(x.holds_up for r in self.runners for x in r.teachers):
            time.sleep(0.05)

    def _prepare(self, image: Pixels) -> Pixels:
        return self._whole.runner.backend.resize(image) if self._whole else image

    def _is_large(self, image: Pixels) -> bool:
        """Such a picture does not wait in memory: it ends the batch if that changes no label, and is spooled if not."""
        return self._batch_frames > 1 and image.nbytes * self._batch_frames > _BATCH_BYTES

    def _cut(self, sample: Sample) -> _Waiting:
        arrived, frame = sample.captured or time.perf_counter(), sample.frame
        if sample.repeated and (last := self._last_cut) and self.view.is_settled:
            image = frame.image if last.frame.image is NO_PICTURE else last.frame.image
            return replace(last, frame=replace(frame, image=image), arrived=arrived)
        before = self.view.outlines(frame.image)
        fault = "damaged" if sample.damaged else self._faults.of(frame, before, sample.keyframe)
        if not fault:
            self.view.follow(frame)
        outlines = dict(zip(self.regions, self.view.outlines(frame.image), strict=True))
        if self._whole:
            inputs = {self._whole: self._prepare(frame.image) if sample.repeated else sample.pixels}
        elif only := self._only:
            frame = replace(frame, image=outlines[only].cut(frame.image).copy())
            inputs = {only: only.runner.backend.resize(frame.image)}
        else:
            # A crop that needs no resizing is a view, which would keep the whole frame alive.
            inputs = {r: r.runner.backend.resize(outline.cut(frame.image)).copy() for r, outline in outlines.items()}
        faults = {r: fault or self.view.fault(x) or self._faults.of_region(inputs[r]) for r, x in outlines.items()}
        waiting = _Waiting(frame, inputs, arrived, faults, outlines, self.view.take_events())
        if self.source.live:  # the whole picture comes again with a repeat, so it need not be held
            cut = frame if frame is not sample.frame else replace(frame, image=NO_PICTURE)
            self._last_cut = replace(waiting, frame=cut, happened=[])
        if self._is_large(frame.image) and not self._per_frame:
            return replace(waiting, frame=replace(frame, image=NO_PICTURE), spooled=self._spool.put(frame.image))
        return waiting

    def _predict(self, batch: list[_Waiting]) -> Iterator[Scene | Event]:
        """This empties the batch."""
        results: dict[Region, list[Result]] = {region: [] for region in self.regions}
        if huge := any(waiting.spooled or waiting.frame.image.nbytes > _HUGE_BYTES for waiting in batch):
            give_back_freed_memory()
        for runner, group in self._groups.items():
            for region in group:
                region.history.hold.follow(runner.learner.snapshot.changes)
            for start in range(0, len(batch), step := self._steps[runner]):
                frames = [[waiting.inputs[region] for region in group] for waiting in batch[start : start + step]]
                faults = [waiting.faults[region] for waiting in batch[start : start + step] for region in group]
                for row in runner(frames, [region.history for region in group], faults):
                    for region, result in zip(group, row, strict=True):
                        results[region].append(result)
        done = time.perf_counter()
        for index in range(len(batch)):
            yield from self._conclude(batch.pop(0), [own[index] for own in results.values()], done)
        self._spool.close()
        if huge:
            give_back_freed_memory()

    def _conclude(self, waiting: _Waiting, results: Sequence[Result], done: float) -> list[Scene | Event]:
        """Its scene, and then any changes of the view and of status."""
        frame = replace(waiting.frame, image=waiting.spooled()) if waiting.spooled else waiting.frame
        self._last, latency = Frame(NO_PICTURE, frame.index, frame.time, frame.source), 1000 * (done - waiting.arrived)
        predictions = tuple(
            r.history.hold(
                r.runner.conclude(result, r.part_of(frame, waiting.outlines[r]), latency, (self.name, r.name))
            )
            for r, result in zip(self.regions, results, strict=True)
        )
        boxes: dict[str | None, Box] = {r.name: x.box for r, x in waiting.outlines.items() if r.name}
        scene = Scene(self.name, frame, predictions, boxes, self.values(predictions))
        changes = (r.history.changes.event(p) for r, p in zip(self.regions, predictions, strict=True))
        return [scene, *(self.event(*x) for x in waiting.happened), *filter(None, changes)]

    def _events(self) -> Iterator[Event]:
        return (self.event(*happened) for runner in self.runners for happened in runner.take_events())
