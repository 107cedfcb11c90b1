"""Slow work in another process, at a low priority: retraining, and building a TensorRT engine."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pkgutil import resolve_name
from tempfile import TemporaryFile
from typing import Any

from edgeunidg.errors import UserError

# It imports what this process would, and nothing from the folder that it happens to be in.
_PROGRAM = """
import sys
sys.path[:] = sys.argv[2:]
from edgeunidg.jobs import give_way, work
give_way()
work(sys.argv[1])
"""


def give_way() -> None:
    """Lower this process's priority. Threads inherit it, so call this before torch starts any."""
    if hasattr(os, "nice"):
        os.nice(15)


def work(order: str) -> None:
    """The job's side. If its parent dies, the next line that it sends ends it."""
    pipe, sys.stdout = sys.stdout, sys.stderr

    def send(**message: Any) -> None:
        pipe.write(json.dumps(message) + "\n")
        pipe.flush()

    function, arguments, reports = json.loads(order)
    if reports:
        arguments["progress"] = lambda share: send(progress=share)
    try:
        send(result=resolve_name(function)(**arguments))
    except UserError as error:
        send(error=str(error))


class Job:
    """Calls a function in a new process. Not by `multiprocessing`, which would run the user's own script again."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self.closed = False

    def run(self, title: str, function: str, progress: Callable[[float], None] | None = None, **arguments: Any) -> Any:
        """`function` is a `module:name`, and gets `progress` too if there is one. `title` names the work in errors."""
        order = json.dumps([function, arguments, progress is not None], default=str)
        command = [sys.executable, "-c", _PROGRAM, order, *sys.path]
        with (
            TemporaryFile() as log,
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as process,
        ):
            self._process = process
            try:
                for line in () if self.closed else process.stdout or ():
                    message = json.loads(line) if line.startswith(b'{"') and line.endswith(b"\n") else {}
                    if progress and "progress" in message:
                        progress(message["progress"])
                    if "error" in message:
                        raise UserError(message["error"])
                    if "result" in message:
                        return message["result"]
            finally:
                process.kill()
            log.seek(0)
            *_, last = ["", *log.read().decode(errors="replace").strip().splitlines()]
            raise RuntimeError(f"{title} ended with the status {process.wait()}. {last}".strip())

    def close(self) -> None:
        """Any thread may call this. It kills what runs."""
        self.closed = True
        if process := self._process:
            process.kill()
            process.wait()


threads_job: ContextVar[Job] = ContextVar("threads_job")
"""Whoever starts a thread may set this in it, so as to be able to end the thread's slow work."""
