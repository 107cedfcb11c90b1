"""One camera of a site. When its settings change, it keeps all that the change does not concern."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from edgeunidg.config import CameraConfig, SiteConfig, SourceConfig
from edgeunidg.errors import UserError, about_field
from edgeunidg.runtime.feed import Feed, Wiring
from edgeunidg.runtime.groups import GroupPlan
from edgeunidg.runtime.pipeline import Pipeline
from edgeunidg.runtime.recording import resume_meters
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.runtime.wiring import crops_of, open_runner, wire
from edgeunidg.state.site import camera_folder, state_root, view_file
from edgeunidg.streams.sinks.layout import Layout, Model, Renames
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.replay import Replay
from edgeunidg.streams.sources.source import Source
from edgeunidg.streams.sources.timing import Timed, timed
from edgeunidg.streams.sources.video import Video

log = logging.getLogger(__name__)

_OF_THE_SOURCE = {*SourceConfig.model_fields, "source", "start_time", "frame_interval", "labels"} - {"crop", "align"}


class Camera:
    """A change has two steps: `plan` is quick, and `load` loads any models."""

    def __init__(self, name: str | None, pipeline: Pipeline, *, watched: bool) -> None:
        """One that is `watched` notes its trouble and does not raise it, and plays a video in a loop."""
        self.name, self._pipeline, self._watched = name, pipeline, watched
        self.config = CameraConfig()
        self.trouble: UserError | None = None
        self.plans: Sequence[GroupPlan] = ()
        self.source: Source | None = None
        self.feed: Feed | None = None
        self.history: Path | None = None
        """The state folder that keeps its history. It has none unless it knows the real time."""
        self._runners: dict[object, ModelRunner] = {}

    @property
    def has_failed(self) -> bool:
        return self.feed is None or (self.feed.closed and self.feed.source.live)

    def runner_of(self, plan: GroupPlan) -> ModelRunner | None:
        return self._runners.get(plan.key)

    def plan(self, site: SiteConfig, config: CameraConfig, plans: Sequence[GroupPlan]) -> None:
        same = all(getattr(config, key) == getattr(self.config, key) for key in _OF_THE_SOURCE)
        if self.has_failed or not (same and self.source and self.source.live):
            self.stop()
        self.config, self.plans, self.trouble, self.history = config, plans, None, None
        with self._attempt():
            self.source = self.source or self._open_source(patient=self._watched or len(site.cameras) > 1)
            if plans and site.history_days and (self.source.live or isinstance(self.source, Timed)):
                self.history = state_root(config)
            if self.feed is None:
                self._tell()

    def load(self, opened: dict[object, object]) -> None:
        """Cameras that are given the same `opened` read each model once. A feed waits only while its parts are made."""
        if self.source is None:
            return
        with self._attempt(), ExitStack() as pause, ExitStack() as made:
            groups = {plan.key: plan.load(opened) for plan in self.plans if plan.key not in self._runners}
            if self.feed:
                pause.enter_context(self.feed.paused())
            runners = {plan.key: self._runners[plan.key] for plan in self.plans if plan.key not in groups}
            for key in self._runners.keys() - runners.keys():
                self._runners[key].close()  # first, as its successor may need its folder
            for key, group in groups.items():
                compare = self._watched or self.config.labels is not None
                runner = open_runner(self.source, group, self.config.turn, compare=compare)
                runners[key] = made.enter_context(closing(runner))
            wiring = self._wire(runners, self.source)
            made.pop_all()
            self._runners, starting = runners, self.feed is None
            if self.feed:
                self.feed.rewire(wiring)
            else:
                self.feed = Feed(self.name, self.source, wiring, self.config)
            self._tell()
            if starting:
                self._pipeline.start(self.feed)

    def stop(self) -> None:
        if self.feed:
            self._pipeline.end(self.feed)
        elif self.source:
            self.source.close()
        for runner in self._runners.values():  # its feed may have failed just before it was given them
            runner.close()
        self.feed, self.source, self._runners = None, None, {}

    def _open_source(self, *, patient: bool) -> Source:
        with about_field("source"), ExitStack() as stack:
            state = camera_folder(self.name, self.config)
            source = open_source(self.config.source, self.config, patient=patient, state=state)
            stack.callback(source.close)
            source = timed(source, self.config)
            stack.pop_all()
        return Replay(source) if self._watched and isinstance(source, Video) else source

    def _wire(self, runners: dict[object, ModelRunner], source: Source) -> Wiring:
        for plan in self.plans:
            if plan.key in self._runners:
                runners[plan.key].reconfigure(plan.config, crops_of(plan.regions))
        earlier, config = self.feed.wiring if self.feed else None, self.config
        groups = {runners[plan.key]: plan.regions for plan in self.plans}
        wiring = wire(self.name, config, groups, view_file(self.name, config), config.values, earlier)
        kept = list(earlier.values.readers.values()) if earlier else []
        if self.history:
            fresh = {name: reader for name, reader in wiring.values.readers.items() if reader not in kept}
            resume_meters(self.name, fresh, source, self.history)
        return wiring

    def _tell(self) -> None:
        regions = {id: region for plan in self.plans for id, region in plan.regions.items()}
        models: dict[str | None, Model] = {}
        for plan in self.plans:
            if runner := self.runner_of(plan):
                models |= dict.fromkeys(plan.regions, Model(plan.name, runner.classes, partial(_renames, runner)))
        summary = self.feed.tally.summary if self.feed else None
        layout = Layout(self.config, regions, self.history, str(self.trouble or ""), models, summary)
        self._pipeline.arrange(self.name, layout)

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            if not self._watched:
                raise
            log.warning("%s cannot start. %s", self.name or "The camera", error)
            self.stop()
            self.trouble = UserError(str(error), field=error.field)  # without its traceback, which holds the models
            self._tell()


def _renames(runner: ModelRunner) -> Renames:
    return [(x.before, x.after) for x in runner.learner.snapshot.changes if x.before and x.after and not x.merged]
