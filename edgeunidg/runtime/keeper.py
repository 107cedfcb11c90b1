"""Keeping what a stream learns: resuming from its state folder, and saving to it without holding the stream up."""

import logging
import math
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from torch import Tensor

from edgeunidg.adaptation.state import Stateful
from edgeunidg.errors import UserError
from edgeunidg.files import check_writable
from edgeunidg.runtime.predictor import Predictor
from edgeunidg.runtime.saved import Owner, Save, StateFolder

log = logging.getLogger(__name__)

SAVE_EVERY_S = 600.0
_CHORES_S = 0.2
_WAIT_S = 5.0  # for a learning step to end by itself


def restore(parts: Stateful, save: Save) -> None:
    try:
        parts.load_lasting(save.tensors)
    except ValueError as error:
        raise UserError(f"{save.path} does not fit: {error} Use the timm release that it was learnt with.") from error


class Keeper:
    def __init__(self, path: str | os.PathLike[str], owner: Owner, every: float, *, freeze: bool) -> None:
        if not 0 < every < math.inf:
            raise UserError(f"The time between saves is {every}. Give seconds above 0, such as 600.")
        self._folder, self._owner, self._every, self._freeze = StateFolder(path), owner, every, freeze
        if not freeze:
            check_writable(self._folder.path / "state", full_is_fine=True)
        self._folder.lock()
        self._predictor: Any = None
        self._writer = ThreadPoolExecutor(1, "edgeunidg-save")
        self._writing: Future[None] | None = None
        self._failing = False
        try:
            self._save = self._folder.newest()
            if self._save:
                self._save.owner.check(owner, self._folder.path)
            elif freeze:
                raise UserError(f"{path} holds no state to freeze. Stream without --freeze first.")
        except BaseException:
            self._folder.unlock()
            raise

    def resume(self, predictor: Predictor) -> None:
        if self._save:
            restore(predictor, self._save)
        predictor.frozen = self._freeze or self._folder.frozen
        if self._save or predictor.frozen:
            frozen = " It is frozen, and learns nothing." * predictor.frozen
            log.info("Resuming from %s after %d steps.%s", self._folder.path, predictor.adapter.steps, frozen)
        self._predictor, self._save = predictor, None
        self._saved_steps: int | None = predictor.adapter.steps
        self._saved_calls: int | None = predictor.calls
        self._chores_at, self._due_at = 0.0, time.monotonic() + self._every

    def chores(self) -> str | None:
        """Call it between predictions. Returns why saving has begun to fail, if it has."""
        now, predictor = time.monotonic(), self._predictor
        if now < self._chores_at or (self._writing and not self._writing.done()):
            return None
        self._chores_at = now + _CHORES_S
        trouble = self._finish_writing()
        if (frozen := self._freeze or self._folder.frozen) != predictor.frozen:
            log.info("The state is frozen." if frozen else "The state is no longer frozen.")
            predictor.frozen = frozen
            self._start_writing()
        elif now >= self._due_at + _WAIT_S * predictor.adapter.busy:
            self._due_at = now + self._every
            if predictor.adapter.steps != self._saved_steps or predictor.adapter.busy:  # else spare the flash
                self._start_writing()
        return trouble

    def close(self) -> None:
        try:
            if self._predictor:
                self._finish_writing()
                self._start_writing()
                self._finish_writing()
        finally:
            self._predictor = None
            self._writer.shutdown()
            self._folder.unlock()

    def _start_writing(self) -> None:
        predictor = self._predictor
        if predictor.calls == self._saved_calls:
            return
        predictor.adapter.finish_learning()
        tensors = {name: tensor.detach().to("cpu", copy=True) for name, tensor in predictor.lasting().items()}
        self._saved_steps, self._saved_calls = predictor.adapter.steps, predictor.calls
        self._writing = self._writer.submit(self._write, tensors)

    def _write(self, tensors: dict[str, Tensor]) -> None:
        # An infinite entropy marks an empty slot of a bank.
        if any(x.isnan().any() or (x.isinf().any() and "entropies" not in name) for name, x in tensors.items()):
            raise UserError("What has been learnt is not finite. Give a lower --lr.")
        self._folder.write(self._owner, {name: tensor.contiguous() for name, tensor in tensors.items()})

    def _finish_writing(self) -> str | None:
        writing, self._writing = self._writing, None
        if writing is None:
            return None
        failed_before, self._failing = self._failing, False
        try:
            writing.result()
        except UserError as error:
            self._failing, self._saved_steps, self._saved_calls = True, None, None
            if not failed_before:
                log.warning("The state was not saved, and the earlier save stands. %s", error)
                return str(error)
        if failed_before and not self._failing:
            log.info("The state is being saved again.")
        return None
