"""The sinks that a site's settings ask for."""

import logging
import socket
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError
from edgeunidg.files import check_writable, short_hash
from edgeunidg.history.recorder import Recorder
from edgeunidg.history.store import Store
from edgeunidg.runtime.camera import Camera
from edgeunidg.runtime.pipeline import Pipeline
from edgeunidg.secret import Secret
from edgeunidg.state.ids import ids_in, read_ids
from edgeunidg.streams.remote import Remote
from edgeunidg.streams.sinks.filters import Filter
from edgeunidg.streams.sinks.records import STDOUT, RecordWriter
from edgeunidg.streams.sinks.rotation import Rotation
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.streams.sinks.window import Window
from edgeunidg.streams.sources.source import Source

if TYPE_CHECKING:
    from edgeunidg.streams.sinks.broker import Broker

log = logging.getLogger(__name__)

_Recipe = tuple[Any, ...]
"""What makes a sink, and then its arguments. A sink lasts as long as its recipe is the same."""


class Sinks:
    """Each is checked here, before any model loads. The libraries of those that are not asked for are not imported."""

    def __init__(self, pipeline: Pipeline, remote: Remote, file: Path | None, *, watched: bool) -> None:
        """If the site is `watched`, a sink that cannot be made is left out, and `trouble` says why."""
        self._pipeline, self._remote, self._file, self._watched = pipeline, remote, file, watched
        self._made: dict[_Recipe, Any] = {}
        self._taken: list[Path] = []
        self._site = SiteConfig()
        self._live, self.teachable, self.trouble = watched, False, ""

    @property
    def window(self) -> Window | None:
        return self._made_by(Window)

    @property
    def broker(self) -> "Broker | None":
        publisher = self._made_by(self._publisher)
        return publisher.broker if publisher else None

    def update(self, site: SiteConfig, cameras: Mapping[str | None, Camera]) -> None:
        sources = [camera.source for camera in cameras.values() if camera.source]
        regions = [x for camera in cameras.values() for plan in camera.plans for x in plan.regions.values()]
        self.teachable = any(region.remote_teaching for region in regions)
        if self.teachable and not (site.serve or site.mqtt):
            raise UserError("--remote-teaching takes labels over HTTP or MQTT. Give --serve or --mqtt too.")
        self._site = site
        self._live, self.trouble = self._watched or any(source.live for source in sources), ""
        recipes = list(dict.fromkeys(self._recipes(site, cameras, sources)))
        for recipe in self._made.keys() - recipes:
            self._pipeline.remove(self._made.pop(recipe))
        named = (self._file, *(x.model for x in regions), *(x.config.labels for x in cameras.values()))
        self._taken = [*(file for source in sources for file in source.files), *filter(None, named)]
        self._taken += [x for recipe in self._made for x in recipe if isinstance(x, Path)]
        for recipe in recipes:
            if recipe not in self._made:
                self._make(recipe)

    def _recipes(
        self, site: SiteConfig, cameras: Mapping[str | None, Camera], sources: list[Source]
    ) -> Iterator[_Recipe]:
        rotation = Rotation(site.max_file_size, site.keep)
        if site.out:
            yield self._records, site.out, rotation if self._live else None
        if site.show:
            yield Window, self._live
        paths = [camera.config.video for camera in cameras.values() if camera.source]
        for name, camera in cameras.items():
            if (path := camera.config.video) and (source := camera.source):
                if path.name and paths.count(path) > 1:
                    path = path.with_name(f"{path.stem}-{name}{path.suffix}")
                yield self._video, path, source, camera.config.max_fps, rotation if source.live else None, name
        what = str(self._file.resolve()) if self._file else [source.name for source in sources]
        id = short_hash((site.mqtt_topic or socket.gethostname(), what))
        if site.mqtt:
            yield self._publisher, site.mqtt, site.mqtt_topic, site.mqtt_password, id
        if site.mqtt_discovery:
            yield self._home_assistant, site.mqtt, site.mqtt_password, site.mqtt_discovery_prefix, id
        for camera in cameras.values():
            if camera.history:
                yield _recorder, camera.history, site.history_days

    def _make(self, recipe: _Recipe) -> None:
        make, *arguments = recipe
        try:
            self._made[recipe] = make(*arguments)
        except UserError as error:
            if not self._watched:
                raise
            log.warning("%s", error)
            self.trouble = str(error)
        else:
            self._pipeline.add(self._made[recipe])

    def _made_by(self, make: Callable[..., Sink]) -> Any:
        return next((sink for recipe, sink in self._made.items() if recipe[0] == make), None)

    def _records(self, path: Path, rotation: Rotation | None) -> Sink:
        return RecordWriter(path if path == STDOUT else self._claim(path), Filter(), rotation)

    def _video(
        self, path: Path, source: Source, max_fps: float | None, rotation: Rotation | None, camera: str | None
    ) -> Sink:
        from edgeunidg.streams.sinks.video import AnnotatedVideo

        return AnnotatedVideo(self._claim(path), partial(_rate, source, max_fps), rotation, camera)

    def _publisher(self, broker: Secret, topic: str | None, password: Secret | None, id: str) -> Sink:
        from edgeunidg.streams.sinks.mqtt import Publisher

        deleted = read_ids(self._site.state) - ids_in(self._site) if self._watched and self._site.state else ()
        publisher = Publisher(broker, topic, password, self._remote, id)
        publisher.clear_deleted((camera or None, own or None) for camera, own in deleted)
        return publisher

    def _home_assistant(self, broker: Secret | None, password: Secret | None, prefix: str, id: str) -> Sink:
        if not broker:
            raise UserError("--mqtt-discovery needs Home Assistant's broker. Give --mqtt too.")
        from edgeunidg.streams.sinks.home_assistant import HomeAssistant

        return HomeAssistant(broker, password, prefix, self._remote, id)

    def _claim(self, path: Path) -> Path:
        check_writable(path, protect=self._taken, full_is_fine=self._live)
        self._taken.append(path)
        return path


def _recorder(state: Path, days: float) -> Sink:
    return Recorder(Store(state, days))


def _rate(source: Source, max_fps: float | None) -> float | None:
    return source.fps and min(source.fps, max_fps or source.fps)
