"""The names of classes: what can be one, and the record of those that a user has added, renamed and deleted."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from edgeunidg.data.classes import ClassNames, loosen
from edgeunidg.data.folders import is_hidden
from edgeunidg.errors import UserError, check_format, first_line
from edgeunidg.files import write_whole

FORMAT_VERSION = 1
Parsed = TypeVar("Parsed")
_GIVEN = "classes.json"
_LONGEST = 200  # bytes, as a folder's name
_SHORTEST_SLIP = 4  # letters: cat and car are two things
_UNSAFE = re.compile(r'^\.|[/\\:*?"<>|]|%(?=[0-9A-Fa-f]{2})|\.$')  # on some file system, or as a name


def as_label(label: object) -> str:
    """A number stands for its digits."""
    text = str(label).strip()
    if isinstance(label, bool) or not (isinstance(label, str) or hasattr(label, "__index__")):
        raise UserError(f"The label is of the type {type(label).__name__}. Give a class's name as text.")
    if not (text and text.isprintable() and len(folder_name(text).encode()) <= _LONGEST):
        raise UserError(f"{text[:40]!r} cannot be a label. Give a short name on one line.")
    return text


def folder_name(label: str) -> str:
    name = _UNSAFE.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", label)
    return f"%{ord(name[0]):02X}{name[1:]}" if is_hidden(name) else name


def spelt(label: str, classes: Sequence[str]) -> str:
    """As the class that it names is, if it names one."""
    return label if (index := ClassNames(classes).find(label)) is None else classes[index]


def united(known: Iterable[str], others: Iterable[str]) -> tuple[str, ...]:
    """The known classes, and after them those of the others that name none."""
    classes = list(dict.fromkeys(known))
    for name in others:
        if spelt(name, classes) not in classes:
            classes.append(name)
    return tuple(classes)


def likely_meant(label: str, classes: Sequence[str]) -> str | None:
    """The class of which this is probably a slip of typing. Names that differ in a number are meant to."""
    typed = loosen(label)
    candidates = {
        name: original
        for original in classes
        if len(name := loosen(original)) >= _SHORTEST_SLIP
        and abs(len(name) - len(typed)) <= 1
        and re.findall(r"\d+|\b\w$", name) == re.findall(r"\d+|\b\w$", typed)
    }
    close = get_close_matches(typed, candidates, n=1, cutoff=0.75)
    return candidates[close[0]] if close else None


@dataclass(frozen=True)
class ClassChange:
    """Without a name before, the class was added. Without one after, it was deleted."""

    before: str | None
    after: str | None
    merged: bool = False
    """Whether `after` was a class already."""
    time: float = 0.0
    examples: tuple[str, ...] = ()
    """The ids of those that the class had, if it was merged or deleted."""

    @property
    def removes(self) -> bool:
        return self.merged or self.after is None


def name_after(name: str, changes: Iterable[ClassChange]) -> str | None:
    """What a class is called after these changes. One that is deleted and added again is itself again."""
    deleted = False
    for change in changes:
        if deleted:
            deleted = not (change.before is None and change.after == name)
        elif change.before == name:
            name, deleted = change.after or name, change.after is None
    return None if deleted else name


def name_since(name: str, changes: Iterable[ClassChange], time: float) -> str:
    """The present name of what was called so at that time. A class that has been deleted keeps its last."""
    for change in changes:
        if change.time > time and change.before == name:
            name = change.after or name
    return name


def called(key: str, changes: Sequence[ClassChange], classes: Sequence[str]) -> str:
    """The present name of a class that the settings give. They mean the first class that had that name."""
    names = list(dict.fromkeys([*(x.before for x in changes if x.before), *classes]))
    return spelt(name_after(spelt(key, names), changes) or key, classes)


def key_of(name: str, changes: Sequence[ClassChange]) -> str:
    """What the settings must give for the class that is now called so."""
    earlier = (x.before for x in changes if x.before and not x.removes)
    return next((key for key in (name, *earlier) if name_after(key, changes) == name), name)


def restorable(changes: Sequence[ClassChange]) -> dict[str, int]:
    """The merged and deleted classes whose names have not been used again, each with the row of its change."""
    rows: dict[str, int] = {}
    for row, change in enumerate(changes):
        if change.before:
            rows.pop(change.before, None)
            rows.pop(change.after or "", None)
            if change.removes:
                rows[change.before] = row
    return rows


@dataclass(frozen=True)
class GivenClasses:
    """Those that do not come from the examples."""

    model: tuple[str, ...] = ()
    changes_known: int = 0
    """How many changes had been made when the model was trained. It has the names from then."""
    declared: tuple[str, ...] = ()
    """In the settings."""

    def of_model(self, changes: Sequence[ClassChange]) -> list[str | None]:
        return [name_after(name, changes[self.changes_known :]) for name in self.model]

    def after(self, changes: Sequence[ClassChange]) -> tuple[str, ...]:
        """What has become of them, and then of the classes that were added."""
        declared = [name_after(spelt(name, self.model), changes) for name in self.declared]
        added = [name_after(x.after, changes[row + 1 :]) for row, x in enumerate(changes) if x.after and not x.before]
        return united(filter(None, self.of_model(changes)), filter(None, [*declared, *added]))


def read_changes(path: Path) -> tuple[ClassChange, ...]:
    return _read(path, lambda about: TypeAdapter(tuple[ClassChange, ...]).validate_python(about["changes"])) or ()


def write_changes(path: Path, changes: Iterable[ClassChange]) -> None:
    _write(path, {"changes": list(map(vars, changes))})


def read_confirmed(path: Path) -> frozenset[str]:
    return _read(path, lambda about: TypeAdapter(frozenset[str]).validate_python(about["ids"])) or frozenset()


def write_confirmed(path: Path, ids: Iterable[str]) -> None:
    _write(path, {"ids": sorted(ids)})


def read_given(state: Path) -> GivenClasses:
    """Those of the last predictor that used this folder."""
    return _read(state / _GIVEN, TypeAdapter(GivenClasses).validate_python) or GivenClasses()


def write_given(state: Path, given: GivenClasses) -> None:
    _write(state / _GIVEN, vars(given))


def _read(path: Path, parse: Callable[[Any], Parsed]) -> Parsed | None:
    try:
        about = json.loads(path.read_bytes())
        check_format(path, about["format_version"], FORMAT_VERSION)
        return parse(about)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}. Mend it, or delete it.") from error


def _write(path: Path, about: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"format_version": FORMAT_VERSION, **about}, indent=1))
