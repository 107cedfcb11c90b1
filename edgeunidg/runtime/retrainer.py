"""Retraining in another process, when asked to or after enough new labels."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from edgeunidg.config import PredictorConfig
from edgeunidg.data.split import FOLDS
from edgeunidg.errors import UserError
from edgeunidg.jobs import Job
from edgeunidg.runtime.loaders.base import Loader
from edgeunidg.state.versions import Versions
from edgeunidg.teaching.classes import name_after
from edgeunidg.teaching.learner import Learner
from edgeunidg.teaching.question_folder import write_questions
from edgeunidg.types import Retrained

_AFTER_ANSWERS = 200


def check_enough(new: int, state: Path) -> None:
    if new < FOLDS:
        raise UserError(f"Retraining needs {FOLDS} new examples, to test on, and {state} has {new}. Teach more.")


@dataclass
class Attempt:
    state: str = "running"
    """And then `done`, `refused`, `cancelled` or `failed`."""
    progress: float = 0.0
    detail: str = ""


class Retrainer:
    """Any thread may use it. The new version reaches the predictor through the state folder, as any other would."""

    def __init__(
        self,
        loader: Loader,
        config: PredictorConfig,
        versions: Versions,
        learner: Learner,
        report: Callable[[str, str], None],
    ) -> None:
        """`report` takes an event's kind and detail."""
        self._loader, self._config, self._versions = loader, config, versions
        self._learner, self._report = learner, report
        self._running, self._job, self._closed = threading.Lock(), Job(), False
        self._tried: dict[str, str] = {}
        self._changes_known = 0
        """The labels that were last tried have the names from after so many changes to the classes."""
        self._considered = -1
        self._needed = config.retrain_after or (_AFTER_ANSWERS if config.teacher else None)
        self.latest: Attempt | None = None
        if self._needed:
            loader.check_retrainable()
            if newest := max(versions.numbers(), default=0):
                self._tried, self._changes_known = versions.labels(newest), versions.read(newest).changes_known
        if config.retrain_data and not config.retrain_data.is_dir():
            raise UserError(f"--retrain-data {config.retrain_data} is not a folder. Give the model's training images.")

    def run(self, data: Path | None = None) -> Retrained:
        return self._run(self._claim(), data)

    def start(self) -> None:
        """`run`, in a thread. An event tells how it ended."""
        threading.Thread(
            target=self._run_and_tell, args=(self._claim(),), name="edgeunidg-retrain", daemon=True
        ).start()

    def consider(self) -> None:
        """Start if enough labels are new since the last time, or one that it used then has been taken back."""
        snapshot = self._learner.snapshot
        if self._needed and snapshot.revision != self._considered and not self._running.locked():
            self._considered = snapshot.revision
            labels = {id: example.label for id, example in snapshot.examples.items()}
            since = snapshot.changes[self._changes_known :]
            tried = {(id, name_after(label, since)) for id, label in self._tried.items()}
            if len(labels.items() - tried) >= self._needed or tried - labels.items():
                self._tried, self._changes_known = labels, len(snapshot.changes)
                with suppress(UserError):  # another thread has just started one, or too few examples are left
                    self.start()

    def cancel(self) -> None:
        if not self._running.locked():
            raise UserError("It is not being retrained, so there is nothing to cancel.")
        self._job.close()

    def close(self) -> None:
        self._closed = True
        self._job.close()

    def _claim(self) -> Attempt:
        self._loader.check_retrainable()
        if not self._versions.current():  # spares the seconds that a job takes to start
            check_enough(len(self._learner.snapshot.examples), self._versions.state)
        if not self._running.acquire(blocking=False):
            raise UserError("It is being retrained already. Wait for that to end.")
        self.latest, self._job = Attempt(), Job()
        if self._closed:
            self._job.close()
        return self.latest

    def _run_and_tell(self, attempt: Attempt) -> None:
        try:
            self._run(attempt, None)
        except (UserError, RuntimeError, OSError) as error:
            self._report("retrain-failed", str(error))

    def _run(self, attempt: Attempt, data: Path | None) -> Retrained:
        config, before = self._config, self._versions.current()
        try:
            with TemporaryDirectory() as scratch:
                write_questions(Path(scratch), [sighting.picture for sighting in self._learner.pool.parts()[0]])
                found = self._job.run(
                    "Training",
                    "edgeunidg.runtime.retrain_job:main",
                    lambda share: setattr(attempt, "progress", round(share, 2)),
                    model=self._loader.on_disk(Path(scratch)),
                    state=self._versions.state,
                    data=data or config.retrain_data,
                    pictures=scratch,
                    options={"backbone": config.backbone, "device": config.device, "seed": config.seed},
                )
            done = Retrained(**found)
            attempt.detail, attempt.state = done.detail, "done" if done.accepted else "refused"
        except BaseException as error:
            if self._job.closed and not self._closed:
                attempt.detail, attempt.state = "The retraining was cancelled, and has changed nothing.", "cancelled"
                self._versions.choose(before)  # it may have been killed in its last moment
                raise UserError(attempt.detail) from error
            attempt.detail, attempt.state = str(error), "failed"
            raise
        finally:
            self._running.release()
        self._report("retrained", done.detail)
        return done
