"""The site as the routes see it."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from prometheus_client import CollectorRegistry

from edgeunidg.config import SiteConfig, ValueConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.feed import Feed
from edgeunidg.streams.remote import Remote
from edgeunidg.streams.sinks.broker import Broker
from edgeunidg.streams.sinks.monitor import Monitor
from edgeunidg.studio.editing import Editor
from edgeunidg.studio.model_view import ModelView
from edgeunidg.studio.timeline import Timeline

_FRESH_S = 0.2  # so that many viewers cost no more than one
Stopped = Callable[[], AbstractContextManager[None]]
"""Within it, the site does not run and holds no file."""


@dataclass(frozen=True)
class Running:
    """The site between two changes of its settings."""

    site: SiteConfig
    monitor: Monitor
    registry: CollectorRegistry
    models: Sequence[ModelView] = ()
    feeds: Mapping[str | None, Feed] = field(default_factory=dict)
    broker: Broker | None = None
    remote: Remote | None = None
    troubles: Mapping[str | None, UserError] = field(default_factory=dict)
    """Why each camera that has no feed could not start."""

    def values_of(self, camera: str | None) -> Mapping[str, ValueConfig]:
        cameras = self.site.all_cameras()
        return cameras[camera].values if camera in cameras else {}

    def models_of(self, camera: str | None) -> list[ModelView]:
        return [model for model in self.models if model.camera == camera]

    def model(self, id: str) -> ModelView:
        for model in self.models:
            if model.id == id:
                return model
        raise UserError("There is no such model any more. Load the page again.", field="model")

    def model_at(self, camera: str | None, region: str | None) -> ModelView:
        for model in self.models:
            if (camera, region) in model.places:
                return model
        raise UserError("There is no such region any more. Load the page again.", field="region")


class Studio:
    """It outlasts each `Running`. Without an `editor`, the site cannot be changed."""

    running: Running

    def __init__(self, editor: Editor | None, stopped: Stopped | None = None) -> None:
        self.stopped = stopped
        self.editor, self.timeline, self.trouble = editor, Timeline(), ""
        self._overview: tuple[float, Running, dict[str, Any]] | None = None

    def overview(self, describe: Callable[["Studio", Running], dict[str, Any]]) -> dict[str, Any]:
        """What `describe` says of the site, or what it said a moment ago."""
        last, running = self._overview, self.running
        if last is None or last[1] is not running or time.monotonic() - last[0] > _FRESH_S:
            answer = describe(self, running)
            self._overview = last = time.monotonic(), running, answer
        return last[2]

    def forget_overview(self) -> None:
        self._overview = None
