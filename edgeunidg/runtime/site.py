"""A site's cameras, models and sinks, put together from its settings."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.feed import Feed
from edgeunidg.runtime.groups import GroupPlan
from edgeunidg.runtime.pipeline import Pipeline
from edgeunidg.runtime.sinks import Sinks
from edgeunidg.runtime.wiring import open_feed
from edgeunidg.state.site import view_file
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.replay import Replay
from edgeunidg.streams.sources.source import Source
from edgeunidg.streams.sources.timing import timed
from edgeunidg.streams.sources.video import Video

log = logging.getLogger(__name__)

Plans = Mapping[str | None, Sequence[GroupPlan]]


@dataclass(frozen=True)
class Site:
    feeds: list[Feed]
    sinks: Sinks
    pipeline: Pipeline
    troubles: dict[str | None, str]
    """Why each camera that has no feed could not start."""

    @staticmethod
    @contextmanager
    def open(config: SiteConfig, plans: Plans, file: Path | None, *, watched: bool = False) -> Iterator["Site"]:
        """Add any further sinks within the block. If that ends well, `pipeline.run` takes everything over.

        A site that is `watched` on the page goes on without a camera that cannot start, and plays a video in a loop.
        """
        cameras, troubles = config.all_cameras(), dict[str | None, str]()

        @contextmanager
        def starting(name: str | None) -> Iterator[None]:
            try:
                yield
            except UserError as error:
                if not watched:
                    raise
                log.warning("%s cannot start. %s", name or "The camera", error)
                troubles[name] = str(error)

        with ExitStack() as stack:
            sources: dict[str | None, Source] = {}
            for name in plans:
                with starting(name):
                    source = open_source(cameras[name].source, cameras[name], patient=watched or len(cameras) > 1)
                    stack.enter_context(closing(source))
                    source = timed(source, cameras[name])
                    sources[name] = Replay(source) if watched and isinstance(source, Video) else source
            regions = {(name, key): x for name, own in plans.items() for plan in own for key, x in plan.regions.items()}
            sinks = Sinks(config, sources, regions, file, stack)  # before any model loads, to show a mistake at once
            feeds, opened = [], dict[object, object]()
            for name, source in sources.items():
                with starting(name):
                    groups, camera = [plan.load(opened) for plan in plans[name]], cameras[name]
                    compare = watched or camera.labels is not None
                    feed = open_feed(
                        name,
                        source,
                        camera,
                        groups,
                        compare=compare,
                        view_file=view_file(name, camera),
                        values=camera.values,
                    )
                    feeds.append(stack.enter_context(closing(feed)))
                if name in troubles:
                    source.close()
            sinks.connect(feeds)
            site = Site(feeds, sinks, Pipeline(feeds), troubles)
            yield site
            for sink in sinks.all:
                site.pipeline.add(sink)
            stack.pop_all()
