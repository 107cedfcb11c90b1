"""Running a site whose file may change at any time. A mistake is shown on the page, and never ends the process."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from edgeunidg.cli import settings
from edgeunidg.cli.serving import Serving
from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.groups import plan_watching, warn_of_unused_state
from edgeunidg.runtime.site import Site
from edgeunidg.runtime.site_file import read_site, secrets_of
from edgeunidg.state.ids import ids_in, note_ids
from edgeunidg.studio.editing import DEFAULTS, Editor
from edgeunidg.studio.running import Running

log = logging.getLogger(__name__)

_POLL_S = 0.25


class Supervisor:
    """Only the thread that calls `run` changes the site. The page writes the files, and waits for that thread."""

    def __init__(self, flags: Mapping[str, Any], path: Path) -> None:
        self._flags, self._path, self._editor = flags, path, Editor(path, self)
        self._stopping = self._pausing = self._paused = False
        self._changed, self._poll_at = threading.Condition(), 0.0
        # The stamps of the files as they were last seen, last written by the page, and last followed.
        self._seen = self._written = self._followed = object()
        config = self._read()
        plan_watching(config)  # at the start, a mistake does end it
        self._serving = Serving(config, self._editor, self.stopped)

    def run(self) -> None:
        while not self._stopping:
            site = Site(self._path, watched=True)
            self._serving.watch(site)
            self._written = self._followed = object()
            site.pipeline.run(partial(self._tick, site))
            with self._changed:
                self._paused, self._followed = True, object()
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._pausing)
                self._paused = False

    def stop(self) -> None:
        self._stopping = True

    def close(self) -> None:
        self._serving.close()

    def settle(self, written: SiteConfig) -> SiteConfig:
        site = settings.complete(self._flags, written, self._path, may_be_empty=True)
        return site.under(SiteConfig.of(DEFAULTS | {"serve": "8080"}))

    def catch_up(self, until: float) -> Running:
        with self._changed:
            self._written, self._poll_at = self._stamp(), 0.0
            self._changed.wait_for(lambda: self._followed == self._stamp() or self._stopping, until - time.monotonic())
        return self._serving.studio.running

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """For any other thread. Within this, nothing runs and no file is held. Then the site is read afresh."""
        with self._editor.held():
            with self._changed:
                self._pausing = True
                self._changed.wait_for(lambda: self._paused)
            try:
                yield
            finally:
                with self._changed:
                    self._pausing = False
                    self._changed.notify_all()

    def _tick(self, site: Site) -> None:
        if self._stopping or self._pausing:
            return site.pipeline.stop()
        if time.monotonic() < self._poll_at:
            return
        self._poll_at = time.monotonic() + _POLL_S
        before, self._seen = self._seen, self._stamp()
        # A text editor may empty the file before it writes it, so a change by hand must stand for a moment.
        if self._seen != self._followed and (self._seen in (before, self._written) or not site.cameras):
            self._follow(site, by_hand=self._seen != self._written)
            with self._changed:
                self._followed = self._seen
                self._changed.notify_all()

    def _follow(self, site: Site, *, by_hand: bool) -> None:
        """A file that cannot be used leaves the site running as it was."""
        try:
            config = self._read()
            plans = plan_watching(config)
        except UserError as error:
            log.warning("%s", error)
            return self._serving.show(site, str(error))
        if by_hand:
            warn_of_unused_state(plans, config.state)
        site.update(config, plans, retry=by_hand, planned=partial(self._serving.show, site))
        self._serving.show(site)
        if config.state:
            started = {id or "" for id, camera in site.cameras.items() if not camera.trouble}
            note_ids(config.state, [id for id in ids_in(config) if id[0] in started])

    def _stamp(self) -> object:
        """Differs when the files do."""
        found = []
        for path in (self._path, secrets_of(self._path)):
            try:
                found.append((path.stat().st_mtime_ns, path.read_bytes()))
            except OSError:
                found.append((0, b""))
        return found

    def _read(self) -> SiteConfig:
        return self.settle(read_site(self._path) if self._path.exists() else SiteConfig())
