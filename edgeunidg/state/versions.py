"""The retrained versions of a predictor's model. The model as it was given is version 0, and is not kept here.

`versions/current` holds the number of the one that runs. `versions/N/` holds its model file, its export if version 0
was one or had no model, its own saves, and its `Version` as `version.json`.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from edgeunidg.errors import UserError, check_format, first_line
from edgeunidg.files import cannot_write, lock_folder, sync_folder, write_whole
from edgeunidg.state.format import from_another_model

FORMAT_VERSION = 1
MODEL = "model.safetensors"
NO_MODEL = "none"
"""Stands for the fingerprint of version 0 where a site has started from classes alone."""
_KEPT = 5


class Version(BaseModel):
    format_version: int = FORMAT_VERSION
    base: str
    """The fingerprint of version 0."""
    previous: int
    """The version that it was trained from."""
    labels: dict[str, str]
    """Of the examples that it was trained on, by id."""
    changes_known: int = 0
    """How many changes had been made to the classes by then."""
    time: float
    detail: str


class Versions:
    """A version appears whole, and only then can become the current one. So a crash at any point loses nothing."""

    def __init__(self, state: Path) -> None:
        self.state, self.path = state, state / "versions"

    def current(self) -> int:
        try:
            return int((self.path / "current").read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return 0
        except (OSError, ValueError) as error:
            raise self._damaged(self.path / "current", error) from error

    def choose(self, number: int) -> None:
        if number and number not in self.numbers():
            raise UserError(f"{self.state} has no version {number}. Choose from {[0, *self.numbers()]}.")
        if number or self.path.exists():
            write_whole(self.path / "current", f"{number}\n")

    def revert(self) -> int:
        """To the version before the current one, which is returned."""
        if not (current := self.current()):
            raise UserError(f"The model in {self.state} is not a retrained one, so there is nothing to go back to.")
        self.choose(earlier := self.line(current)[1])
        return earlier

    def numbers(self) -> list[int]:
        return sorted(
            int(file.parent.name) for file in self.path.glob("*/version.json") if file.parent.name.isdecimal()
        )

    def line(self, number: int) -> list[int]:
        """That version, and those that it came from as far as they are kept. The last is 0."""
        if number and (previous := self.read(number).previous) in self.numbers() and previous < number:
            return [number, *self.line(previous)]
        return [number, 0] if number else [0]

    def folder(self, number: int) -> Path:
        """Each version has saves of its own."""
        return self.path / str(number) if number else self.state

    def labels(self, number: int) -> dict[str, str]:
        return self.read(number).labels if number else {}

    def read(self, number: int) -> Version:
        path = self.folder(number) / "version.json"
        try:
            about = json.loads(path.read_bytes())
            check_format(path, about["format_version"], FORMAT_VERSION)
            return Version.model_validate(about)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise self._damaged(path, error) from error

    def check(self, number: int, fingerprint: str) -> None:
        if number and self.read(number).base != fingerprint:
            raise from_another_model(self.state)

    @contextmanager
    def alone(self) -> Iterator[None]:
        descriptor = lock_folder(self.path, f"{self.state} is being retrained already. Wait for that to end.")
        try:
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def adding(self, version: Version) -> Iterator[Path]:
        """Yields the folder to fill, which then becomes the current version. Call it when `alone`."""
        numbers, unfinished = self.numbers(), self.path / ".unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        write_whole(unfinished / "version.json", version.model_dump_json(indent=1))
        yield unfinished
        folder = self.folder(number := max(numbers, default=0) + 1)
        try:
            shutil.rmtree(folder, ignore_errors=True)  # it is no version, as it has no description
            unfinished.rename(folder)
        except OSError as error:
            raise cannot_write(folder, error) from error
        sync_folder(self.path)
        self.choose(number)
        for old in set(numbers[: 1 - _KEPT]) - {version.previous}:
            shutil.rmtree(self.folder(old), ignore_errors=True)

    def _damaged(self, path: Path, error: Exception) -> UserError:
        return UserError(
            f"Cannot read {path}: {first_line(error)}. To go on with the model as it was given, run "
            f"`edgeunidg state revert {self.state} --to 0`."
        )
