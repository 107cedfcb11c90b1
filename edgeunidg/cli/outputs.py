"""The sinks that a site's settings ask for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from edgeunidg.cli import console
from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError
from edgeunidg.files import check_writable
from edgeunidg.runtime.feed import Feed
from edgeunidg.streams.sinks.filters import Filter
from edgeunidg.streams.sinks.records import STDOUT, RecordWriter
from edgeunidg.streams.sinks.rotation import Rotation
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.streams.sinks.window import Window
from edgeunidg.streams.sources.source import Source

AnySink = TypeVar("AnySink", bound=Sink)


class Outputs:
    """Each is checked here, before any model loads. The libraries of those that are not asked for are not imported."""

    def __init__(
        self,
        site: SiteConfig,
        sources: Mapping[str | None, Source],
        config: Path | None,
        sinks: ExitStack,
        server: ExitStack,
    ) -> None:
        """The two stacks close the sinks and the server."""
        self._cameras, self._stack = site.all_cameras(), sinks
        regions = {(name, key): x for name, camera in self._cameras.items() for key, x in camera.all_regions().items()}
        named = (config, *(x.model for x in regions.values()), *(x.labels for x in self._cameras.values()))
        self._taken = [*(file for source in sources.values() for file in source.files), *filter(None, named)]
        self._live, rotation = any(source.live for source in sources.values()), Rotation(site.rotate, site.keep)
        self._teachable = any(region.remote_teaching for region in regions.values())
        if self._teachable and not (site.serve or site.mqtt):
            raise UserError("--remote-teaching takes labels over HTTP or MQTT. Give --serve or --mqtt too.")
        self.sinks: list[Sink] = []
        if site.out:
            path = site.out if site.out == STDOUT else self._claim(site.out)
            self._add(RecordWriter(path, Filter(regions), rotation if self._live else None))
        self.window = self._add(Window(self._live)) if site.show else None
        videos = {name: camera.video for name, camera in self._cameras.items() if camera.video}
        for name, path in videos.items():
            from edgeunidg.streams.sinks.video import AnnotatedVideo

            if path.name and list(videos.values()).count(path) > 1:
                path = path.with_name(f"{path.stem}-{name}{path.suffix}")
            fps = partial(_rate, sources[name], self._cameras[name].max_fps)
            self._add(AnnotatedVideo(self._claim(path), fps, rotation if sources[name].live else None, name))
        self._server = None
        if site.serve:
            from edgeunidg.streams.web.server import Server

            self._server = server.enter_context(closing(Server(site.serve, site.token)))
        self._publisher = None
        if site.mqtt:
            from edgeunidg.streams.sinks.mqtt import Publisher

            self._publisher = self._add(Publisher(site.mqtt, site.mqtt_topic, site.mqtt_password, regions))

    def serve(self, feeds: Sequence[Feed], lost: Callable[[], Mapping[str, int]]) -> list[Sink]:
        """Take commands, and start the live page, if the settings ask for them. Returns the sinks that feed it."""
        remote = None
        if self._teachable:
            from edgeunidg.runtime.commands import Commands

            remote = Commands(feeds)
            if self._publisher:
                self._publisher.listen(remote)
        if self._server is None:
            return []
        from edgeunidg.streams.sinks.metrics import Metrics
        from edgeunidg.streams.sinks.monitor import CameraStatus, Monitor
        from edgeunidg.streams.web.routes import make_app

        ages = {name: x.max_frame_age or max(10.0, 3 / (x.max_fps or 1)) for name, x in self._cameras.items()}
        cameras = {feed.name: CameraStatus(ages[feed.name], feed.tally.summary) for feed in feeds}
        monitor, metrics = Monitor(cameras), Metrics(cameras, lost)
        self._server.serve(make_app(monitor, metrics.registry, remote))
        console.say(f"Serving on {self._server.url}")
        return [monitor, metrics]

    def _claim(self, path: Path) -> Path:
        check_writable(path, protect=self._taken, full_is_fine=self._live)
        self._taken.append(path)
        return path

    def _add(self, sink: AnySink) -> AnySink:
        self.sinks.append(self._stack.enter_context(closing(sink)))
        return sink


def _rate(source: Source, max_fps: float | None) -> float | None:
    return source.fps and min(source.fps, max_fps or source.fps)
