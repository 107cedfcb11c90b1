"""Each job's result, kept under its key so that a sweep resumes."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from edgeunidg.bench.domainbed.jobs import Job, Result, Train
from edgeunidg.bench.keys import digest
from edgeunidg.errors import UserError
from edgeunidg.files import write_whole

log = logging.getLogger(__name__)


class Runner(Protocol):
    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Result]]:
        """Each job with its result or `error`, as they end."""

    def close(self) -> None: ...


class Store:
    def __init__(self, folder: Path, runner: Runner, on_job: Callable[[int, int, str], None]) -> None:
        self._folder, self._runner, self._on_job = folder, runner, on_job
        self._results: dict[str, Result | None] = {}
        self.failures: list[tuple[str, str]] = []
        """The title and error of each job that failed. None is kept, so the next run tries them again."""
        self.reused = self.ran = 0

    def __getitem__(self, job: Job) -> Result | None:
        return self._results[job.key()]

    def complete(self, jobs: Iterable[Job]) -> None:
        """Run those that have no result yet."""
        new = {key: job for job in jobs if (key := job.key()) not in self._results}
        self._results |= {key: self._kept(job) for key, job in new.items()}
        missing = [job for key, job in new.items() if self._results[key] is None]
        self.reused += len(new) - len(missing)
        for done, (job, result) in enumerate(self._runner.run(missing), 1):
            if "error" in result:
                log.warning("Failed: %s. %s", job.title(), result["error"])
                self.failures.append((job.title(), result["error"]))
            else:
                kept = {"job": job.title(), "result": result, "checksum": digest([job.key(), result])}
                write_whole(self._path(job), json.dumps(kept))
                self._results[job.key()] = result
                self.ran += 1
            self._on_job(done, len(missing), job.title())

    def _path(self, job: Job) -> Path:
        return self._folder / f"{job.key()}.json"

    def _kept(self, job: Job) -> Result | None:
        with suppress(OSError, ValueError, LookupError, TypeError, UserError):
            kept = json.loads(self._path(job).read_bytes())
            for output in job.outputs(kept["result"]) if isinstance(job, Train) else ():
                output.checked()
            if kept["checksum"] == digest([job.key(), kept["result"]]):
                return kept["result"]
        return None
