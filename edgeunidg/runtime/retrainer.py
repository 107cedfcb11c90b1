"""Retraining in another process, when asked to or after enough new labels."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.loading import Loader
from edgeunidg.state.versions import Versions
from edgeunidg.types import Retrained

# It imports what this process would, and nothing from the folder that it happens to be in.
_PROGRAM = """
import sys
sys.path[:] = sys.argv[2:]
from edgeunidg.runtime.retrainer import give_way
give_way()
from edgeunidg.runtime.retrain_job import main
main(sys.argv[1])
"""


def give_way() -> None:
    """Lower this process's priority. Threads inherit it, so call this before torch starts any."""
    if hasattr(os, "nice"):
        os.nice(15)


class Retrainer:
    """Any thread may use it. The new version reaches the predictor through the state folder, as any other would."""

    def __init__(
        self, loader: Loader, config: PredictorConfig, versions: Versions, report: Callable[[str, str], None]
    ) -> None:
        """`report` takes an event's kind and detail."""
        self._loader, self._config, self._versions, self._report = loader, config, versions, report
        self._running, self._closed = threading.Lock(), False
        self._process: subprocess.Popen[str] | None = None
        self._tried = self._considered = dict[str, str]()
        if config.retrain_after:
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
        if (needed := self._config.retrain_after) and labels is not self._considered and not self._running.locked():
            self._considered, now, before = labels, labels.items(), self._tried.items()
            if len(now - before) >= needed or before - now:
                self._tried = labels
                with suppress(UserError):  # another thread has just started one
                    self.start()

    def close(self) -> None:
        self._closed = True
        if process := self._process:
            process.kill()
            process.wait()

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
                config, result = self._config, Path(scratch, "result.json")
                job = {"model": self._loader.on_disk(Path(scratch)), "state": self._versions.state, "result": result}
                options = {"data": data or config.retrain_data, "device": config.device, "seed": config.seed}
                command = [sys.executable, "-c", _PROGRAM, json.dumps(job | options, default=str), *sys.path]
                self._process = process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
                )
                if self._closed:
                    process.kill()
                try:
                    *_, last = ["", *process.communicate()[1].strip().splitlines()]
                finally:
                    process.kill()
                if process.returncode:
                    raise RuntimeError(f"Retraining ended with the status {process.returncode}. {last}".strip())
                answer = json.loads(result.read_bytes())
        finally:
            self._running.release()
        if "error" in answer:
            raise UserError(answer["error"])
        self._report("retrained", (done := Retrained(**answer)).detail)
        return done
