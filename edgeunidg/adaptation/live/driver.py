"""Which encoder of `unidg-live` leads, and which steps it takes and keeps. Torch and an export both run on this."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar

from edgeunidg.adaptation.live import guard
from edgeunidg.adaptation.live.lead import Lead
from edgeunidg.adaptation.live.schedule import Schedule
from edgeunidg.types import NOT_FINITE

FULL_SHIFT = 0.1
"""From this shift on, the bank is trusted in full, and the reference is no judge of it."""

Batch = TypeVar("Batch")
Swap = Callable[[], None]


class Undo(Enum):
    """What goes back to where it started."""

    NOTHING = auto()
    WEIGHTS = auto()
    EVERYTHING = auto()


class Adaptable(Protocol[Batch]):
    """A model that queues the frames it would learn from. It holds the tensors, and decides nothing.

    `update`, `rehearse` and `prepare` may be called in another thread, so they change nothing that predicts.
    """

    lead: Lead
    pristine: bool
    """Whether it has nothing to roll back."""

    def known_shift(self) -> float | None:
        """The shift signal, if there are source statistics to measure it from."""

    def recent_wins(self) -> float:
        """The share of the recent checks that the adapted encoder has won."""

    def take_fault(self) -> bool:
        """Whether a prediction was not finite since the last call."""

    def take_batch(self, *, newest: bool) -> Batch | None:
        """The next minibatch, if one has gathered. With `newest`, any frames before the last one are given up."""

    def update(self, batch: Batch) -> guard.Check | None:
        """Take a step. If that changes weights, try them with the source's statistics."""

    def rehearse(self, batch: Batch, shift: float) -> guard.Check:
        """Try the predictions that would follow a step that changed no weight, and so has no drift."""

    def prepare(self, undo: Undo) -> Swap:
        """Returns a quick call that has prediction use what is left of the step's result."""


class _Outcome(NamedTuple):
    trouble: str | None
    undone: Undo
    swap: Swap


class Driver(Generic[Batch]):
    """No step's result predicts anything until the guard has passed it."""

    def __init__(self, model: Adaptable[Batch], budget: float | None) -> None:
        self.schedule: Schedule[_Outcome] = Schedule(budget)
        self._model = model
        self._rollbacks: list[str] = []

    def learn(self) -> None:
        """Start whatever is due, and choose the encoder that leads until the next call."""
        model, schedule = self._model, self.schedule
        if not schedule.busy and model.take_fault() and not model.pristine:  # the source may overflow in fp16
            self._start(partial(self._conclude, NOT_FINITE, Undo.EVERYTHING))
        # Beside prediction, learning that has fallen behind goes on with the newest frames.
        while schedule.due and (batch := model.take_batch(newest=schedule.in_background)):
            self._start(partial(self._step, batch, model.known_shift()))
        model.lead.choose(model.recent_wins())

    def collect(self, *, wait: bool = False) -> None:
        """Predict with a step's result, if it has ended. Call it between two predictions."""
        if outcome := self.schedule.collect(wait=wait):
            outcome.swap()
            self._model.pristine = outcome.undone is Undo.EVERYTHING
            if outcome.trouble:
                self._rollbacks.append(outcome.trouble)

    def take_rollbacks(self) -> list[str]:
        """The reason for each since the last call."""
        reasons, self._rollbacks = self._rollbacks, []
        return reasons

    def close(self) -> None:
        self.schedule.close()
        self.collect()

    def _start(self, job: Callable[[], _Outcome]) -> None:
        self.schedule.start(job)
        if not self.schedule.in_background:
            self.collect()

    def _step(self, batch: Batch, shift: float | None) -> _Outcome:
        """Only what was tried is undone, unless a value is not finite, which may have spread."""
        if check := self._model.update(batch):
            trouble = guard.trouble(check)
            return self._conclude(trouble, Undo.EVERYTHING if trouble == NOT_FINITE else Undo.WEIGHTS)
        # Statistics and the bank rightly overrule the reference in bad weather, so it judges them only in good.
        if shift is not None and shift < FULL_SHIFT:
            return self._conclude(guard.trouble(self._model.rehearse(batch, shift)), Undo.EVERYTHING)
        return self._conclude(None, Undo.NOTHING)

    def _conclude(self, trouble: str | None, cure: Undo) -> _Outcome:
        undone = cure if trouble else Undo.NOTHING
        return _Outcome(trouble, undone, self._model.prepare(undone))
