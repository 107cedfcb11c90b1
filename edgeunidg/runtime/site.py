"""A site's cameras, models and sinks, put together from its settings and kept in step with them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from edgeunidg.config import SiteConfig
from edgeunidg.runtime.allocator import give_back_freed_memory
from edgeunidg.runtime.camera import Camera
from edgeunidg.runtime.feed import Feed
from edgeunidg.runtime.groups import Plans, warn_of_unused_state
from edgeunidg.runtime.pipeline import Pipeline
from edgeunidg.runtime.sinks import Sinks
from edgeunidg.streams.remote import Remote


class Site:
    """Only the thread that runs its pipeline may change it."""

    def __init__(self, file: Path | None, *, watched: bool = False) -> None:
        """A site that is `watched` on the page goes on without a camera or an output that cannot start."""
        self._watched, self.config = watched, SiteConfig()
        self.cameras: dict[str | None, Camera] = {}
        self.pipeline = Pipeline(lasting=watched)
        self.remote: Remote = _PresentRemote(self)
        self.sinks = Sinks(self.pipeline, self.remote, file, watched=watched)

    @staticmethod
    @contextmanager
    def open(config: SiteConfig, plans: Plans, file: Path | None) -> Iterator["Site"]:
        """Add any further sinks within the block. If that ends well, `pipeline.run` takes everything over."""
        warn_of_unused_state(plans, config.state)
        site = Site(file)
        with ExitStack() as stack:
            stack.callback(site._close)
            site.update(config, plans)
            yield site
            stack.pop_all()

    @property
    def feeds(self) -> list[Feed]:
        return [feed for camera in self.cameras.values() if (feed := camera.feed)]

    def update(
        self, config: SiteConfig, plans: Plans, *, retry: bool = False, planned: Callable[[], None] = lambda: None
    ) -> None:
        """A camera whose settings are the same is left alone, unless it has failed and is to `retry`.

        `planned` is called before any model loads.
        """
        configs, before = config.all_cameras(), self.config
        for name in self.cameras.keys() - plans.keys():
            self.cameras[name].stop()
            self.pipeline.arrange(name, None)
        self.config = config
        self.cameras = {x: self.cameras.get(x) or Camera(x, self.pipeline, watched=self._watched) for x in plans}
        changed = [
            camera
            for name, camera in self.cameras.items()
            if (camera.config, camera.plans, before.history_days) != (configs[name], plans[name], config.history_days)
            or (retry and camera.has_failed)
        ]
        for camera in changed:
            camera.plan(config, configs[camera.name], plans[camera.name])
        self.sinks.update(config, self.cameras)  # before any model loads, to show a mistake at once
        planned()
        opened: dict[object, object] = {}
        for camera in changed:
            camera.load(opened)
        give_back_freed_memory()

    def _close(self) -> None:
        self.pipeline.close()
        for camera in self.cameras.values():
            if camera.source and not camera.feed:
                camera.source.close()


class _PresentRemote:
    """It reaches whatever cameras the site has at the moment."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def __call__(self, command: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        return self._now()(command, fields)

    def picture(self, id: str) -> bytes:
        return self._now().picture(id)

    def _now(self) -> Remote:
        from edgeunidg.runtime.remote import SiteRemote

        return SiteRemote(self._site.feeds, {name: camera.config for name, camera in self._site.cameras.items()})
