"""The rows of a labels CSV, or of class folders."""

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from edgeunidg.errors import UserError
from edgeunidg.streams.sources.source import Source
from edgeunidg.streams.text import listed_path, read_text

_LABEL = ("label", "class")
_FRAME = ("frame", "index")
_FILE = ("source", "path", "file", "filename", "image")
_Rows = list[tuple[int, list[str]]]


class Label(NamedTuple):
    place: str
    frames: list[int]
    text: str
    camera: str = ""
    region: str = ""


def read_rows(path: Path, source: Source) -> Iterator[Label]:
    return _from_folders(path, source) if path.is_dir() else _from_csv(path, source)


def _from_folders(root: Path, source: Source) -> Iterator[Label]:
    root = root.resolve()
    for index, path in enumerate(source.paths):
        folder = Path(os.path.abspath(path)).parent  # noqa: PTH100 (a link's own folder names its class)
        if any(parent.resolve() == root for parent in (folder, *folder.parents)):
            yield Label(str(path.parent), [index], folder.name)


def _from_csv(path: Path, source: Source) -> Iterator[Label]:
    rows, columns, by_file = _table(path, stills=bool(source.paths))
    frames_of: dict[object, list[int]] = defaultdict(list)
    for index, image in enumerate(source.paths if by_file else ()):
        frames_of[image.resolve()].append(index)
        for start in range(len(image.parts)):
            frames_of[image.parts[start:]].append(index)
    for line, cells in rows:
        place = f"{path}, line {line}"
        key, label, *where = (cells[n] if n is not None and n < len(cells) else "" for n in columns)
        if not label or (label.casefold() in _LABEL and key.casefold() in _FRAME + _FILE):
            continue
        if by_file:
            frames = frames_of.get(listed_path(key, path).resolve()) or frames_of[Path(key.replace("\\", "/")).parts]
            if len({source.paths[frame] for frame in frames}) > 1:
                raise UserError(f"{place}: several images are called {key!r}. Give its folder too.")
        elif number := re.fullmatch(r"([0-9]+)(?:[.,]0{1,2})?", key):
            frames = [int(number[1])]
        else:
            raise UserError(f"{place}: {key!r} is not a frame number. Give whole numbers, counted from 0.")
        yield Label(place, frames, label, *where)


def _table(path: Path, *, stills: bool) -> tuple[_Rows, list[int | None], bool]:
    """The data rows with their line numbers, the columns of key, label, camera and region, and if keys are files."""
    text = read_text(path)
    readings = [_rows(path, text, delimiter) for delimiter in ",;\t|"]
    for rows in readings:
        for position, (_, cells) in enumerate(rows[:20]):
            header = [cell.casefold() for cell in cells]
            label = next((name for name in _LABEL if name in header), None)
            key = next((name for name in (_FILE + _FRAME if stills else _FRAME) if name in header), None)
            if label and key:
                columns = [header.index(name) if name in header else None for name in (key, label, "camera", "region")]
                return rows[position + 1 :], columns, key in _FILE
    for rows in readings:  # no header
        if rows and all(len(cells) == 2 for _, cells in rows):
            first = rows[0][1][0]
            if first.isdecimal() or (stills and Path(first).suffix):
                return rows, [0, 1], not first.isdecimal()
    raise UserError(
        f"{path} has no header that can be used. Start it with the line frame,label{' or path,label' * stills}."
    )


def _rows(path: Path, text: str, delimiter: str) -> _Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Look for an unclosed quote.") from error
    return [(line, cells) for line, cells in rows if any(cells)]
