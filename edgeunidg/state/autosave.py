"""Resuming from a state folder, and saving to it without holding prediction up."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from edgeunidg.backends.base import Backend
from edgeunidg.errors import UserError
from edgeunidg.files import check_writable
from edgeunidg.state.folder import StateFolder
from edgeunidg.state.format import Crops, Owner, Save, Tensors, encode
from edgeunidg.state.versions import NO_MODEL

log = logging.getLogger(__name__)

_POLL_S = 0.2
_WAIT_S = 5.0  # for a learning step to end by itself


def restore(backend: Backend, save: Save) -> None:
    try:
        backend.restore(save.tensors)
    except ValueError as error:
        raise UserError(f"{save.path} does not fit: {error} Use the timm release that it was learnt with.") from error


class Autosave:
    """It takes the folder at once, so that a mistake shows before the backend is made."""

    _backend: Backend

    def __init__(self, folder: StateFolder, owner: Owner, crops: Crops, every: float, *, freeze: bool) -> None:
        self._folder, self._owner, self._every, self._always_frozen, path = folder, owner, every, freeze, folder.path
        if not freeze:
            check_writable(path / "state", full_is_fine=True)
        self._save = self._take_folder()
        if freeze and not (self._save or folder.version or owner.model == NO_MODEL):
            self._folder.unlock()
            raise UserError(f"{path} holds no state to freeze. Stream without --freeze first.")
        self._crops = self._checked(crops)
        self._marked = self._folder.frozen
        self._writer = ThreadPoolExecutor(1, "edgeunidg-save")
        self._writing: Future[None] | None = None
        self._failing, self._poll_at, self._saved_steps = False, 0.0, 0
        self.fallback: Tensors | None = None
        """A state to go back to, which is kept beside the saves while there is one."""
        self._saved_fallback: Tensors | None = None
        self.changed = False
        """Whether the backend has adapted since the last save. Whoever makes it adapt sets this."""

    @property
    def frozen(self) -> bool:
        return self._always_frozen or self._marked

    def resume(self, backend: Backend) -> Tensors | None:
        """Returns the fallback."""
        if self._save:
            restore(backend, self._save)
        self._saved_steps = backend.progress().steps
        if self._save or self.frozen:
            frozen = " It is frozen, and learns nothing." * self.frozen
            log.info("Resuming from %s after %d steps.%s", self._folder.path, self._saved_steps, frozen)
        self.fallback = self._saved_fallback = self._folder.fallback(self._save)
        self._backend, self._save, self._due_at = backend, None, time.monotonic() + self._every
        return self.fallback

    def move(self, crops: Crops) -> None:
        """Their owner has moved them on the same scene, so the next run has nothing to warn of."""
        self.changed |= crops != self._crops and bool(self._saved_steps) and not self.frozen
        self._crops = crops

    def poll(self) -> str | None:
        """Call it between predictions. Returns why saving has begun to fail, if it has."""
        now = time.monotonic()
        if now < self._poll_at or (self._writing and not self._writing.done()):
            return None
        self._poll_at = now + _POLL_S
        trouble, progress = self._finish_writing(), self._backend.progress()
        if not self._folder.held:
            return self._take_folder_again() or trouble
        if (marked := self._folder.frozen) != self._marked and not self._always_frozen:
            log.info("The state is %s: %s.", "frozen" if marked else "no longer frozen", self._folder.path)
            self._marked = marked
            self._start_writing()
        elif now >= self._due_at + _WAIT_S * progress.busy:
            self._due_at = now + self._every
            if progress.steps != self._saved_steps or progress.busy or self._failing:  # else spare the flash
                self._start_writing()
        return trouble

    def switch(self, version: int, owner: Owner, backend: Backend) -> Tensors | None:
        """Save what this version has learnt, and resume another. If that raises, nothing has changed."""
        other = StateFolder(self._folder.path, version)
        if save := other.newest():
            save.owner.check(owner, other.path)
            restore(backend, save)
        self._finish_writing()
        self._start_writing()
        self._finish_writing()
        self._folder.version, self._owner, self._backend, self.changed = version, owner, backend, False
        self._saved_steps = backend.progress().steps
        self.fallback = self._saved_fallback = other.fallback(save)
        return self.fallback

    def close(self) -> None:
        try:
            if hasattr(self, "_backend"):
                self._finish_writing()
                self._failing = False  # so that the last failure is told, whatever came before
                trouble = None if self._folder.held else self._take_folder_again()
                if not trouble and not self._writing:
                    self._start_writing()
                if trouble := trouble or self._finish_writing():
                    log.warning("The state was not saved at the end, and any earlier save stands. %s", trouble)
        finally:
            self._writer.shutdown()
            self._folder.unlock()

    def _take_folder(self) -> Save | None:
        self._folder.lock()
        try:
            if save := self._folder.newest():
                save.owner.check(self._owner, self._folder.path)
        except BaseException:
            self._folder.unlock()
            raise
        return save

    def _take_folder_again(self) -> str | None:
        self._folder.unlock()
        try:
            self._take_folder()
            self._folder.freeze(self._marked)
        except UserError as error:
            self._poll_at = time.monotonic() + _WAIT_S
            return self._failed(error)
        log.warning("%s was deleted. It has been made again, with what is learnt so far.", self._folder.path)
        self.changed = True
        self._start_writing()
        return None

    def _checked(self, crops: Crops) -> Crops:
        """Those to save: a caller that does not know its own leaves the earlier ones."""
        earlier = self._save.crops if self._save else {}
        if crops and earlier and not set(crops.values()) >= set(earlier.values()):
            name, then = next((name, crop) for name, crop in earlier.items() if crop not in crops.values())
            now = crops.get(name) or ("not among the crops" if name or len(crops) > 1 else next(iter(crops.values())))
            log.warning(
                "The state in %s was learnt with the crop %s%s, which is now %s. If that is another scene, run "
                "`edgeunidg state reset`.",
                *(self._folder.path, then, f" for {name}" * bool(name), now),
            )
        return crops or earlier

    def _start_writing(self) -> None:
        if self.changed:
            tensors = self._backend.state()
            self._saved_steps, self.changed = self._backend.progress().steps, False
            self._writing = self._writer.submit(self._write, tensors, self.fallback)

    def _write(self, tensors: Tensors, fallback: Tensors | None) -> None:
        # An infinite entropy marks an empty slot of a bank.
        if any(np.isnan(x).any() or (np.isinf(x).any() and "entropies" not in name) for name, x in tensors.items()):
            raise UserError("What has been learnt is not finite. Give a lower --lr.")
        if fallback and fallback is not self._saved_fallback:
            self._folder.write_fallback(encode(self._owner, fallback, self._crops))
        self._folder.write(encode(self._owner, tensors, self._crops))
        if not fallback:
            self._folder.drop_fallback()
        self._saved_fallback = fallback

    def _finish_writing(self) -> str | None:
        writing, self._writing = self._writing, None
        if writing is None:
            return None
        try:
            writing.result()
        except UserError as error:
            return self._failed(error)
        if self._failing:
            log.info("The state is being saved again.")
        self._failing = False
        return None

    def _failed(self, error: UserError) -> str | None:
        first, self._failing, self.changed = not self._failing, True, True
        return str(error) if first else None
