"""Changing a TOML file as its owner would, with each comment left above the line that it is about."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from edgeunidg.errors import UserError
from edgeunidg.runtime.site_file import parse_toml

Keys = tuple[str, ...]
"""Settings and ids by turns, as in cameras, yard, max-fps. A setting is found however the file spells it."""


class Document:
    """Each change is also made to plain data. A text that does not then say the same is refused."""

    def __init__(self, text: str, path: Path) -> None:
        self._path, self._original, self._data = path, text, parse_toml(text, path)
        self._before = deepcopy(self._data)
        with self._in_a_known_form():
            self._toml = tomlkit.parse("".join(f"{line}\n" for line in text.split("\n") if not _is_remark(line)))

    @property
    def changed(self) -> bool:
        return self._data != self._before

    def get(self, keys: Keys, *, at_first: bool = False) -> Any:
        """None if it is not set."""
        found: Any = self._before if at_first else self._data
        for depth, key in enumerate(keys):
            if (found := found.get(_spelt(found, key, depth))) is None:
                break
        return found

    def set(self, keys: Keys, value: Any) -> None:
        """None removes it, and an empty dictionary makes a table."""
        if value == self.get(keys):
            return
        data: Any = self._data
        table: Any = self._toml
        with self._in_a_known_form():
            for depth, wanted in enumerate(keys):
                key, last = _spelt(data, wanted, depth), depth == len(keys) - 1
                if last and value is None:
                    del data[key], table[key]
                elif last and value != {}:
                    data[key], table[key] = deepcopy(value), _on_one_line(value)
                else:
                    if key not in data:
                        inline = isinstance(table, InlineTable)
                        data[key], table[key] = {}, tomlkit.inline_table() if inline else tomlkit.table(depth % 2 == 0)
                    data, table = data[key], table[key]

    def prune(self, keys: Keys) -> None:
        if self.get(keys) == {}:
            self.set(keys, None)

    def text(self) -> str:
        if not self.changed:
            return self._original
        with self._in_a_known_form():
            text = _with_remarks(self._toml.as_string(), self._original)
            if parse_toml(text, self._path) != self._data:
                raise ValueError
        return text

    @contextmanager
    def _in_a_known_form(self) -> Iterator[None]:
        try:
            yield
        except (TOMLKitError, UserError, ValueError, LookupError) as error:
            raise UserError(
                f"The page cannot make this change to {self._path} as it is written. Make it there, or give each "
                "camera, region and value a [heading] of its own."
            ) from error


def _on_one_line(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _spelt(table: dict[str, Any], key: str, depth: int) -> str:
    if depth % 2:
        return key
    key = key.lower().replace("_", "-")
    return next((own for own in table if own.lower().replace("_", "-") == key), key)


def _is_remark(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("#")


def _statements(text: str) -> Iterator[tuple[object, list[str], str]]:
    """Each line that is no remark, with what tells it from the others and the remarks above it. Last comes the end."""
    heading, remarks, seen = "", list[str](), Counter[object]()
    for line in text.rstrip("\n").split("\n"):
        if _is_remark(line):
            remarks.append(line)
            continue
        heading = line if line.lstrip().startswith("[") else heading
        seen[place := (heading, line.partition("=")[0].strip())] += 1
        yield (place, seen[place]), remarks, line
        remarks = []
    yield None, remarks, ""


def _with_remarks(text: str, original: str) -> str:
    """Those of a line that has gone pass to the next."""
    now = {place: line for place, _, line in _statements(text)}
    above: dict[object, list[str]] = {}
    left: list[str] = []
    for place, remarks, _ in _statements(original):
        if place in now:
            above[place], left = left + remarks, []
        elif any(map(str.strip, remarks)):
            left += remarks
    lines: list[str] = []
    for place, line in now.items():
        lines += [*above.get(place, [""] if line.startswith("[") else []), line]
    return "\n".join(lines).strip("\n") + "\n"
