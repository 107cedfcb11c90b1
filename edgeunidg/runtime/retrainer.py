"""Retraining in another process, when asked to or after enough new labels."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.jobs import Job
from edgeunidg.runtime.loading import Loader
from edgeunidg.state.versions import Versions
from edgeunidg.teaching.examples import ExampleFolder, check_enough
from edgeunidg.types import Retrained

_AFTER_ANSWERS = 200


def retraining_job(model: Path, state: Path, config: PredictorConfig, data: Path | None = None) -> Job:
    """Its result has the fields of a `Retrained`."""
    if not Versions(state).current():  # spares the seconds that a job takes to start
        check_enough(len(ExampleFolder(state).examples()), state)
    options = {"data": data or config.retrain_data, "device": config.device, "seed": config.seed}
    return Job("retrain_job", model=model, state=state, **options)


class Retrainer:
    """Any thread may use it. The new version reaches the predictor through the state folder, as any other would."""

    def __init__(
        self, loader: Loader, config: PredictorConfig, versions: Versions, report: Callable[[str, str], None]
    ) -> None:
        """`report` takes an event's kind and detail."""
        self._loader, self._config, self._versions, self._report = loader, config, versions, report
        self._running, self._closed = threading.Lock(), False
        self._job: Job | None = None
        self._tried = self._considered = dict[str, str]()
        self._needed = config.retrain_after or (_AFTER_ANSWERS if config.teacher else None)
        if self._needed:
            loader.check_retrainable()
            self._tried = versions.labels(max(versions.numbers(), default=0))
        if config.retrain_data and not config.retrain_data.is_dir():
            raise UserError(f"--retrain-data {config.retrain_data} is not a folder. Give the model's training images.")

    def run(self, data: Path | None = None) -> Retrained:
        self._claim()
        return self._run(data)

    def start(self) -> None:
        """`run`, in a thread. An event tells how it ended."""
        self._claim()
        threading.Thread(target=self._run_and_tell, name="edgeunidg-retrain", daemon=True).start()

    def consider(self, labels: dict[str, str]) -> None:
        """Start if enough labels are new since the last time, or one that it used then has been taken back."""
        if (needed := self._needed) and labels is not self._considered and not self._running.locked():
            self._considered, now, before = labels, labels.items(), self._tried.items()
            if len(now - before) >= needed or before - now:
                self._tried = labels
                with suppress(UserError):  # another thread has just started one
                    self.start()

    def close(self) -> None:
        self._closed = True
        if self._job:
            self._job.kill()

    def _claim(self) -> None:
        self._loader.check_retrainable()
        if not self._running.acquire(blocking=False):
            raise UserError("It is being retrained already. Wait for that to end.")

    def _run_and_tell(self) -> None:
        try:
            self._run(None)
        except (UserError, RuntimeError, OSError) as error:
            self._report("retrain-failed", str(error))

    def _run(self, data: Path | None) -> Retrained:
        try:
            with TemporaryDirectory() as scratch:
                model = self._loader.on_disk(Path(scratch))
                self._job = retraining_job(model, self._versions.state, self._config, data)
                if self._closed:
                    self._job.kill()
                done = Retrained(**self._job.run())
        finally:
            self._running.release()
        self._report("retrained", done.detail)
        return done
