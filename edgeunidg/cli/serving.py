"""The page's server, with what it shows of the site that is running."""

from collections.abc import Callable, Mapping, Sequence

from edgeunidg.cli import console
from edgeunidg.cli.outputs import Outputs
from edgeunidg.config import SiteConfig
from edgeunidg.runtime.feed import Feed
from edgeunidg.runtime.site import Share
from edgeunidg.streams.sinks.metrics import Metrics
from edgeunidg.streams.sinks.monitor import CameraStatus, Monitor
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.streams.web.routes import make_app
from edgeunidg.streams.web.server import Server
from edgeunidg.studio.api import Running, Studio
from edgeunidg.studio.editing import Editor
from edgeunidg.studio.subject import Subject


class Serving:
    """It takes the port at once, and keeps it however often the site changes."""

    def __init__(self, site: SiteConfig, editor: Editor | None = None, backbone: str | None = None) -> None:
        self._editable, self._told, self.studio = editor is not None, False, Studio(editor, backbone)
        self._server = Server(site.serve or "", site.token, framed=not (editor or site.remote_teaching))

    def show(
        self,
        site: SiteConfig,
        shares: Mapping[str | None, Sequence[Share]],
        feeds: Sequence[Feed] = (),
        outputs: Outputs | None = None,
        lost: Callable[[], Mapping[str, int]] = dict,
        troubles: Mapping[str | None, str] | None = None,
    ) -> list[Sink]:
        """Serve these cameras, of which those with a feed are running. Returns the sinks that keep the page fresh."""
        summaries, cameras = {feed.name: feed.tally.summary for feed in feeds}, {}
        for name, config in site.all_cameras().items():
            if name in shares:
                age = config.max_frame_age or max(10.0, 3 / (config.max_fps or 1))
                cameras[name] = CameraStatus(age, summaries.get(name))
                cameras[name].trouble = (troubles or {}).get(name, "")
        runners = {(feed.name, region.name): region.runner for feed in feeds for region in feed.regions}
        subjects = [
            Subject(name, share, runners.get((name, next(iter(share.regions)))), teachable=self._editable)
            for name, own in shares.items()
            for share in own
        ]
        monitor, metrics, studio = Monitor(cameras), Metrics(cameras, lost), self.studio
        studio.timeline.keep_only([place for subject in subjects for place in subject.places])
        sources = {feed.name: feed.source.name for feed in feeds}
        studio.running = Running(site, monitor, subjects, sources, outputs.broker if outputs else None)
        self._server.serve(make_app(monitor, metrics.registry, outputs.remote if outputs else None, studio.api()))
        if not self._told:
            self._told = True
            console.say(f"Serving on {self._server.url}")
        return [monitor, metrics, studio.timeline, *(x.gatherer for x in subjects if x.gatherer)]

    def close(self) -> None:
        self.studio.close()
        self._server.close()
