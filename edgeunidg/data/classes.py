"""Matching the class names that people type to those of a model."""

import re
import unicodedata
from collections.abc import Mapping, Sequence


class ClassNames:
    """Finds a class by its exact name or, where that is unambiguous, by a looser spelling."""

    def __init__(self, names: Sequence[str], aliases: Mapping[str, int] | None = None) -> None:
        self._exact = {**(aliases or {}), **{name: index for index, name in enumerate(names)}}
        self._loose: dict[str, set[int]] = {}
        for name, index in self._exact.items():
            self._loose.setdefault(_squeezed(name), set()).add(index)

    def find(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        matches = self._loose.get(_squeezed(name), set())
        return next(iter(matches)) if len(matches) == 1 else None


def loosen(name: str) -> str:
    """Drop case, spacing, and what a spreadsheet does to a number (007 to 7 or 7.0)."""
    name = " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
    number = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name)
    return number[1] if number else name


def _squeezed(name: str) -> str:
    """`gate open` is `gateopen`, but `1 2` is not `12`."""
    return re.sub(r"(?<!\d) | (?!\d)", "", loosen(name))
