"""Running a site whose file may change at any time. A mistake is shown on the page, and never ends the process."""

import logging
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from edgeunidg.cli import settings
from edgeunidg.cli.serving import Serving
from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.groups import plan_groups
from edgeunidg.runtime.pipeline import Pipeline
from edgeunidg.runtime.site import Plans, Site
from edgeunidg.runtime.site_file import secrets_of
from edgeunidg.studio.editing import DEFAULTS, Editor

log = logging.getLogger(__name__)

_POLL_S = 0.2


class Supervisor:
    """Each change stops every camera, which saves its state, and starts them all again."""

    def __init__(self, flags: Mapping[str, Any], path: Path) -> None:
        self._flags, self._path, self._stopping, self._poll_at = flags, path, False, 0.0
        self._site, self._plans = self._plan()
        self._seen = self._stamp()
        self._serving = Serving(self._site, Editor(path, self._load))

    def run(self) -> None:
        while not self._stopping:
            self._changed, self._serving.studio.trouble = False, ""
            try:
                self._run(self._site, self._plans)
            except UserError as error:
                self._complain(error)
            while not self._is_over():
                time.sleep(_POLL_S)

    def stop(self) -> None:
        self._stopping = True

    def close(self) -> None:
        self._serving.close()

    def _run(self, site: SiteConfig, plans: Plans) -> None:
        self._serving.show(site, plans)
        with Site.open(site, plans, self._path, watched=True) as running:
            self._serving.show(site, plans, running)
        running.pipeline.run(partial(self._watch, running.pipeline))

    def _watch(self, pipeline: Pipeline) -> None:
        if self._is_over():
            pipeline.stop()

    def _is_over(self) -> bool:
        """A file that cannot be used leaves the site running as it was."""
        if time.monotonic() >= self._poll_at and not self._changed:
            self._poll_at = time.monotonic() + _POLL_S
            if (stamp := self._stamp()) != self._seen:
                try:
                    self._site, self._plans = self._plan()
                    self._changed = True
                except UserError as error:
                    self._complain(error)
                self._seen = stamp
        return self._stopping or self._changed

    def _stamp(self) -> object:
        """Differs when the files do."""
        return [path.stat().st_mtime_ns if path.exists() else None for path in (self._path, secrets_of(self._path))]

    def _load(self) -> SiteConfig:
        site = settings.load(self._flags, self._path if self._path.exists() else None, may_be_empty=True)
        return site.under(SiteConfig.of(DEFAULTS | {"serve": "8080"}))

    def _plan(self) -> tuple[SiteConfig, Plans]:
        """A camera with no regions, model or classes only shows its picture."""
        site = self._load()
        plans = plan_groups({name: x for name, x in site.all_cameras().items() if x.source}, site.state)
        return site, {
            name: [x for x in own if x.config.model or x.from_nothing or None not in x.regions]
            for name, own in plans.items()
        }

    def _complain(self, error: UserError) -> None:
        log.warning("%s", error)
        self._serving.studio.trouble = str(error)
