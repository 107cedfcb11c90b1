"""The rows of a labels CSV, or of class folders."""

import csv
import io
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from edgeunidg.errors import UserError, some
from edgeunidg.streams.file_names import match_names
from edgeunidg.streams.sources.source import Source
from edgeunidg.streams.text import read_text

log = logging.getLogger(__name__)

_LABEL = ("label", "class", "choice", "class_name", "category", "labels", "target")
_FRAME = ("frame", "index")
_FILE = ("source", "path", "file", "filename", "image", "file_name", "filepath", "file_path", "image_path", "image_id")
_Rows = list[tuple[int, list[str]]]


class Label(NamedTuple):
    place: str
    frames: list[int]
    text: str
    camera: str = ""
    region: str = ""


class _Table(NamedTuple):
    rows: _Rows
    """With their line numbers."""
    columns: list[int | None]
    """Of the key, the label, the camera and the region."""
    by_file: bool


class _NoHeader(UserError):
    pass


def read_rows(path: Path, source: Source) -> Iterator[Label]:
    if path.is_dir():
        return _from_folders(path, source)
    return _from_csv(path, _table(path, stills=bool(source.paths)), source.paths, source.length)


def read_columns(path: Path, names: Sequence[str]) -> list[list[str]]:
    """The cells under these headings of any other CSV, row by row. There are none if a heading is missing."""
    for rows in _readings(path):
        for position, (_, cells) in enumerate(rows[:20]):
            header = [cell.casefold() for cell in cells]
            if set(names) <= set(header):
                columns = [header.index(name) for name in names]
                return [["".join(row[i : i + 1]) for i in columns] for _, row in rows[position + 1 :]]
    return []


def labels_of_files(tables: Sequence[Path], images: Sequence[Path]) -> dict[Path, str]:
    """From those of the tables that name files and labels. One that has images beside it speaks of those alone."""
    labels: dict[Path, str] = {}
    for path in tables:
        try:
            table = _table(path, stills=True)
        except _NoHeader:
            continue
        named = [x for x in images if x.is_relative_to(path.with_suffix(""))]  # as train.csv and train/
        own = named or [x for x in images if x.is_relative_to(path.parent)] or images
        for row in _from_csv(path, table, own, None) if table.by_file else ():
            for image in (own[index] for index in row.frames):
                if labels.setdefault(image, row.text) != row.text:
                    raise UserError(f"{row.place}: {image} is already labelled {labels[image]!r}. Keep one label.")
    return labels


def _from_folders(root: Path, source: Source) -> Iterator[Label]:
    root = root.resolve()
    for index, path in enumerate(source.paths):
        folder = Path(os.path.abspath(path)).parent  # noqa: PTH100 (a link's own folder names its class)
        if any(parent.resolve() == root for parent in (folder, *folder.parents)):
            yield Label(str(path.parent), [index], folder.name)


def _from_csv(path: Path, table: _Table, images: Sequence[Path], length: int | None) -> Iterator[Label]:
    rows = [
        (n, [cells[i] if i is not None and i < len(cells) else "" for i in table.columns]) for n, cells in table.rows
    ]
    rows = [(n, x) for n, x in rows if x[1] and not (x[1].casefold() in _LABEL and x[0].casefold() in _FRAME + _FILE)]
    matches, strays = match_names((cells[0] for _, cells in rows), images, path) if table.by_file else {}, []
    for line, (key, label, *where) in rows:
        place = f"{path}, line {line}"
        if table.by_file:
            frames = matches[key]
            if len({images[frame] for frame in frames}) > 1:
                raise UserError(f"{place}: several images are called {key!r}. Give its folder too.")
        elif number := re.fullmatch(r"([0-9]+)(?:[.,]0{1,2})?", key):
            frames = [int(number[1])]
        else:
            raise UserError(f"{place}: {key!r} is not a frame number. Give whole numbers, counted from 0.")
        if not frames or (length and frames[0] >= length):
            strays.append(f"{key!r} in line {line}")
        yield Label(place, frames, label, *where)
    if strays:
        why = f"The images are like {images[0]}" if table.by_file else f"Frames count from 0, and there are {length}"
        log.warning("%d of %d rows of %s match no frame, such as %s. %s.", len(strays), len(rows), path, strays[0], why)


def _table(path: Path, *, stills: bool) -> _Table:
    readings = _readings(path)
    for rows in readings:
        for position, (_, cells) in enumerate(rows[:20]):
            header, body = [cell.casefold() for cell in cells], rows[position + 1 :]
            label = next((name for name in _LABEL if name in header), None)
            key = next(
                (name for name in (*_FILE, *_FRAME, "id") if name in header and (stills or name in _FRAME)), None
            )
            if label and key:
                columns = [header.index(name) if name in header else None for name in (key, label, "camera", "region")]
                return _Table(body, columns, key not in _FRAME)
            if key and len(classes := _class_columns(cells, body, column := header.index(key))) > 1:
                return _Table([_one_hot(path, column, classes, *row) for row in body], [0, 1], key not in _FRAME)
    for rows in readings:  # no header
        if rows and all(len(cells) == 2 for _, cells in rows):
            first = rows[0][1][0]
            if first.isdecimal() or (stills and Path(first).suffix):
                return _Table(rows, [0, 1], not first.isdecimal())
    found = max((rows[0][1] for rows in readings if rows), key=len, default=[])
    raise _NoHeader(
        f"{path} has no header that can be used: its columns are {some(map(repr, found), 8) or 'none'}. "
        f"Call them frame,label{' or path,label' * stills}."
    )


def _class_columns(header: list[str], body: _Rows, key: int) -> dict[int, str]:
    """Roboflow has a column of 0 and 1 for each class, and one for `Unlabeled`."""
    named = {i: name for i, name in enumerate(header) if i != key and name not in ("", "Unlabeled")}
    return {i: name for i, name in named.items() if body and all(x[i : i + 1] in (["0"], ["1"]) for _, x in body)}


def _one_hot(path: Path, key: int, classes: dict[int, str], line: int, cells: list[str]) -> tuple[int, list[str]]:
    if len(names := [name for column, name in classes.items() if cells[column] == "1"]) > 1:
        raise UserError(f"{path}, line {line}: this picture is of several classes ({some(names)}). Give it one.")
    return line, ["".join(cells[key : key + 1]), *names]


def _readings(path: Path) -> list[_Rows]:
    text = read_text(path)
    return [_rows(path, text, delimiter) for delimiter in ",;\t|"]


def _rows(path: Path, text: str, delimiter: str) -> _Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Look for an unclosed quote.") from error
    return [(line, cells) for line, cells in rows if any(cells)]
