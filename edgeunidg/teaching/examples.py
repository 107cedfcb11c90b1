"""The user's labelled pictures, as ordinary class folders. The disk is the only record, so anyone may change it."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from edgeunidg.data.classes import ClassNames
from edgeunidg.data.folders import find_images, is_hidden
from edgeunidg.errors import UserError
from edgeunidg.files import cannot_write, sync_folder, write_whole
from edgeunidg.pictures.decoding import read_image
from edgeunidg.teaching.pictures import ID, Picture, make_id, read_origin
from edgeunidg.types import Example

FOLDER = "examples"
FOLDS = 3
"""Retraining tests itself on this many parts of the new examples."""
_UNSAFE = re.compile(r'^\.|[/\\:*?"<>|]|%(?=[0-9A-Fa-f]{2})|\.$')  # on some file system, or as a name


def as_label(label: object) -> str:
    """A number stands for its digits."""
    text = str(label).strip()
    if isinstance(label, bool) or not (isinstance(label, str) or hasattr(label, "__index__")):
        raise UserError(f"The label is of the type {type(label).__name__}. Give a class's name as text.")
    if not (text and text.isprintable() and len(_folder_name(text).encode()) <= 200):
        raise UserError(f"{text[:40]!r} cannot be a label. Give a short name on one line.")
    return text


def spelt(label: str, classes: Sequence[str]) -> str:
    """As the class that it names is, if it names one."""
    return label if (index := ClassNames(classes).find(label)) is None else classes[index]


def spell(examples: Iterable[Example], classes: Sequence[str]) -> tuple[list[Example], tuple[str, ...]]:
    """The examples with their labels so spelt, and the classes with the new ones after them."""
    examples, names, known = list(examples), dict[str, str](), list(classes)
    for label in sorted({example.label for example in examples}):
        if (name := names.setdefault(label, spelt(label, known))) not in known:
            known.append(name)
    return [x if names[x.label] == x.label else replace(x, label=names[x.label]) for x in examples], tuple(known)


def check_enough(new: int, state: Path) -> None:
    if new < FOLDS:
        raise UserError(f"Retraining needs {FOLDS} new examples, to test on, and {state} has {new}. Teach more.")


def _when(example: Example) -> float:
    return example.origin.taught or example.origin.time


def _folder_name(label: str) -> str:
    name = _UNSAFE.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", label)
    return f"%{ord(name[0]):02X}{name[1:]}" if is_hidden(name) else name


class ExampleFolder:
    """Nothing is made on the disk before the first example. A file changes its label by one renaming."""

    def __init__(self, state: Path, room_mb: float = float("inf")) -> None:
        self.path, self._room_mb = state / FOLDER, room_mb
        self._read: dict[tuple[Path, int, int], Example] = {}

    def stamp(self) -> object:
        """Differs once a file has come or gone."""
        with suppress(OSError), os.scandir(self.path) as entries:
            return {entry.name: entry.stat().st_mtime_ns for entry in entries}
        return {}

    def examples(self) -> dict[str, Example]:
        """By id, from the oldest to the newest."""
        found = {}
        for path in find_images(self.path) if self.path.is_dir() else ():
            if path.parent != self.path:
                with suppress(FileNotFoundError):  # withdrawn this moment
                    key = path, (file := path.stat()).st_mtime_ns, file.st_size
                    found[key] = self._read.get(key) or self._example(path)
        self._read = found
        return {example.id: example for example in sorted(found.values(), key=lambda x: (_when(x), x.id))}

    def add(self, picture: Picture, label: str, who: str | None) -> Example:
        """If it is there already, its label changes."""
        if picture.id in self.examples():
            return self.relabel(picture.id, label, who)
        content = replace(picture, origin=replace(picture.origin, who=who, taught=time.time())).png()
        if self.share_of_room(len(content)) > 1:
            raise UserError(
                f"The examples in {self.path} fill their {self._room_mb:g} MB, and this one was not kept. "
                "Withdraw some, or raise --examples-room."
            )
        write_whole(path := self.path / _folder_name(label) / f"{picture.id}.png", content)
        return self._example(path)

    def share_of_room(self, more: int = 0) -> float:
        """That they took when they were last listed, with so many `more` bytes."""
        return (sum(size for *_, size in self._read) + more) / 1e6 / self._room_mb

    def relabel(self, id: str, label: str, who: str | None = None) -> Example:
        """A teacher model's example becomes this person's."""
        old = (example := self.find(id)).path
        new = self.path / _folder_name(label) / f"{id}{old.suffix}"
        try:
            new.parent.mkdir(exist_ok=True)
            old.replace(new)
        except OSError as error:
            raise cannot_write(new, error) from error
        sync_folder(new.parent)
        self._left(old.parent)
        if example.by_model:
            write_whole(new, Picture(read_image(new), replace(example.origin, who=who, taught=time.time())).png())
        return self._example(new)

    def withdraw(self, id: str) -> Example:
        example = self.find(id)
        try:
            example.path.unlink()
        except OSError as error:
            raise cannot_write(example.path, error) from error
        self._left(example.path.parent)
        return example

    def find(self, id: str) -> Example:
        if example := self.examples().get(id):
            return example
        raise UserError(f"There is no example or question {id!r}. List them, and give one's id.")

    def _example(self, path: Path) -> Example:
        within = path.relative_to(self.path)
        id = path.stem if ID.fullmatch(path.stem) else make_id(os.fsencode(within))
        return Example(id, unquote(within.parts[0]), path, read_origin(path))

    @staticmethod
    def _left(folder: Path) -> None:
        sync_folder(folder)
        with suppress(OSError):  # only if it is empty
            folder.rmdir()
