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
sys.path[:] = sys.argv[3:]
from edgeunidg.runtime.jobs import give_way, work
give_way()
from importlib import import_module
work(import_module("edgeunidg.runtime." + sys.argv[1]).main, sys.argv[2])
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
    """Calls `main` of a module of this package. Any thread may read `progress`, or `kill` it."""

    def __init__(self, module: str, **arguments: Any) -> None:
        self._command = [sys.executable, "-c", _PROGRAM, module, json.dumps(arguments, default=str), *sys.path]
        self._process: subprocess.Popen[bytes] | None = None
        self.progress, self._killed = 0.0, False

    def run(self) -> Any:
        answer: dict[str, Any] = {}
        with (
            TemporaryFile() as log,
            subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as process,
        ):
            self._process = process
            try:
                for line in () if self._killed else process.stdout or ():
                    answer |= json.loads(line) if line.startswith(b'{"') and line.endswith(b"\n") else {}
                    self.progress = answer.get("progress", 0.0)
                    if "error" in answer:
                        raise UserError(answer["error"])
                    if "result" in answer:
                        return answer["result"]
            finally:
                process.kill()
            log.seek(0)
            *_, last = ["", *log.read().decode(errors="replace").strip().splitlines()]
            raise RuntimeError(f"Training ended with the status {process.wait()}. {last}".strip())

    def kill(self) -> None:
        self._killed = True
        if process := self._process:
            process.kill()
            process.wait()
