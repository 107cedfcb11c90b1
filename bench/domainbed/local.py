"""Running jobs on this machine, in processes of their own, so that a crash costs one job."""

import logging
import multiprocessing
import signal
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import torch

from edgeunidg.bench.domainbed.jobs import Job, Result, execute
from edgeunidg.runtime.allocator import keep_freed_memory


class Local:
    def __init__(self, parallel: int) -> None:
        self._parallel = parallel
        self._processes: dict[Any, Any] = {}

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[Job, Result], None, None]:
        waiting, busy = deque(jobs), dict[Any, Job]()
        while waiting or busy:
            while waiting and len(busy) < self._parallel:
                pipe = next((pipe for pipe in self._processes if pipe not in busy), None) or self._start()
                busy[pipe] = job = waiting.popleft()
                with suppress(OSError):  # a dead worker shows when its answer is read
                    pipe.send((job, job.key()))
            for pipe in wait(list(busy)):
                yield busy.pop(pipe), self._receive(pipe)

    def close(self) -> None:
        for pipe in list(self._processes):
            self._end(pipe)

    def _start(self) -> Any:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        threads = max(1, torch.get_num_threads() // self._parallel)
        self._processes[ours] = context.Process(target=_work, args=(theirs, threads))
        self._processes[ours].start()
        theirs.close()
        return ours

    def _receive(self, pipe: Any) -> Result:
        try:
            result = pipe.recv()
        except (EOFError, OSError):
            self._processes[pipe].join(5)
            return {"error": f"Its process died with status {self._end(pipe)}. If that is -9, memory may have run out."}
        if "error" in result and "CUDA" in result["error"]:  # such an error may poison the process
            self._end(pipe)
        return result

    def _end(self, pipe: Any) -> int:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()
        return process.exitcode


def _work(pipe: Connection, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the sweep to handle
    logging.getLogger("edgeunidg").setLevel(logging.WARNING)
    keep_freed_memory()
    torch.set_num_threads(threads)
    with suppress(EOFError, OSError):
        while True:
            pipe.send(execute(*pipe.recv()))
