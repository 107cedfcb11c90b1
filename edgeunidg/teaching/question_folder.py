"""The queue of questions as files, which a person can move into the examples' class folders."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from edgeunidg.errors import UserError
from edgeunidg.files import write_whole
from edgeunidg.teaching.pictures import ID, Picture

log = logging.getLogger(__name__)

FOLDER = "questions"
_EVERY_S = 30.0


class QuestionFolder:
    def __init__(self, state: Path) -> None:
        self._path, self._failing = state / FOLDER, False
        self._writer, self._due_at = ThreadPoolExecutor(1, "edgeunidg-questions"), time.monotonic() + _EVERY_S

    def read(self) -> list[Picture]:
        found = []
        for path in self._files().values():
            with suppress(UserError, OSError):  # it is nobody's work, and another will take its place
                found.append(Picture.read(path))
        return found

    def keep(self, waiting: Callable[[], list[Picture]]) -> None:
        """Call it often. It writes seldom, and in a thread."""
        if time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + _EVERY_S
            self._writer.submit(self._write, waiting())

    def close(self, waiting: list[Picture]) -> None:
        self._writer.shutdown()
        self._write(waiting)

    def _files(self) -> dict[str, Path]:
        return {path.stem: path for path in sorted(self._path.glob("*.png")) if ID.fullmatch(path.stem)}

    def _write(self, waiting: list[Picture]) -> None:
        files = self._files()
        try:
            for picture in waiting:
                if not files.pop(picture.id, None):
                    write_whole(self._path / f"{picture.id}.png", picture.png())
            for path in files.values():
                path.unlink(missing_ok=True)
            self._failing = False
        except (UserError, OSError) as error:
            if not self._failing:
                log.warning("The questions were not saved. %s", error)
            self._failing = True
