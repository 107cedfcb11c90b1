"""`unidg-live`: UniDG for a camera. docs/methods.md gives the reason for each part."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from edgeunidg.adaptation.adapter import Adapter
from edgeunidg.adaptation.engine import CPU, Encoder
from edgeunidg.adaptation.live.driver import FULL_SHIFT, Driver, Swap, Undo
from edgeunidg.adaptation.live.guard import Check, checked_rows
from edgeunidg.adaptation.live.lead import Features, Lead, filled, was_read
from edgeunidg.adaptation.live.parts import Parts
from edgeunidg.adaptation.live.prototypes import Scores
from edgeunidg.adaptation.live.pseudo_labels import PseudoLabels
from edgeunidg.adaptation.live.queue import FrameQueue, Minibatch
from edgeunidg.adaptation.live.updater import Updater
from edgeunidg.adaptation.replica import TorchReplica, copy_all
from edgeunidg.adaptation.shift import Shift, source_prototypes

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
        self.lead = Lead(self._filled("leader", (2,), 0, CPU, torch.int64, persistent=False).numpy())
        self._driver = Driver(self, learning.budget)
        self._unpublished = 0  # frames, of a step under way
        self._run_encoder: Encoder = self._encoder
        self._run_step, self._run_learn = self._step, self._updater.step

    def step(self, images: Tensor) -> Tensor:
        return self.decide(images, self.read(images), images.new_ones(len(images), dtype=torch.bool))

    @torch.no_grad()
    def read(self, images: Tensor) -> Features:
        """The first half of `step`."""
        self._driver.collect()
        adapted = self._run_encoder if self._adapts and not self._updater.holds_encoder else None
        return self.lead.read(torch, images, self._reference, adapted)

    def decide(self, images: Tensor, features: Features, offered: Tensor) -> Tensor:
        """The second half. It chooses what to learn from among the frames that are `offered`."""
        if not self._adapts:
            return self._frozen_head(features.frozen)
        with torch.inference_mode():  # which cuts the overhead of many tiny operations
            return self._run_step(images, *features, offered)

    def learn(self) -> None:
        self._novelty.forget()
        self._driver.learn()

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        frozen = self._reference(images)
        if not self._adapts:
            return self._frozen_head(frozen)
        z = frozen if self._updater.holds_encoder else self._run_encoder(images)
        return self._alone(frozen, z, self._scores, self._shift.latest)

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

    def recent_wins(self) -> float:
        return self._evidence.recent_wins()

    def take_fault(self) -> bool:
        if fault := bool(self._faulty):
            self._faulty.zero_()
        return fault

    def take_batch(self, *, newest: bool) -> Minibatch | None:
        return self._queue.take(newest=newest)

    def update(self, batch: Minibatch) -> Check | None:
        self._unpublished = len(batch.images)
        frozen = self._for_margin(batch)
        if (z := self._run_learn(*batch, *frozen)) is None:
            return None
        return self._check(z, self._model.head(z), frozen[0][checked_rows(len(frozen[0]))])

    @torch.no_grad()
    def rehearse(self, batch: Minibatch, shift: float) -> Check:
        rows, updater = checked_rows(len(batch.images)), self._updater
        frozen = z = batch.adapted[rows]
        if not updater.holds_encoder:
            frozen, z = self._reference(batch.images[rows]), self._engine.encode(self._model, batch.images[rows])
        logits = self._alone(frozen, z, updater.prototypes.scores, frozen.new_full((1,), shift))
        return self._check(frozen, logits, frozen)

    def prepare(self, undo: Undo) -> Swap:
        frames, self._unpublished = self._unpublished, 0
        if undo is not Undo.NOTHING:
            self._updater.undo_weights()
        if undo is Undo.EVERYTHING:
            self._updater.undo_statistics_and_bank()
        encoder = self._encoder.prepare(self._model)
        self._engine.wait()  # so that the budget counts the step's whole time

        def swap() -> None:
            self._publish(encoder)
            if frames:
                self._count_step(frames)
            if undo is Undo.EVERYTHING:
                self._evidence.reset()
                self._queue.reset()

        return swap

    def _capture(self, images: Tensor) -> None:
        if self._adapts:
            engine, frozen, batch = self._engine, self._reference(images), self._queue.last_taken()
            if not self._updater.holds_encoder:
                with torch.no_grad():  # as it will be run, or a compiled one would be compiled again
                    self._run_encoder = engine.capture_encoder(self._encoder, images)
            offered = images.new_ones(len(images), dtype=torch.bool)
            self._run_step = engine.capture(self._step, images, frozen, frozen, offered)
            self._run_learn = engine.capture(self._updater.step, *batch, *self._for_margin(batch))

    @torch.no_grad()
    def _for_margin(self, batch: Minibatch) -> list[Tensor]:
        return [self._reference(batch.images[self._updater.sample(batch.new)])] if self._updater.trains else []

    @torch.no_grad()
    def _step(self, images: Tensor, frozen: Tensor, adapted: Tensor, offered: Tensor) -> Tensor:
        logits, admitted, beliefs, new = self._judge(images, frozen, adapted, offered)
        self._queue.push(admitted, Minibatch(images, filled(torch, adapted, frozen), beliefs, new))
        return logits

    def _judge(self, images: Tensor, frozen: Tensor, z: Tensor, offered: Tensor) -> Verdict:
        """Where one encoder has not read a frame, the other's features stand in."""
        checked, shift = was_read(frozen) & was_read(z), self._shift(frozen)
        frozen, z = filled(torch, frozen, z), filled(torch, z, frozen)
        frozen_logits = self._frozen_head(frozen)
        logits = self._blend(z, frozen_logits, partial(self._evidence, frozen, checked), self._scores, shift)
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
