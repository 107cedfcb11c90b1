"""Reading the settings that are more than a number or a word. Each function raises ValueError for a bad one."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ByteSize, TypeAdapter

from edgeunidg.types import Box

_LONGEST_NAME, _LONGEST_DESCRIPTION = 80, 200
_SWITCHES = {"true", "false", "yes", "no", "on", "off", "none", "null"}
_BYTES = TypeAdapter(ByteSize)


def as_box(given: Any) -> Box | None:
    if given is None:
        return None
    try:
        x, y, width, height = _numbers(given)
    except (ValueError, TypeError):
        x = y = width = height = math.nan
    if not (x >= 0 and y >= 0 and width > 0 and height > 0):
        raise ValueError(f"The crop is {given!r}. Give left,top,width,height in pixels or as shares: 0.25,0,0.5,1.")
    if max(x, y, width, height) <= 1 and max(x + width, y + height) > 1 + 1e-9:
        raise ValueError("The crop reaches outside the frame. Its numbers are left,top,width,height.")
    if max(x, y, width, height) > 1 and (min(width, height) <= 1 or 0 < x < 1 or 0 < y < 1):
        raise ValueError(f"The crop {given!r} mixes shares with pixels. Give four of either: left,top,width,height.")
    return x, y, width, height


def as_levels(given: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    try:
        black, white = _numbers(given)
    except (ValueError, TypeError):
        black = white = math.nan
    if not -math.inf < black < white < math.inf:
        raise ValueError(f"The levels are {given!r}. Give the value for black and a higher one for white: 7800,8400.")
    return black, white


def as_megabytes(given: Any) -> Any:
    """A number, or a size with its unit, as 10MB or 1.5 GiB."""
    if isinstance(given, str) and given.strip().upper().endswith("B"):
        with suppress(ValueError):
            return _BYTES.validate_python(given.strip()) / 1e6
    return given


def as_path(given: Any) -> Any:
    """With `~` for the home folder, which a shell leaves as it is in a variable and in `--state=~/state`."""
    if not isinstance(given, str):
        return given
    if not given.strip():
        raise ValueError("It is empty. Give a path, or leave it out.")
    if any(unicodedata.category(character) == "Cc" for character in given):
        raise ValueError(f"{given!r} has a control character. Put a path with backslashes in 'single quotes'.")
    return Path(given if os.path.lexists(given) else os.path.expanduser(given))  # noqa: PTH111 (Path's can raise)


def no_switch(given: Any) -> Any:
    """For a folder or a host, which would otherwise be called `false`."""
    if isinstance(given, str) and given.strip().lower() in _SWITCHES:
        raise ValueError("This takes a place, and is not turned on or off. To have none, leave it out.")
    return given


def _numbers(given: Any) -> Iterable[float]:
    return map(float, re.split(r"[,\s]+", given.strip()) if isinstance(given, str) else given)


def check_name(name: str) -> str:
    """A table's key is its id. It becomes a folder, a part of a file's name and a level of an MQTT topic."""
    if not (re.fullmatch(r"[^./\\+#$ ][^/\\+#]*(?<! )", name) and name.isprintable() and len(name.encode()) < 100):
        raise ValueError(f"{name!r} cannot be a name. Give a short one, without / \\ + # or a leading . or $.")
    return name


def check_ids(tables: dict[str, Any]) -> dict[str, Any]:
    folded = [name.casefold() for name in tables]
    for name in map(check_name, tables):
        if folded.count(name.casefold()) > 1:
            raise ValueError(f"{name!r} differs from another name only in case. Rename one.")
    return tables


def as_classes(given: Any) -> tuple[str, ...]:
    if not isinstance(given, Iterable) or isinstance(given, Mapping):
        raise ValueError(f"The classes are {given!r}. Give a list of names")
    listed = given.split(",") if isinstance(given, str) else list(given)
    if any(isinstance(name, list | tuple | Mapping) for name in listed):
        raise ValueError(f"The classes are {given!r}. Give one plain list of names")
    names = [str(name).strip() for name in listed]
    if not all(name and name.isprintable() for name in names):
        raise ValueError(f"The classes are {given!r}. Give each a name on one line.")
    return tuple(dict.fromkeys(names))


def as_descriptions(given: Any) -> tuple[tuple[str, str], ...]:
    """A class whose description is empty has none."""
    texts = dict(given) if isinstance(given, Mapping | tuple) else None
    if texts is None or not all(isinstance(text, str) for text in texts.values()):
        raise ValueError('Describe each class in words, as in classes = {open = "an open gate", shut = "a shut gate"}.')
    described = {str(name).strip(): " ".join(text.split()) for name, text in texts.items() if text.strip()}
    if len(described) == 1:
        raise ValueError("Describe at least two classes, as the teacher chooses among their descriptions.")
    if len({text.casefold() for text in described.values()}) < len(described):
        raise ValueError("Two classes have the same description. Say what tells them apart.")
    for name, text in described.items():
        if len(text) > _LONGEST_DESCRIPTION or not text.isprintable():
            raise ValueError(f"Describe {name!r} in plain text of at most {_LONGEST_DESCRIPTION} characters.")
    return tuple(described.items())


def as_fingerprint(given: str | None) -> str | None:
    """A certificate's SHA-256, as a browser or openssl shows it."""
    if given is None:
        return None
    digits = re.sub(r"(?i)^\s*sha-?256( fingerprint)?\s*[=:]|[\s:-]", "", given)
    if not re.fullmatch(r"[0-9a-fA-F]{64}", digits):
        raise ValueError("Give the certificate's SHA-256 fingerprint, which has 64 hexadecimal digits, as in 3F:A9:...")
    return bytes.fromhex(digits).hex(":").upper()


def as_name(given: str) -> str:
    """What a camera, a region or a value is shown as."""
    name = given.strip()
    if not 0 < len(name) <= _LONGEST_NAME or {*map(unicodedata.category, name)} & {"Cc", "Cs", "Zl", "Zp"}:
        raise ValueError(f"Give a name on one line, of 1 to {_LONGEST_NAME} characters.")
    return name
