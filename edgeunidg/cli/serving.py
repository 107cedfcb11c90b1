"""The page's server, with what it shows of the site that is running."""

from edgeunidg.cli import console
from edgeunidg.config import SiteConfig
from edgeunidg.runtime.site import Site
from edgeunidg.streams.sinks.metrics import Metrics
from edgeunidg.streams.sinks.monitor import Monitor
from edgeunidg.streams.web.app import make_app
from edgeunidg.streams.web.server import Server
from edgeunidg.studio.editing import Editor
from edgeunidg.studio.model_view import ModelView
from edgeunidg.studio.routes import ROUTERS
from edgeunidg.studio.running import Running, Stopped, Studio


class Serving:
    """It takes the port at once, and keeps it however often the site changes."""

    def __init__(self, site: SiteConfig, editor: Editor | None = None, stopped: Stopped | None = None) -> None:
        self._editable, self._told, self.studio = editor is not None, False, Studio(editor, stopped)
        self._server = Server(site.serve or "", site.token, framed=not (editor or site.remote_teaching))

    def watch(self, site: Site) -> None:
        """From now on, its frames keep the page fresh."""
        self.studio.timeline.follow(site.config, ())
        self._monitor = Monitor()
        self._metrics = Metrics(self._monitor, site.pipeline.lost)
        for sink in (self._monitor, self._metrics, self.studio.timeline):
            site.pipeline.add(sink)

    def show(self, site: Site, trouble: str = "") -> None:
        """Serve the site that it watches, as that is now. Call it after each change."""
        cameras, studio = site.cameras, self.studio
        models = [
            ModelView(name, plan, camera.runner_of(plan), teachable=self._editable)
            for name, camera in cameras.items()
            for plan in camera.plans
        ]
        studio.timeline.follow(site.config, [place for model in models for place in model.places])
        studio.trouble = trouble or site.sinks.trouble
        studio.running = Running(
            site.config,
            self._monitor.of(cameras),
            self._metrics.registry,
            models,
            {feed.name: feed for feed in site.feeds},
            site.sinks.broker,
            site.remote if site.sinks.teachable else None,
            {name: camera.trouble for name, camera in cameras.items() if camera.trouble},
        )
        if not self._told:
            self._told = True
            app = make_app(ROUTERS)
            app.state.studio = studio
            self._server.serve(app)
            console.say(f"Serving on {self._server.url}")

    def close(self) -> None:
        self._server.close()
