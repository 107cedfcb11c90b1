"""What a running pipeline shows of itself: its status and its pictures."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from edgeunidg.pictures.resize import jpeg
from edgeunidg.streams.sinks.latest import LatestValues
from edgeunidg.streams.sinks.layout import Layout, unchanged
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Scene, Summary, Value

_FPS_WINDOW_S = 5.0
_PICTURE_S = 0.1
_PICTURE_SIDE = 1280


class CameraStatus:
    def __init__(self, camera: str | None, layout: Layout) -> None:
        self._camera, self.layout, self._values = camera, layout, LatestValues()
        self.latest: Scene | None = None
        self.trouble, self._started = layout.trouble, time.monotonic()
        """Why there are no frames, if that is known."""
        self._times: deque[float] = deque(maxlen=2000)
        self._pictures: dict[str | None, tuple[float, bytes]] = {}
        self._encoding = threading.Lock()

    @property
    def _max_age(self) -> float:
        config = self.layout.config
        return config.max_frame_age or max(10.0, 3 / (config.max_fps or 1))

    def summary(self) -> Summary:
        return (self.layout.summary or Summary)()

    def arrange(self, layout: Layout) -> None:
        """Nothing stays in view of a region or a value that has been changed."""
        kept, self.layout, self._pictures = unchanged(self.layout, layout), layout, {}
        self._values.at = {place: value for place, value in self._values.at.items() if place[1] in kept}
        if scene := self.latest:
            predictions = tuple(p for p in scene.predictions if p.region in kept)
            boxes = {id: box for id, box in scene.boxes.items() if id in kept}
            self.latest = replace(scene, predictions=predictions, boxes=boxes)

    def note(self, scene: Scene) -> None:
        self._times.append(time.monotonic())
        self._values.update(scene)
        self.latest, self.trouble = scene, ""

    def note_state(self, event: Event) -> None:
        """One that has changed without a frame."""
        self._values.update(event)
        if (scene := self.latest) and not event.name:
            changed = partial(replace, state=event.state, since=event.time)
            predictions = tuple(changed(p) if p.region == event.region else p for p in scene.predictions)
            self.latest = replace(scene, predictions=predictions)

    def values(self) -> dict[str, Value | None]:
        """By name. Each is None until its first frame."""
        return {id: self._values.at.get((self._camera, id)) for id in self.layout.config.values}

    def age(self) -> float:
        return time.monotonic() - (self._times[-1] if self._times else self._started)

    def healthy(self) -> bool:
        return self.latest is not None and self.age() <= self._max_age

    def steps(self) -> int:
        summary = self.summary()
        return summary.resumed_steps + summary.steps

    def fps(self) -> float:
        now = time.monotonic()
        window = min(max(_FPS_WINDOW_S, self._max_age), now - self._started)
        times = [moment for moment in list(self._times) if now - moment <= window]
        return len(times) / (now - times[0] if len(times) == self._times.maxlen else window)

    def status(self) -> dict[str, Any]:
        scene, summary = self.latest, self.summary()
        return {
            "healthy": self.healthy(),
            "outage": bool(self.trouble),
            "frame_age": round(self.age(), 2),
            "fps": round(self.fps(), 1),
            "steps": self.steps(),
            "examples": summary.examples,
            "questions": summary.questions,
            "accuracy": summary.accuracy and asdict(summary.accuracy),
            "version": summary.version,
            "prediction": scene.predictions[-1].record() if scene and scene.predictions else None,
            "regions": {
                p.region: {"box": scene.boxes[p.region], "prediction": p.record()}
                for p in scene.predictions
                if p.region
            }
            if scene
            else {},
            "values": {name: value and value.record() for name, value in self.values().items()},
        }

    def picture(self, region: str | None = None) -> bytes:
        """A JPEG, or nothing if there is no such picture yet. Any number of viewers share ten encodings a second."""
        if (scene := self.latest) is None:
            return b""
        frames = {None: scene.frame} | {p.region: p.frame for p in scene.predictions}
        with self._encoding:
            made, picture = self._pictures.get(region, (-_PICTURE_S, b""))
            if region in frames and time.monotonic() - made >= _PICTURE_S:
                self._pictures[region] = time.monotonic(), (picture := jpeg(frames[region].image, _PICTURE_SIDE))
            return picture


class Monitor(Sink):
    """`write` only notes things down. The work is done in the viewers' threads, when they ask."""

    slow = False

    def __init__(self) -> None:
        self.cameras: Mapping[str | None, CameraStatus] = {}
        # Apart, or a flickering status would push an outage off the list.
        self._others, self._changes = (deque[dict[str, Any]](maxlen=20) for _ in range(2))

    def of(self, cameras: Iterable[str | None]) -> "Monitor":
        """For viewers: it goes on showing these cameras, in this order, whichever come and go."""
        shown = copy(self)
        shown.cameras = {camera: self.cameras[camera] for camera in cameras}
        return shown

    def arrange(self, camera: str | None, layout: Layout | None) -> None:
        if layout is None:
            self.cameras = {name: status for name, status in self.cameras.items() if name != camera}
        elif layout.running and camera in self.cameras:
            self.cameras[camera].arrange(layout)
        else:
            self.cameras = {**self.cameras, camera: CameraStatus(camera, layout)}

    def write(self, item: Scene | Event) -> None:
        if isinstance(item, Scene):
            self.cameras[item.camera].note(item)
        elif item.kind == "state":
            self.cameras[item.camera].note_state(item)
        else:
            if item.kind in ("outage", "failed"):
                self.cameras[item.camera].trouble = item.detail
            (self._changes if item.kind == "status" else self._others).appendleft(item.record())

    @property
    def events(self) -> list[dict[str, Any]]:
        """The newest first."""
        return sorted([*self._others, *self._changes], key=lambda event: -event["time"])

    def status(self) -> dict[str, Any]:
        """The whole site's, which for a single source is that source's, and then each named camera's."""
        each = {name: camera.status() for name, camera in self.cameras.items()}

        def column(key: str) -> list[Any]:
            return [status[key] for status in each.values()]

        newest_first = sorted(each.values(), key=lambda status: status["frame_age"])
        return {
            "healthy": all(column("healthy")),
            "outage": any(column("outage")),
            "frame_age": max(column("frame_age"), default=0),
            "fps": round(sum(column("fps")), 1),
            **{key: sum(column(key)) for key in ("steps", "examples", "questions")},
            **{key: column(key)[0] if len(each) == 1 else None for key in ("accuracy", "values")},
            "version": max(column("version"), default=0),
            "prediction": next((s["prediction"] for s in newest_first if s["prediction"]), None),
            "events": self.events,
            "cameras": {name: status for name, status in each.items() if name},
        }
