"""`edgeunidg stream`"""

import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edgeunidg.cli import console
from edgeunidg.cli.flags import with_every_setting
from edgeunidg.cli.stopping import stop_requests


@with_every_setting
def run(
    config: Annotated[
        Path | None,
        Option(
            metavar="TOML", envvar="EDGEUNIDG_CONFIG", help="A file of these options, with any cameras and regions."
        ),
    ] = None,
    **flags: Any,
) -> None:
    """Classify cameras, videos or images, adapting on the way."""
    from edgeunidg.cli import settings
    from edgeunidg.cli.sinks import Sinks
    from edgeunidg.cli.stream_report import report
    from edgeunidg.runtime.pipeline import Pipeline
    from edgeunidg.streams.labels import read_site_labels
    from edgeunidg.streams.sinks.scoring import Scorer
    from edgeunidg.streams.sources.opening import open_source

    site = settings.load({name: value for name, value in flags.items() if value is not None}, config)
    cameras = site.all_cameras()
    with ExitStack() as stack, ExitStack() as handed_over:
        sources = {
            name: handed_over.enter_context(closing(open_source(camera.source, camera, patient=len(cameras) > 1)))
            for name, camera in cameras.items()
        }
        regions = {(name, key): x for name, camera in cameras.items() for key, x in camera.all_regions().items()}
        sinks, serving = Sinks(site, sources, regions, config, handed_over), None
        if site.serve:
            from edgeunidg.cli.serving import Serving

            serving = stack.enter_context(closing(Serving(site)))

        from edgeunidg.runtime.site import plan_groups
        from edgeunidg.runtime.wiring import open_feed

        plans, opened = plan_groups(cameras, site.state), dict[object, object]()
        groups = {name: [plan.load(opened) for plan in own] for name, own in plans.items()}
        feeds = [
            handed_over.enter_context(
                closing(open_feed(name, sources[name], camera, groups[name], compare=camera.labels is not None))
            )
            for name, camera in cameras.items()
        ]
        classes = {feed.name: {x.name: x.runner.classes() for x in feed.regions} for feed in feeds}
        truth = read_site_labels(cameras, sources, classes)
        for feed in feeds:
            for group, runner in zip(groups[feed.name], feed.runners, strict=True):
                where = f"{feed.name}, {len(group.regions)} region(s): " * bool(feed.name)
                backend = runner.backend
                console.say(
                    f"{where}Running {group.config.method} on {backend.device}. Reference: {backend.reference}."
                )
        learners = {(feed.name, region.name): region.runner.learner for feed in feeds for region in feed.regions}
        scorer = Scorer(truth, lambda p: learners[p.camera, p.region].was_taught(p.frame.image))
        pipeline = Pipeline(feeds)
        sinks.connect(feeds)
        shown = serving.show(site, plans, feeds, sinks, pipeline.lost) if serving else []
        for sink in (scorer, *shown, *sinks.all):
            pipeline.add(sink)
        lengths = [feed.length for feed in feeds]
        records_on_screen = str(site.out) == "-" and sys.stdout.isatty()
        update = stack.enter_context(console.progress(sum(lengths) * all(lengths), live=not records_on_screen))

        def tick() -> None:
            if sinks.window and not sinks.window.show():
                pipeline.stop()
            if p := scorer.latest:
                label = f"{p.region}: " * bool(p.region) + (f"{p.label} {p.confidence:.0%}" if p.label else p.status)
                fps, frames = sum(feed.tally.fps for feed in feeds), sum(feed.tally.frames for feed in feeds)
                update(frames, f"{label} | {fps:.0f} fps | {p.latency_ms:.0f} ms")

        stack.enter_context(stop_requests(pipeline.stop))
        handed_over.pop_all()
        pipeline.run(tick)
    report(feeds, cameras, scorer.scores)
