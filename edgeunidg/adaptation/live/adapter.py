"""`unidg-live`: UniDG for a camera. docs/methods.md gives the reason for each part."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from edgeunidg.adaptation.adapter import Adapter
from edgeunidg.adaptation.engine import CPU, Frozen, pair
from edgeunidg.adaptation.live.driver import FULL_SHIFT, Driver, Swap
from edgeunidg.adaptation.live.guard import Check, checked_rows
from edgeunidg.adaptation.live.parts import Parts
from edgeunidg.adaptation.live.prototypes import Scores
from edgeunidg.adaptation.live.pseudo_labels import PseudoLabels
from edgeunidg.adaptation.live.queue import FrameQueue, Minibatch
from edgeunidg.adaptation.live.updater import Updater
from edgeunidg.adaptation.replica import TorchReplica, copy_all
from edgeunidg.adaptation.shift import Shift, source_prototypes
from edgeunidg.config import MAX_BATCH_SIZE

log = logging.getLogger(__name__)


class Verdict(NamedTuple):
    """On each of some frames: its logits, whether to learn from it, and with what pseudo-label and weight."""

    logits: Tensor
    admitted: Tensor
    beliefs: Tensor
    new: Tensor


class UniDGLive(Adapter):
    """`step` predicts each frame and queues the new ones. To its `Driver` it is an `Adaptable`.

    Prediction has its own copy of all that the updater changes, so the two can run side by side.
    """

    per_frame = learns_apart = True
    parts: ClassVar[Parts] = Parts()

    def _set_up(self) -> None:
        model, engine, source, learning = self._model, self._engine, self._model.statistics, self._learning
        device, (classes, width), parts = engine.device, model.head.weight.shape, self.parts
        self._adapts = source is not None or bool(model.batch_norms())
        if not self._adapts:
            log.warning(
                "This model has no BatchNorm and no source statistics, so it stays frozen. Import it with --data."
            )
        self._encoder = self._replica or TorchReplica(model, engine, self.batch_size)
        self._head, self._frozen_head = engine.place(model.head), engine.place(model.head)
        self._updater = self._part("learner", Updater(model, engine, self._lr, learning.gradients, parts))
        self._scores = Scores(*map(torch.clone, self._updater.prototypes.scores))
        self._shift = self._part("shift", Shift(model, device))
        self._evidence = self._part("evidence", parts.evidence(source_prototypes(model), not model.batch_norms()))
        self._recentring = None if model.batch_norms() else parts.recentring(source_prototypes(model))
        self._pseudo_labels = self._part("smoother", PseudoLabels(classes, device))
        centre = torch.zeros(width) if source is None else source.centre
        self._novelty = self._part("novelty", parts.novelty(centre.to(device)))
        self._queue = self._part("queue", FrameQueue(model, learning.batch))
        self._at_source = self._filled("at_source", (), 1, CPU, torch.bool)
        self._faulty = self._filled("faulty", (), 0, device, torch.bool, persistent=False)
        self._offered = torch.ones(MAX_BATCH_SIZE, dtype=torch.bool, device=device)  # an input of the captured step
        self._driver = Driver(self, learning.budget)
        self._unpublished = 0  # frames, of a step under way
        self._run_step, self._run_learn = pair(self._step, self._reference), self._updater.step

    def step(self, images: Tensor, offered: Tensor | None = None) -> Tensor:
        if not self._adapts:
            return self._frozen_head(self._reference(images))
        self._driver.collect()
        self._offered[: len(images)] = True if offered is None else offered
        # This cuts the overhead of many tiny operations, but would have a compiled encoder compiled again.
        with torch.inference_mode(not self._engine.compiled):
            return self._run_step(images)

    def learn(self) -> None:
        self._novelty.forget()
        self._driver.learn()

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        frozen = self._reference(images)
        if not self._adapts:
            return self._frozen_head(frozen)
        own = self._encode(images)
        return self._alone(frozen, frozen if own is None else own, self._scores, self._shift.latest)

    @property
    def busy(self) -> bool:
        return self._driver.schedule.busy

    @property
    def learn_seconds(self) -> float:
        return self._driver.schedule.seconds

    def finish_learning(self) -> None:
        self._driver.collect(wait=True)

    def drop_waiting(self) -> None:
        self._queue.reset()

    def close(self) -> None:
        self._driver.close()

    def take_rollbacks(self) -> list[str]:
        return self._driver.take_rollbacks()

    def snapshot(self) -> dict[str, Tensor]:
        self.finish_learning()
        return super().snapshot()

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.finish_learning()
        super().restore(state)
        self._publish(self._encoder.prepare(self._model))

    def reset(self) -> None:
        self.finish_learning()
        super().reset()
        self._publish(self._encoder.prepare(self._model))

    @property
    def pristine(self) -> bool:
        return bool(self._at_source)

    @pristine.setter
    def pristine(self, value: bool) -> None:
        self._at_source.fill_(value)

    def known_shift(self) -> float | None:
        return None if self._model.statistics is None else float(self._shift.latest)

    def take_fault(self) -> bool:
        if fault := bool(self._faulty):
            self._faulty.zero_()
        return fault

    def take_batch(self, *, newest: bool) -> Minibatch | None:
        return self._queue.take(newest=newest)

    def update(self, batch: Minibatch) -> Check | None:
        self._unpublished = len(batch.images)
        if (z := self._run_learn(*batch)) is None:
            return None
        return self._check(z, self._model.head(z), batch.frozen[checked_rows(len(batch.images))])

    @torch.no_grad()
    def rehearse(self, batch: Minibatch, shift: float) -> Check:
        rows, updater = checked_rows(len(batch.images)), self._updater
        frozen = batch.frozen[rows]
        z = frozen if updater.holds_encoder else self._engine.encode(self._model, batch.images[rows])
        logits = self._alone(frozen, z, updater.prototypes.scores, frozen.new_full((1,), shift))
        return self._check(frozen, logits, frozen)

    def prepare(self, *, undo: bool) -> Swap:
        frames, self._unpublished = self._unpublished, 0
        if undo:
            self._updater.roll_back()
        encoder = self._encoder.prepare(self._model)
        self._engine.wait()  # so that the budget counts the step's whole time

        def swap() -> None:
            self._publish(encoder)
            if frames:
                self._count_step(frames)
            if undo:
                self._evidence.reset()
                self._queue.roll_back()

        return swap

    def _capture(self, images: Tensor) -> None:
        if self._adapts:
            # Not as a branch of the graph: the reference has run already, to decide what is offered.
            self._run_step = self._engine.capture_pair(self._step, partial(self._reference), images)
            self._run_learn = self._engine.capture(self._updater.step, *self._queue.last_taken())

    @torch.no_grad()
    def _step(self, images: Tensor, reference: Frozen) -> Tensor:
        own, frozen = self._encode(images), reference()
        z = frozen if own is None else own
        logits, admitted, beliefs, new = self._judge(images, frozen, z, self._offered[: len(images)])
        self._queue.push(admitted, Minibatch(images, frozen, z, beliefs, new))
        return logits

    def _encode(self, images: Tensor) -> Tensor | None:
        """None where the encoder never changes, and so is the reference."""
        return None if self._updater.holds_encoder else self._encoder(images)

    def _judge(self, images: Tensor, frozen: Tensor, z: Tensor, offered: Tensor) -> Verdict:
        frozen_logits = self._frozen_head(frozen)
        logits = self._blend(z, frozen_logits, partial(self._evidence, frozen), self._scores, self._shift(frozen))
        finite = logits.isfinite().all(1)
        logits = torch.where(finite[:, None], logits, frozen_logits)
        self._faulty.logical_or_((~finite & frozen_logits.isfinite().all(1)).any())
        admitted, new = self._novelty.admit(images, frozen, finite & offered)
        return Verdict(logits, admitted, self._pseudo_labels(logits, new), new.float())

    def _alone(self, frozen: Tensor, z: Tensor, bank: Scores, shift: Tensor) -> Tensor:
        frozen_logits = self._frozen_head(frozen)
        logits = self._blend(z, frozen_logits, partial(self._evidence.alone, frozen), bank, shift)
        return torch.where(logits.isfinite().all(1, keepdim=True), logits, frozen_logits)

    def _blend(
        self, z: Tensor, frozen_logits: Tensor, evidence: Callable[[Tensor], Tensor], bank: Scores, shift: Tensor
    ) -> Tensor:
        corrected = self._recentring(z, bank) if self._recentring else z
        logits = frozen_logits.lerp(self._head(corrected), weight := evidence(corrected))
        return bank.blend(logits, z, weight * (shift[:, None] / FULL_SHIFT).clamp(max=1))

    def _check(self, z: Tensor, logits: Tensor, frozen: Tensor) -> Check:
        return Check._make(x.detach().cpu().numpy() for x in (z, logits, frozen, self._frozen_head(frozen)))

    def _publish(self, swap: Swap) -> None:
        swap()
        learnt = [*self._model.head.parameters(), *self._updater.prototypes.scores]
        copy_all([*self._head.parameters(), *self._scores], learnt)
