"""The user's labelled pictures, as ordinary class folders. Only whoever holds the state folder changes them.

Characters that a folder's name cannot hold are percent-encoded. `class-changes.json` lists the `changes` to the classes
in order, each with its `time` and the names `before` and `after`, of which one is null for an added or deleted class.
One that deleted or `merged` a class lists its `examples`. `confirmed.json` has the `ids` of the examples that a person
has checked. `classes.json`, at the top of the state, lets the command line check a label while nothing runs: it has the
classes of the `model`, its `changes_known`, and those `declared` in the settings.
"""

import math
import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from edgeunidg.data.folders import find_images
from edgeunidg.errors import UserError, about_field, some, suggest
from edgeunidg.files import cannot_write, sync_folder, write_whole
from edgeunidg.pictures.decoding import read_image
from edgeunidg.teaching.classes import (
    ClassChange,
    GivenClasses,
    as_label,
    folder_name,
    likely_meant,
    name_after,
    name_since,
    read_changes,
    read_confirmed,
    restorable,
    spelt,
    united,
    write_changes,
    write_confirmed,
)
from edgeunidg.teaching.pictures import ID, Picture, make_id, read_origin
from edgeunidg.teaching.trash import Trash
from edgeunidg.types import Example, Origin

FOLDER = "examples"
_CHANGES, _CONFIRMED = "class-changes.json", "confirmed.json"


