"""The sinks that a site's settings ask for."""

import socket
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from edgeunidg.config import RegionConfig, SiteConfig, ValueConfig
from edgeunidg.errors import UserError
from edgeunidg.files import check_writable, short_hash
from edgeunidg.runtime.feed import Feed
from edgeunidg.runtime.recording import recorders
from edgeunidg.streams.remote import Remote
from edgeunidg.streams.sinks.filters import Filter
from edgeunidg.streams.sinks.records import STDOUT, RecordWriter
from edgeunidg.streams.sinks.rotation import Rotation
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.streams.sinks.window import Window
from edgeunidg.streams.sources.source import Source
from edgeunidg.types import Place

AnySink = TypeVar("AnySink", bound=Sink)


class Sinks:
    """Each is checked here, before any model loads. The libraries of those that are not asked for are not imported."""

    def __init__(
        self,
        site: SiteConfig,
        sources: Mapping[str | None, Source],
        regions: Mapping[Place, RegionConfig],
        config: Path | None,
        sinks: ExitStack,
    ) -> None:
        """The stack closes the sinks."""
        self._site, self._cameras, self._stack = site, site.all_cameras(), sinks
        named = (config, *(x.model for x in regions.values()), *(x.labels for x in self._cameras.values()))
        self._taken = [*(file for source in sources.values() for file in source.files), *filter(None, named)]
        self._live, rotation = any(source.live for source in sources.values()), Rotation(site.rotate, site.keep)
        self._teachable = any(region.remote_teaching for region in regions.values())
        if self._teachable and not (site.serve or site.mqtt):
            raise UserError("--remote-teaching takes labels over HTTP or MQTT. Give --serve or --mqtt too.")
        self.all: list[Sink] = []
        if site.out:
            path = site.out if site.out == STDOUT else self._claim(site.out)
            self._add(RecordWriter(path, Filter(regions), rotation if self._live else None))
        self.window = self._add(Window(self._live)) if site.show else None
        videos = {name: camera.video for name, camera in self._cameras.items() if camera.video and name in sources}
        for name, path in videos.items():
            from edgeunidg.streams.sinks.video import AnnotatedVideo

            if path.name and list(videos.values()).count(path) > 1:
                path = path.with_name(f"{path.stem}-{name}{path.suffix}")
            fps = partial(_rate, sources[name], self._cameras[name].max_fps)
            self._add(AnnotatedVideo(self._claim(path), fps, rotation if sources[name].live else None, name))
        self._publisher = self._home_assistant = self.broker = None
        self.remote: Remote | None = None
        if site.mqtt_discovery and not site.mqtt:
            raise UserError("--mqtt-discovery needs Home Assistant's broker. Give --mqtt too.")
        if site.mqtt:
            from edgeunidg.streams.sinks.home_assistant import HomeAssistant
            from edgeunidg.streams.sinks.mqtt import Publisher

            broker, password = site.mqtt, site.mqtt_password
            what = str(config.resolve()) if config else [source.name for source in sources.values()]
            id = short_hash((site.mqtt_topic or socket.gethostname(), what))
            values: dict[Place, ValueConfig] = {
                (name, key): x for name, camera in self._cameras.items() for key, x in camera.values.items()
            }
            self._publisher = self._add(Publisher(broker, site.mqtt_topic, password, regions, values, id))
            self.broker = self._publisher.broker
            if site.mqtt_discovery:
                prefix = site.mqtt_discovery_prefix
                self._home_assistant = self._add(HomeAssistant(broker, password, prefix, regions, values, id))

    def connect(self, feeds: Sequence[Feed]) -> None:
        """Keep the history of these, and let the outputs that take commands reach them."""
        for recorder in recorders(self._site, feeds):
            self._add(recorder)
        if self._teachable:
            from edgeunidg.runtime.remote import SiteRemote

            self.remote = SiteRemote(feeds, self._cameras)
            if self._publisher:
                self._publisher.listen(self.remote)
        if self._home_assistant:
            classes = {(feed.name, x.name): x.runner.classes for feed in feeds for x in feed.regions}
            self._home_assistant.attach(classes, self.remote)

    def _claim(self, path: Path) -> Path:
        check_writable(path, protect=self._taken, full_is_fine=self._live)
        self._taken.append(path)
        return path

    def _add(self, sink: AnySink) -> AnySink:
        self.all.append(self._stack.enter_context(closing(sink)))
        return sink


def _rate(source: Source, max_fps: float | None) -> float | None:
    return source.fps and min(source.fps, max_fps or source.fps)
