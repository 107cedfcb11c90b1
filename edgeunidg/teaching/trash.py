"""Deleted examples, which are kept for a while so that deleting can be undone."""

import time
from contextlib import suppress
from pathlib import Path

from edgeunidg.files import cannot_write, sync_folder

FOLDER = "deleted"
KEPT_S = 7 * 86400


class Trash:
    def __init__(self, state: Path) -> None:
        self._path = state / FOLDER

    def put(self, id: str, file: Path) -> None:
        kept = self._path / f"{id}{file.suffix}"
        try:
            self._path.mkdir(exist_ok=True)
            file.replace(kept)
        except OSError as error:
            raise cannot_write(kept, error) from error
        with suppress(OSError):
            kept.touch()
        sync_folder(self._path)

    def files(self) -> dict[str, Path]:
        """By id."""
        return {file.stem: file for file in self._path.glob("*")}

    def drop_old(self) -> None:
        for file in self.files().values():
            with suppress(OSError):
                if time.time() - file.stat().st_mtime > KEPT_S:
                    file.unlink()
