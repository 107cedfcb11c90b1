"""Loading the version of the model that the state folder names, while the last one goes on predicting."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from edgeunidg.errors import UserError
from edgeunidg.jobs import Job, threads_job
from edgeunidg.runtime.loaders.base import Loader
from edgeunidg.state.format import Owner
from edgeunidg.state.versions import Versions
from edgeunidg.teaching.encodings import Encodings

_POLL_S = 0.5


class Loaded(NamedTuple):
    number: int
    owner: Owner
    encodings: Encodings
    attach: Callable[[], None]
    """Hands them to the learner."""


class VersionLoader:
    def __init__(self, base: Loader, versions: Versions, number: int, load: Callable[[Loader, int], Loaded]) -> None:
        """`base` is for version 0, and `number` is the one that runs."""
        self._base, self._versions, self._load, self._wanted = base, versions, load, number
        self._job, self._poll_at = Job(), 0.0
        self._thread = ThreadPoolExecutor(1, "edgeunidg-load", threads_job.set, (self._job,))
        self.loading: Future[Loaded] | None = None

    def loader(self, number: int) -> Loader:
        if not number:
            return self._base
        self._versions.check(number, self._base.owner().model)
        return self._base.version(self._versions.folder(number))

    def poll(self, *, now: bool) -> Loaded | None:
        """It looks twice a second, or `now`. A version is handed over once, or raises `UserError` once."""
        loaded = None
        if self.loading and self.loading.done():
            done, self.loading = self.loading, None
            loaded = done.result()
        if not self.loading and (now or time.monotonic() >= self._poll_at):
            self._poll_at = time.monotonic() + _POLL_S
            self._start()
        return loaded

    def close(self) -> None:
        self._job.close()  # a TensorRT engine would take minutes, and the state is saved only afterwards
        self._thread.shutdown()
        if self.loading and not self.loading.exception():
            self.loading.result().encodings.backend.close()

    def _start(self) -> None:
        try:
            number = self._versions.current()
        except UserError:
            return  # the next start will say so; until then, what runs is the best guess
        if number != self._wanted:
            self._wanted, self.loading = number, self._thread.submit(self._open, number)

    def _open(self, number: int) -> Loaded:
        return self._load(self.loader(number), number)
