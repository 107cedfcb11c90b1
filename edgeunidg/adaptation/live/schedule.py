"""When learning steps run: in line with prediction, or beside it."""

import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, TypeVar

from edgeunidg import gpu

Result = TypeVar("Result")


class Schedule(Generic[Result]):
    """Runs one job at a time, and holds its result until that is collected.

    Without a budget, a job runs at once, so results do not depend on timing. With one, it runs in
    another thread, and rests afterwards so as to take only that share of the time. The GPU has one thread,
    so there a job runs at once, and rests all the same.
    """

    def __init__(self, budget: float | None) -> None:
        self.in_background = budget is not None
        self.seconds = 0.0
        self._budget, self._rested_at = budget, 0.0
        self._job: Future[Result] | None = None
        self._thread: ThreadPoolExecutor | None = None

    @property
    def busy(self) -> bool:
        """Whether a job is running, or waits to be collected."""
        return self._job is not None

    @property
    def due(self) -> bool:
        return not self.busy and time.perf_counter() >= self._rested_at

    def start(self, job: Callable[[], Result]) -> None:
        assert not self.busy
        if not self.in_background or gpu.is_this_thread():
            done: Future[Result] = Future()
            done.set_result(self._run(job))
            self._job = done
            return
        self._thread = self._thread or ThreadPoolExecutor(1, "edgeunidg-learn", _give_way)
        self._job = self._thread.submit(self._run, job)

    def collect(self, *, wait: bool = False) -> Result | None:
        """The job's result once it has one. What the job raised is raised here."""
        if self._job is None or not (wait or self._job.done()):
            return None
        job, self._job = self._job, None
        return job.result()

    def close(self) -> None:
        """Let a running job finish, and end the thread."""
        if self._thread is not None:
            self._thread.shutdown()
            self._thread = None

    def _run(self, job: Callable[[], Result]) -> Result:
        started = time.perf_counter()
        result = job()
        took = time.perf_counter() - started
        self.seconds += took
        if self._budget is not None:
            self._rested_at = started + took / self._budget
        return result


def _give_way() -> None:
    """On Linux a priority belongs to one thread, and to the workers that torch starts from it."""
    if sys.platform == "linux":
        with suppress(OSError):
            thread = threading.get_native_id()
            os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + 10)
