"""`edgeunidg stream`"""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from edgeunidg.cli import console
from edgeunidg.cli.flags import with_every_setting
from edgeunidg.cli.stopping import stop_requests
from edgeunidg.config import CameraConfig

if TYPE_CHECKING:
    from edgeunidg.runtime.feed import Feed
    from edgeunidg.streams.sinks.scoring import Scorer


@with_every_setting
def run(
    config: Annotated[
        Path | None,
        Option(
            metavar="TOML",
            envvar="EDGEUNIDG_CONFIG",
            help="A file of these options, with any cameras and regions. [default: site.toml, unless you name a "
            "source of your own]",
        ),
    ] = None,
    **flags: Any,
) -> None:
    """Classify cameras, videos or images, adapting on the way."""
    from edgeunidg.cli.stream_report import report
    from edgeunidg.cli.working_folder import settings_to_stream
    from edgeunidg.runtime.groups import plan_groups
    from edgeunidg.runtime.site import Site
    from edgeunidg.streams.sinks.latest import LatestValues

    given, config = settings_to_stream({name: value for name, value in flags.items() if value is not None}, config)
    cameras = given.all_cameras()
    plans = plan_groups(cameras, given.state)
    with ExitStack() as stack:
        serving = None
        if given.serve:
            from edgeunidg.cli.serving import Serving

            serving = stack.enter_context(closing(Serving(given)))
        with Site.open(given, plans, config) as site:
            site.pipeline.add(scorer := _scorer(site.feeds, cameras))
            site.pipeline.add(latest := LatestValues())
            _say_what_runs(site.feeds)
            if serving:
                serving.watch(site)
                serving.show(site)
            lengths = [feed.length for feed in site.feeds]
            records_on_screen = str(given.out) == "-" and sys.stdout.isatty()
            total = sum(lengths) if all(lengths) else 0
            update = stack.enter_context(console.progress(total, live=not records_on_screen))
            stack.enter_context(stop_requests(site.pipeline.stop))

        def tick() -> None:
            if site.sinks.window and not site.sinks.window.show():
                site.pipeline.stop()
            if p := scorer.latest:
                label = f"{p.label} {p.confidence:.0%}" if p.label else p.status
                where = f"{p.region}: " if p.region else ""
                fps, frames = sum(x.tally.fps for x in site.feeds), sum(x.tally.frames for x in site.feeds)
                update(frames, f"{where}{label} | {fps:.0f} fps | {p.latency_ms:.0f} ms")

        site.pipeline.run(tick)
    report(site.feeds, cameras, scorer.scores, latest.at)


def _scorer(feeds: Sequence["Feed"], cameras: Mapping[str | None, CameraConfig]) -> "Scorer":
    from edgeunidg.streams.labels import read_site_labels
    from edgeunidg.streams.sinks.scoring import Scorer

    classes = {feed.name: {region.name: region.runner.classes() for region in feed.regions} for feed in feeds}
    truth = read_site_labels(cameras, {feed.name: feed.source for feed in feeds}, classes)
    learners = {(feed.name, region.name): region.runner.learner for feed in feeds for region in feed.regions}
    return Scorer(truth, lambda p: learners[p.camera, p.region].was_taught(p.frame.image))


def _say_what_runs(feeds: Sequence["Feed"]) -> None:
    for feed in feeds:
        for runner in feed.runners:
            count = sum(region.runner is runner for region in feed.regions)
            where, backend = f"{feed.name}, {count} region(s): " if feed.name else "", runner.backend
            console.say(f"{where}Running {runner.config.method} on {backend.device}. Reference: {backend.reference}.")
