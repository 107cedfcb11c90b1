"""Training in another process, at a low priority."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from tempfile import TemporaryFile
from typing import Any

from edgeunidg.errors import UserError

# It imports what this process would, and nothing from the folder that it happens to be in.
_PROGRAM = """
import sys
sys.path[:] = sys.argv[2:]
from edgeunidg.runtime.jobs import give_way, work
give_way()
from edgeunidg.runtime.retrain_job import main
work(main, sys.argv[1])
"""


def give_way() -> None:
    """Lower this process's priority. Threads inherit it, so call this before torch starts any."""
    if hasattr(os, "nice"):
        os.nice(15)


def work(main: Callable[..., Any], arguments: str) -> None:
    """The job's side. If its parent dies, the next line that it sends ends it."""
    pipe, sys.stdout = sys.stdout, sys.stderr

    def send(**message: Any) -> None:
        pipe.write(json.dumps(message) + "\n")
        pipe.flush()

    try:
        send(result=main(**json.loads(arguments), progress=lambda share: send(progress=share)))
    except UserError as error:
        send(error=str(error))


class Job:
    """Calls the retraining's `main`. Not by `multiprocessing`, which would run the user's own script again."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self.closed = False

    def run(self, progress: Callable[[float], None], **arguments: Any) -> Any:
        command = [sys.executable, "-c", _PROGRAM, json.dumps(arguments, default=str), *sys.path]
        with (
            TemporaryFile() as log,
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as process,
        ):
            self._process = process
            try:
                for line in () if self.closed else process.stdout or ():
                    message = json.loads(line) if line.startswith(b'{"') and line.endswith(b"\n") else {}
                    if "progress" in message:
                        progress(message["progress"])
                    if "error" in message:
                        raise UserError(message["error"])
                    if "result" in message:
                        return message["result"]
            finally:
                process.kill()
            log.seek(0)
            *_, last = ["", *log.read().decode(errors="replace").strip().splitlines()]
            raise RuntimeError(f"Training ended with the status {process.wait()}. {last}".strip())

    def close(self) -> None:
        """Any thread may call this. It kills what runs."""
        self.closed = True
        if process := self._process:
            process.kill()
            process.wait()
