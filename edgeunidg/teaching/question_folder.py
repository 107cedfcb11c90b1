"""The questions as files, which a person can move into the examples' class folders."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from edgeunidg.errors import UserError
from edgeunidg.files import cannot_write, write_whole
from edgeunidg.teaching.pictures import ID, Picture

FOLDER = "questions"


def read_questions(state: Path) -> list[Picture]:
    found = []
    for path in _files(state).values():
        with suppress(UserError, OSError):  # it is nobody's work, and another will take its place
            found.append(Picture.read(path))
    return found


def write_questions(state: Path, waiting: Sequence[Picture]) -> None:
    """In the place of those that are there."""
    files = _files(state)
    for picture in waiting:
        if not files.pop(picture.id, None):
            write_whole(state / FOLDER / f"{picture.id}.png", picture.png())
    for path in files.values():
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise cannot_write(path, error) from error


def _files(state: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((state / FOLDER).glob("*.png")) if ID.fullmatch(path.stem)}
