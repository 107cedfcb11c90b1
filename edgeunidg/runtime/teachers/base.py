"""What every teacher shares: a thread of its own, a budget of time, and a limit on its answers."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar

from edgeunidg.config import PredictorConfig
from edgeunidg.errors import first_line
from edgeunidg.teaching.commands import Answer, TakeBack
from edgeunidg.teaching.learner import Learner
from edgeunidg.types import Example

MOST_ANSWERS = 2000
_IDLE_S = 0.2

Report = Callable[[str, str], None]
"""Takes an event's kind and detail."""


class Teacher(ABC):
    """`start` has it work in a thread of its own. A benchmark calls `work` itself."""

    head_start: ClassVar[float] = 0.0
    """The seconds that it may work at first, before its budget applies."""
    a_turn: ClassVar[int] = 1
    """The pictures that it looks at in one turn."""
    _turn: ClassVar[threading.Lock] = threading.Lock()
    """All of a site's teachers share one budget of time."""

    def __init__(self, name: str, learner: Learner, config: PredictorConfig, report: Report) -> None:
        self._name, self._learner, self._config, self._report = name, learner, config, report
        self._full, self._closed, self._free = False, threading.Event(), self.head_start
        self._thread = threading.Thread(target=self._run, name="edgeunidg-teacher", daemon=True)
        self.asked, self.seconds = 0, 0.0
        """The site's pictures that it has looked at, and the time that all its looking took."""
        self.trouble: str | None = None
        """Why it has stopped."""

    @abstractmethod
    def work(self, most: int = a_turn) -> bool:
        """Take one turn, of so many pictures at the most. Returns whether there was anything to do."""

    @property
    def holds_up(self) -> bool:
        """Whether a recording should wait for it, as that would otherwise end before anything is taught."""
        return False

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while not self._closed.is_set():
            if not self._turn.acquire(timeout=_IDLE_S):
                continue
            try:
                started = time.monotonic()
                worked = self.work()
                spent = time.monotonic() - started
                if worked and self._free > 0:
                    self._free -= spent
                else:
                    self._closed.wait(spent * (1 / self._config.teacher_budget - 1))
            except Exception as error:  # the stream must go on without it
                if not self._closed.is_set():
                    self.trouble = f"{self._name} has stopped: {first_line(error)}"
                    self._report("teacher-failed", self.trouble)
                return
            finally:
                self._turn.release()
            self._closed.wait(0.001 if worked else _IDLE_S)  # and the lock goes to another

    def _give(self, answers: Iterable[Answer]) -> None:
        if commands := list(answers):
            self._learner.do(*commands)

    def _take_back(self, examples: Iterable[Example]) -> None:
        if commands := [TakeBack(example.id) for example in examples]:
            self._learner.do(*commands)

    def _has_room(self) -> bool:
        answers = sum(example.by_model for example in self._learner.snapshot.examples.values())
        full = answers >= MOST_ANSWERS or self._learner.share_of_room() >= 0.5
        if full and not self._full:
            detail = f"{self._name} has given {answers} answers, and leaves the rest of the room to people"
            self._report("teacher", detail)
        self._full = full
        return not full
