"""The page's server, with what it shows of the site that is running."""

from edgeunidg.cli import console
from edgeunidg.config import SiteConfig
from edgeunidg.runtime.site import Plans, Site
from edgeunidg.streams.sinks.metrics import Metrics
from edgeunidg.streams.sinks.monitor import CameraStatus, Monitor
from edgeunidg.streams.web.app import make_app
from edgeunidg.streams.web.server import Server
from edgeunidg.studio.editing import Editor
from edgeunidg.studio.model_view import ModelView
from edgeunidg.studio.routes import ROUTERS
from edgeunidg.studio.running import Running, Studio


class Serving:
    """It takes the port at once, and keeps it however often the site changes."""

    def __init__(self, site: SiteConfig, editor: Editor | None = None) -> None:
        self._editable, self._told, self.studio = editor is not None, False, Studio(editor)
        self._server = Server(site.serve or "", site.token, framed=not (editor or site.remote_teaching))

    def show(self, site: SiteConfig, plans: Plans, running: Site | None = None) -> None:
        """Serve these cameras. Those that are `running` keep the page fresh."""
        feeds, troubles = (running.feeds, running.troubles) if running else ([], {})
        sinks, lost = (running.sinks, running.pipeline.lost) if running else (None, dict)
        summaries, cameras = {feed.name: feed.tally.summary for feed in feeds}, {}
        for name, config in site.all_cameras().items():
            if name in plans:
                age = config.max_frame_age or max(10.0, 3 / (config.max_fps or 1))
                cameras[name] = CameraStatus(age, summaries.get(name), [(name, key) for key in config.values])
                cameras[name].trouble = troubles.get(name, "")
        runners = {(feed.name, region.name): region.runner for feed in feeds for region in feed.regions}
        models = [
            ModelView(name, plan, runners.get((name, next(iter(plan.regions)))), teachable=self._editable)
            for name, own in plans.items()
            for plan in own
        ]
        monitor, metrics, studio = Monitor(cameras), Metrics(cameras, lost), self.studio
        studio.timeline.follow(site, [place for model in models for place in model.places])
        broker, remote = (sinks.broker, sinks.remote) if sinks else (None, None)
        by_name = {feed.name: feed for feed in feeds}
        studio.running = Running(site, monitor, metrics.registry, models, by_name, broker, remote)
        if not self._told:
            self._told = True
            app = make_app(ROUTERS)
            app.state.studio = studio
            self._server.serve(app)
            console.say(f"Serving on {self._server.url}")
        if running:
            for sink in (monitor, metrics, studio.timeline):
                running.pipeline.add(sink)

    def close(self) -> None:
        self._server.close()
