"""The folder of one predictor's saves."""

import logging
import os
import re
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from edgeunidg.errors import UserError, first_line
from edgeunidg.files import cannot_write, is_still_at, lock_folder, sync_folder, write_whole
from edgeunidg.state.format import Save, Tensors, read
from edgeunidg.state.versions import Versions

log = logging.getLogger(__name__)

_SAVE = re.compile(r"state-([0-9]{8})\.safetensors")
_UNFINISHED = re.compile(r"\.[0-9a-f]{32}(\.safetensors)?")
_KEPT = 2
_FALLBACK = "fallback.safetensors"
_DAMAGE = (OSError, SafetensorError, ValueError, LookupError, TypeError)


class StateFolder:
    """Reading needs no lock, as a save appears whole or not at all. Changing it does."""

    def __init__(self, path: str | os.PathLike[str], version: int | None = None) -> None:
        """The saves are those of one version of the model, by default the current one."""
        self.path = Path(path)
        self.versions = Versions(self.path)
        self.version = self.versions.current() if version is None else version
        self._unlock: Any = None

    @property
    def home(self) -> Path:
        return self.versions.folder(self.version)

    def lock(self) -> None:
        busy = f"{self.path} is in use by another stream. Stop that one, or use another folder."
        descriptor = lock_folder(self.path, busy)
        self._unlock, self._locked = weakref.finalize(self, os.close, descriptor), os.fstat(descriptor)
        for file in self.home.glob(".*"):
            if _UNFINISHED.fullmatch(file.name):
                with suppress(OSError):
                    file.unlink()

    def unlock(self) -> None:
        if self._unlock:
            self._unlock()
        self._unlock = None

    @property
    def held(self) -> bool:
        """Whether we have the lock, and the folder has been neither deleted nor replaced since we took it."""
        return bool(self._unlock) and is_still_at(self.path, self._locked)

    @property
    def frozen(self) -> bool:
        return os.path.exists(self.path / "frozen")  # noqa: PTH110 (Path's may raise)

    def freeze(self, frozen: bool) -> None:
        marker = self.path / "frozen"
        try:
            marker.touch() if frozen else marker.unlink(missing_ok=True)
        except OSError as error:
            raise cannot_write(marker, error) from error
        sync_folder(self.path)

    def saves(self) -> list[Path]:
        """The newest first: by number, as a board without a battery does not know the time."""
        if self.version and not self.home.exists():
            return []
        try:
            return sorted((file for file in self.home.iterdir() if _SAVE.fullmatch(file.name)), reverse=True)
        except OSError as error:
            raise UserError(f"Cannot read the state folder {self.path}: {first_line(error)}. Check it.") from error

    def newest(self) -> Save | None:
        """The newest that is whole. With the lock, each damaged one is set aside."""
        newest = None
        for path in self.saves():
            try:
                save = read(path)
                newest = newest or save
            except FileNotFoundError:
                if newest is None and path not in self.saves():
                    return self.newest()  # a running stream has replaced it
            except PermissionError as error:
                raise UserError(f"Cannot read {path}: {first_line(error)}. Check its permissions.") from error
            except _DAMAGE as error:
                kept = f" It is kept in {self.set_aside([path], 'damaged')}." if self._unlock else ""
                log.warning("%s is damaged (%s), and is passed over.%s", path, first_line(error), kept)
        return newest

    def write(self, content: bytes) -> None:
        """Earlier saves go only once this one is on the disk."""
        self._check_held()
        earlier = self.saves()
        number = int(earlier[0].stem.removeprefix("state-")) + 1 if earlier else 1
        write_whole(self.home / f"state-{number:08d}.safetensors", content)
        for path in earlier[_KEPT - 1 :]:
            with suppress(OSError):
                path.unlink()

    def fallback(self, save: Save | None) -> Tensors | None:
        """The state from before a stretch of unfamiliar pictures, if that save was made during one."""
        try:
            earlier = read(self.home / _FALLBACK) if save else None
        except FileNotFoundError:
            return None
        except _DAMAGE as error:
            log.warning("%s is damaged (%s), and is passed over.", self.home / _FALLBACK, first_line(error))
            return None
        return earlier.tensors if earlier and save and earlier.owner == save.owner else None

    def write_fallback(self, content: bytes) -> None:
        self._check_held()
        write_whole(self.home / _FALLBACK, content)

    def drop_fallback(self) -> None:
        with suppress(OSError):
            (self.home / _FALLBACK).unlink()

    def _check_held(self) -> None:
        if not self.held:
            raise UserError(f"{self.path} has been deleted.")

    def set_aside(self, paths: list[Path], why: str) -> str:
        """By renaming, which needs no room. The oldest goes first, so that being cut short leaves the newest."""
        assert self._unlock
        taken = {file.name.split(".")[0] for file in self.home.iterdir()}
        prefix = next(name for number in range(1, len(taken) + 2) if (name := f"{why}-{number}") not in taken)
        for path in sorted(paths):
            try:
                path.rename(path.with_name(f"{prefix}.{path.name}"))
            except OSError as error:
                raise cannot_write(path, error) from error
        sync_folder(self.home)
        return f"{self.home / prefix}.*"
