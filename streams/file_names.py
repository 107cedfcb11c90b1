"""Finding the images that a table of labels names, which was often written on another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from edgeunidg.streams.text import listed_path

_Parts = tuple[str, ...]


def match_names(names: Iterable[str], images: Sequence[Path], table: Path) -> dict[str, list[int]]:
    """For each name, the indices of the images that it may mean. The closest kind of match is taken."""
    exact: dict[object, list[int]] = defaultdict(list)
    loose: dict[_Parts, list[int]] = defaultdict(list)
    for index, image in enumerate(images):
        exact[image.resolve()].append(index)
        parts = _folded(image.absolute().parts)
        for start in range(len(parts)):
            exact[image.absolute().parts[start:]].append(index)
            loose[parts[start:]].append(index)
            loose[(*parts[start:-1], Path(parts[-1]).stem)].append(index)
    found, elsewhere = {}, set()
    for name in names:
        path, parts = listed_path(name, table), Path(name.replace("\\", "/")).parts
        found[name] = exact.get(path.resolve()) or exact.get(parts) or []
        if not found[name] and len(parts) > 1 and os.path.isfile(path):  # noqa: PTH113 (Path's raises for a long name)
            elsewhere.add(name)
        elif not found[name]:
            found[name] = loose.get(_folded(parts), [])
    if not any(found.values()):  # so its folders are another machine's
        found |= _by_endings([name for name in found if name not in elsewhere], loose)
    return found


def _by_endings(names: Sequence[str], loose: dict[_Parts, list[int]]) -> dict[str, list[int]]:
    """Each image goes to the name that shares the most folders with it, and to none if several do."""
    claims: dict[tuple[int, ...], list[tuple[int, str]]] = defaultdict(list)
    for name in names:
        parts = _folded(re.split(r"[\\/]|\?d=", unquote(name)))
        uploaded = re.sub(r"^[0-9a-f]{8}-", "", parts[-1])  # Label Studio puts that before a file's name
        endings = [*(parts[start:] for start in range(len(parts))), (uploaded,)]
        if ending := next(filter(loose.get, endings), None):
            claims[tuple(loose[ending])].append((len(ending), name))
    found = {}
    for indices, rivals in claims.items():
        (length, name), *others = sorted(rivals, reverse=True)
        if len(indices) > 1 or not others or others[0][0] < length:
            found[name] = list(indices)
    return found


def _folded(parts: Iterable[str]) -> _Parts:
    return tuple(unicodedata.normalize("NFC", part).casefold() for part in parts)
