"""`unidg-live`: UniDG for a camera. docs/methods.md gives the reason for each part."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from edgeunidg.adaptation import guard
from edgeunidg.adaptation.base import Adapter
from edgeunidg.adaptation.engine import CPU
from edgeunidg.adaptation.evidence import Evidence
from edgeunidg.adaptation.follower import TorchFollower, copy_all
from edgeunidg.adaptation.learner import Learner, Lesson
from edgeunidg.adaptation.novelty import Novelty, push
from edgeunidg.adaptation.prototypes import Scores
from edgeunidg.adaptation.schedule import Schedule
from edgeunidg.adaptation.shift import Shift, source_prototypes
from edgeunidg.adaptation.smoothing import Smoother

log = logging.getLogger(__name__)

PARTS = frozenset(
    {
        *("correction", "class-mix", "doubt", "gradients", "margin", "prior", "pull"),
        *("evidence", "bank", "novelty", "patience", "counting"),
    }
)
_FULL_SHIFT = 0.1  # from here on, the bank is trusted in full


class _Outcome(NamedTuple):
    frames: int
    trouble: str | None
    swap: Callable[[], None]


class UniDGLive(Adapter):
    """Predicts each frame on its own, and hands the new ones to a `Learner` whenever a batch has gathered.

    Prediction has its own copy of all that the learner changes, so the two can run side by side.
    """

    learns_apart = True
    fleeting = (*Lesson._fields, "tally", "taken", "novelty")
    parts: ClassVar[frozenset[str]] = PARTS
    """An ablation leaves one out."""

    def _set_up(self) -> None:
        model, engine, source, learning = self._model, self._engine, self._model.statistics, self._learning
        device, (classes, width) = engine.device, model.head.weight.shape
        self._adapts = source is not None or bool(model.batch_norms())
        if not self._adapts:
            log.warning(
                "This model has no BatchNorm and no source statistics, so it stays frozen. Import it with --data."
            )
        self._encoder = self._follower or TorchFollower(model, engine, self.batch_size)
        self._head, self._frozen_head = engine.place(model.head), engine.place(model.head)
        self._learner = Learner(model, engine, self._lr, learning.gradients, self.parts)
        self._schedule: Schedule[_Outcome] = Schedule(device, learning.budget)
        self._scores = Scores(*map(torch.clone, self._learner.prototypes.scores))
        self._shift = Shift(model, device)
        self._evidence = Evidence(source_prototypes(model))
        self._smoother = Smoother(classes, device)
        centre = torch.zeros(width) if source is None else source.centre
        self._novelty = Novelty(centre.to(device), patient="patience" in self.parts)
        rows = learning.batch + self.batch_size + 1
        self._ring = Lesson(
            self._own_filled("images", (rows, *model.blank(1).shape[1:]), 0, device, torch.uint8),
            self._own_filled("frozen", (rows, width), 0, device),
            self._own_filled("adapted", (rows, width), 0, device),
            self._own_filled("beliefs", (rows, classes), 0, device),
            self._own_filled("new", (rows,), 0, device),
        )
        self._tally = self._own_filled("tally", (2,), 0, device, torch.int64)  # one read tells the host both
        self._admitted, self._faults = self._tally
        self._taken = self._own_filled("taken", (), 0, CPU, torch.int64)
        self._at_source = self._own_filled("at_source", (), 1, CPU, torch.bool)
        self._run_predict, self._run_learn = engine.pair(self._predict, self._reference), self._learner.step

    def step(self, images: Tensor) -> Tensor:
        if not self._adapts:
            return self._frozen_head(self._reference(images))
        self._collect()
        # This cuts the overhead of many tiny operations, but would have a compiled encoder compiled again.
        with torch.inference_mode(not self._engine.compiled):
            logits = self._run_predict(images)
        admitted, faults = self._tally.tolist()
        if faults and not self._at_source and not self.busy:  # the source model itself may overflow in fp16
            self._start(None)
        size = self._learning.batch
        while admitted - int(self._taken) >= size and self._schedule.due:
            # A learner that has fallen behind goes on with the newest frames.
            self._taken.fill_(admitted if self._schedule.beside else int(self._taken) + size)
            self._start(self._lesson())
        return logits

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        frozen_logits = self._frozen_head(frozen := self._reference(images))
        if not self._adapts:
            return frozen_logits
        z = self._encoder(images)
        logits = self._blend(z, frozen_logits, self._evidence.alone(frozen, z), self._shift.level)
        return torch.where(logits.isfinite().all(1, keepdim=True), logits, frozen_logits)

    @property
    def busy(self) -> bool:
        return self._schedule.busy

    @property
    def learn_seconds(self) -> float:
        return self._schedule.seconds

    def finish_learning(self) -> None:
        self._collect(wait=True)

    def close(self) -> None:
        self._schedule.close()
        self._collect()

    def state_dict(self) -> dict[str, Tensor]:
        self._collect(wait=True)
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._collect(wait=True)
        super().load_state_dict(state)
        self._publish(self._encoder.prepare(self._model))

    def reset(self) -> None:
        self._collect(wait=True)
        super().reset()
        self._publish(self._encoder.prepare(self._model))

    def _capture(self, images: Tensor) -> None:
        if self._adapts:
            self._run_predict = self._engine.capture_pair(self._predict, self._reference, images)
            self._run_learn = self._engine.capture(self._learner.step, *self._lesson())

    @torch.no_grad()
    def _predict(self, images: Tensor, reference: Callable[[], Tensor]) -> Tensor:
        z, frozen = self._encoder(images), reference()
        frozen_logits = self._frozen_head(frozen)
        weight = self._evidence(frozen, z) if "evidence" in self.parts else 0.5
        logits = self._blend(z, frozen_logits, weight, self._shift(frozen))
        finite = logits.isfinite().all(1)
        logits = torch.where(finite[:, None], logits, frozen_logits)
        self._faults.copy_((~finite & frozen_logits.isfinite().all(1)).sum())
        admitted, new = self._novelty.admit(images, frozen, finite)
        if "novelty" not in self.parts:
            admitted = finite
        if "counting" not in self.parts:
            new = admitted
        beliefs = torch.where(new[:, None], self._smoother(logits, new), logits.softmax(1))
        push(self._admitted, admitted, *zip(self._ring, Lesson(images, frozen, z, beliefs, new.float()), strict=True))
        return logits

    def _blend(self, z: Tensor, frozen_logits: Tensor, weight: Tensor | float, shift: Tensor) -> Tensor:
        logits = frozen_logits.lerp(self._head(z), weight)
        if "bank" not in self.parts:
            return logits
        return self._scores.blend(logits, z, weight * (shift[:, None] / _FULL_SHIFT).clamp(max=1))

    def _lesson(self) -> Lesson:
        """A copy of the frames that were taken last."""
        numbers = torch.arange(-self._learning.batch, 0, device=self._engine.device) + int(self._taken)
        slots = numbers % (len(self._ring.images) - 1)
        return Lesson(*(column[slots] for column in self._ring))

    def _start(self, lesson: Lesson | None) -> None:
        self._schedule.start(partial(self._learn, lesson))
        if not self._schedule.beside:
            self._collect()

    def _learn(self, lesson: Lesson | None) -> _Outcome:
        """Without a lesson, only roll back. This may be in another thread, so it touches nothing that predicts."""
        trouble = guard.trouble(*self._run_learn(*lesson).tolist()) if lesson else guard.NOT_FINITE
        if trouble:
            self._learner.roll_back()
        return _Outcome(len(lesson.images) if lesson else 0, trouble, self._encoder.prepare(self._model))

    def _collect(self, *, wait: bool = False) -> None:
        if (outcome := self._schedule.collect(wait=wait)) is None:
            return
        self._publish(outcome.swap)
        if outcome.frames:
            self._count_step(outcome.frames)
        self._at_source.fill_(outcome.trouble is not None)
        if outcome.trouble:
            self._evidence.reset()
            self._ring.adapted.copy_(self._ring.frozen)
            self._rollbacks.append(outcome.trouble)

    def _publish(self, swap: Callable[[], None]) -> None:
        swap()
        learnt = [*self._model.head.parameters(), *self._learner.prototypes.scores]
        copy_all([*self._head.parameters(), *self._scores], learnt)