class Examples:
    """Nothing is made on the disk before the first change, and a change is on the disk when its method returns."""

    def __init__(self, state: Path, room_mb: float = math.inf) -> None:
        self.path, self._room_mb = state / FOLDER, room_mb
        self._given, self.trash = GivenClasses(), Trash(state)
        self._files: dict[Path, tuple[tuple[int, int], Example]] = {}
        self._stamp: object = None
        self.changes: tuple[ClassChange, ...] = ()
        self.classes: tuple[str, ...] = ()
        self.confirmed: frozenset[str] = frozenset()
        """The ids of those whose label a person has looked at again, and found right."""
        self.by_id: dict[str, Example] = {}
        """From the oldest to the newest. It is replaced, and never changed."""
        self.refresh()

    def refresh(self) -> bool:
        """Take in what has been added, moved or deleted by hand. Returns whether the folder has been touched."""
        if (stamp := self._read_stamp()) == self._stamp:
            return False
        self._stamp, self.changes = stamp, read_changes(self.path / _CHANGES)
        self.confirmed = read_confirmed(self.path / _CONFIRMED)
        known, files = self._files, {}
        for path in find_images(self.path) if self.path.is_dir() else ():
            if path.parent != self.path:
                with suppress(FileNotFoundError):  # moved this moment
                    files[path] = known[path] if path in known and known[path][0] == _mark(path) else self._read(path)
        self._files = files
        self._index()
        return True

    def take_classes(self, given: GivenClasses) -> None:
        self._given = given
        self._index()

    def find(self, id: str) -> Example:
        if id not in self.by_id:
            raise UserError(f"There is no example or question {id!r}. List them, and give one's id.")
        return self.by_id[id]

    def add(self, picture: Picture, label: object, who: str | None) -> Example:
        """If it is there already, its label changes."""
        if picture.id in self.by_id:
            return self.relabel(picture.id, label, who)
        name = self._class_for(label)
        content = replace(picture, origin=replace(picture.origin, who=who, taught=self._now())).png()
        if self.share_of_room(len(content)) > 1:
            raise UserError(
                f"The examples in {self.path} fill their {self._room_mb:g} MB, and this one was not kept. "
                "Withdraw some, or raise --examples-room."
            )
        write_whole(path := self.path / folder_name(name) / f"{picture.id}.png", content)
        self._files[path] = self._read(path)
        self._changed()
        return self.by_id[picture.id]

    def relabel(self, id: str, label: object, who: str | None) -> Example:
        """It becomes the newest example, and a teacher model's becomes this person's."""
        example, name = self.find(id), self._class_for(label)
        if name != example.label:
            self._confirm(self.confirmed - {id})
        origin = read_origin(path := self._move(id, example.path, name))
        if origin != Origin(origin.time):  # or the file is the user's own, and only its time changes
            write_whole(path, Picture(read_image(path), replace(origin, who=who, taught=self._now())).png())
        else:
            with suppress(OSError):
                path.touch()
        self._files[path] = self._read(path)
        self._changed()
        return self.by_id[id]

    def confirm(self, id: str) -> None:
        self._confirm(self.confirmed | {self.find(id).id})

    def withdraw(self, id: str, *, restorably: bool = False) -> Example:
        example = self.find(id)
        self._confirm(self.confirmed - {id})
        if restorably:
            self.trash.put(id, example.path)
        self._delete({id})
        self._changed()
        return example

    def restore(self, id: str, label: object) -> Example:
        """From the trash."""
        if not (file := self.trash.files().get(id)):
            raise UserError("That picture is no longer kept. Load the pictures again.")
        self._move(id, file, self._class_for(label))
        self._changed()
        return self.by_id[id]

    def add_class(self, label: object) -> None:
        if spelt(name := as_label(label), self.classes) in self.classes:
            return
        if name_after(name, self.changes) in (None, name):
            return self._record(ClassChange(None, name))
        # In the settings that name still means the class that had it first, so this one starts under another.
        used = {*self.classes, *(x.before for x in self.changes)}
        key = next(key for number in count(2) if (key := f"{name} ({number})") not in used)
        self._record(ClassChange(None, key), ClassChange(key, name))

    def rename_class(self, label: object, to: object, *, may_merge: bool = True) -> None:
        """Onto another class, that merges the two."""
        before = self._existing(label)
        with about_field("to"):
            after = spelt(as_label(to), [name for name in self.classes if name != before])
        if after == before:
            return
        if (merged := after in self.classes) and not may_merge:
            raise UserError(f"There is a class {after!r} already. Choose another name, or merge the two.", field="to")
        own = self._of_class(before)
        self._record(ClassChange(before, after, merged, examples=tuple(own) if merged else ()))
        self._move_all(own, after)

    def delete_class(self, label: object) -> None:
        """Its examples go to the trash."""
        own = self._of_class(name := self._existing(label))
        self._record(ClassChange(name, None, examples=tuple(own)))
        try:
            for id, file in own.items():
                self.trash.put(id, file)
            self._delete(own)
        finally:
            self._stamp = None
            self.refresh()

    def restore_class(self, label: object) -> None:
        """As if it had never been merged or deleted. An example that has since been given another label keeps that."""
        rows = restorable(self.changes)
        if (name := spelt(as_label(label), list(rows))) not in rows:
            cure = suggest(name, list(rows)) or " Only a merged or deleted one can be, until its name is used again."
            raise UserError(f"The class {name!r} cannot be restored.{cure}")
        changes, gone = list(self.changes), self.changes[rows[name]]
        if gone.after:
            files = self._of_class(name_after(gone.after, changes[rows[name] + 1 :]))
        else:
            files = {id: file for id, file in self.trash.files().items() if id not in self.by_id}
        self._move_all({id: files[id] for id in gone.examples if id in files}, name)
        changes[rows[name]] = ClassChange(None, name, time=gone.time)  # versions count the changes, so none may go
        self._keep_changes(changes)

    def share_of_room(self, more: int = 0) -> float:
        """That they take, with so many `more` bytes."""
        return (sum(size for (_, size), _ in self._files.values()) + more) / 1e6 / self._room_mb

    def _class_for(self, label: object) -> str:
        """A class answers to its earlier names too, as a door contact may go on sending one."""
        if (name := spelt(as_label(label), self.classes)) in self.classes:
            return name
        earlier = spelt(name, list(dict.fromkeys(x.before for x in self.changes if x.before)))
        if (later := name_after(earlier, self.changes)) is None:
            self._record(ClassChange(None, earlier))
            return earlier
        if later in self.classes:
            return later
        if meant := likely_meant(name, self.classes):
            raise UserError(
                f"There is no class {name!r}. Did you mean {meant!r}? If it is a new class, add that class first."
            )
        return name

    def _existing(self, label: object) -> str:
        if (name := spelt(as_label(label), self.classes)) not in self.classes:
            cure = suggest(name, self.classes) or f" The classes are {some(self.classes) or 'yet to be named'}."
            raise UserError(f"There is no class {name!r}.{cure}")
        return name

    def _of_class(self, name: str | None) -> dict[str, Path]:
        return {id: example.path for id, example in self.by_id.items() if example.label == name}

    def _move_all(self, files: Mapping[str, Path], name: str) -> None:
        try:
            for id, file in files.items():
                self._move(id, file, name)
        finally:
            self._changed()

    def _move(self, id: str, old: Path, name: str) -> Path:
        """By one renaming, so that a kill leaves it in one class or the other."""
        new = self.path / folder_name(name) / f"{id}{old.suffix}"
        try:
            new.parent.mkdir(parents=True, exist_ok=True)
            old.replace(new)
        except OSError as error:
            raise cannot_write(new, error) from error
        self._files.pop(old, None)
        self._files.pop(new, None)
        self._delete({id})  # any copies that were put into other classes by hand
        self._files[new] = self._read(new)
        sync_folder(new.parent)
        _tidy(old.parent)
        return new

    def _delete(self, ids: Collection[str]) -> None:
        for path in [path for path, (_, example) in self._files.items() if example.id in ids]:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise cannot_write(path, error) from error
            del self._files[path]
            _tidy(path.parent)

    def _record(self, *changes: ClassChange) -> None:
        self._keep_changes([*self.changes, *(replace(change, time=self._now()) for change in changes)])

    def _keep_changes(self, changes: Sequence[ClassChange]) -> None:
        write_changes(self.path / _CHANGES, changes)
        self.changes = tuple(changes)
        self._changed()

    def _confirm(self, ids: frozenset[str]) -> None:
        if ids != self.confirmed:
            write_confirmed(self.path / _CONFIRMED, ids)
            self.confirmed = ids

    def _changed(self) -> None:
        self._stamp = self._read_stamp()
        self._index()

    def _index(self) -> None:
        examples = sorted((example for _, example in self._files.values()), key=lambda x: (_when(x), x.id))
        labels = sorted({example.label for example in examples})
        self.classes = united(self._given.after(self.changes), labels)
        names = {label: spelt(label, self.classes) for label in labels}
        self.by_id = {x.id: Example(x.id, names[x.label], x.path, self._renamed(x.origin)) for x in examples}

    def _renamed(self, origin: Origin) -> Origin:
        """With the present names of the labels that models gave it, or an audit would count as wrong after a rename."""
        if not self.changes or self.changes[-1].time <= origin.time:
            return origin
        predicted, frozen, answer = (
            name and name_since(name, self.changes, origin.time)
            for name in (origin.predicted, origin.frozen, origin.model_label)
        )
        return replace(origin, predicted=predicted, frozen=frozen, model_label=answer)

    def _now(self) -> float:
        """Later than every example, though a box without a battery may have lost the time."""
        newest = next(map(_when, reversed(self.by_id.values())), 0.0)
        return max(time.time(), newest + 1e-3)

    def _read(self, path: Path) -> tuple[tuple[int, int], Example]:
        within = path.relative_to(self.path)
        id = path.stem if ID.fullmatch(path.stem) else make_id(os.fsencode(within))
        return _mark(path), Example(id, unquote(within.parts[0]), path, read_origin(path))

    def _read_stamp(self) -> object:
        """Differs once a file has come or gone."""
        with suppress(OSError), os.scandir(self.path) as entries:
            return {entry.name: entry.stat().st_mtime_ns for entry in entries}
        return {}


def _mark(path: Path) -> tuple[int, int]:
    file = path.stat()
    return file.st_mtime_ns, file.st_size


def _when(example: Example) -> float:
    return example.origin.taught or example.origin.time


def _tidy(folder: Path) -> None:
    sync_folder(folder)
    with suppress(OSError):  # only if it is empty
        folder.rmdir()
