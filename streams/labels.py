"""True labels, from a CSV file or from class folders. Only the scorer sees them."""

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from edgeunidg.classes import ClassNames
from edgeunidg.errors import UserError, suggest
from edgeunidg.streams.source import Source
from edgeunidg.streams.text import listed_path, read_text

_LABEL = ("label", "class")
_FRAME = ("frame", "index")
_FILE = ("source", "path", "file", "filename", "image")
_Rows = list[tuple[int, list[str]]]


def read_labels(path: Path, source: Source, classes: Sequence[str]) -> dict[int, str]:
    """The class of each labelled frame, by the frame's index."""
    names = ClassNames(classes)
    labels: dict[int, str] = {}
    for place, frames, text in _from_folders(path, source) if path.is_dir() else _from_csv(path, source):
        found = names.find(text)
        if found is None:
            raise UserError(
                f"{place}: {text!r} is not a class of the model ({', '.join(classes[:5])}"
                f"{', ...' if len(classes) > 5 else ''}).{suggest(text, classes) or ' Use those names.'}"
            )
        for frame in frames:
            if labels.setdefault(frame, classes[found]) != classes[found]:
                raise UserError(f"{place}: frame {frame} is already labelled {labels[frame]!r}. Keep one label.")
    if not labels:
        raise UserError(
            f"{path} labels no frame of this source. Give a CSV with the columns frame,label or path,label, "
            "or the folder that holds the images' class folders."
        )
    return labels


def _from_folders(root: Path, source: Source) -> Iterator[tuple[str, list[int], str]]:
    root = root.resolve()
    for index, path in enumerate(source.paths):
        folder = Path(os.path.abspath(path)).parent  # noqa: PTH100 (a link's own folder names its class)
        if any(parent.resolve() == root for parent in (folder, *folder.parents)):
            yield str(path.parent), [index], folder.name


def _from_csv(path: Path, source: Source) -> Iterator[tuple[str, list[int], str]]:
    rows, key_column, label_column, by_file = _table(path, stills=bool(source.paths))
    frames_of: dict[object, list[int]] = defaultdict(list)
    for index, image in enumerate(source.paths if by_file else ()):
        frames_of[image.resolve()].append(index)
        for start in range(len(image.parts)):
            frames_of[image.parts[start:]].append(index)
    for line, cells in rows:
        place = f"{path}, line {line}"
        key, label = (cells[column] if column < len(cells) else "" for column in (key_column, label_column))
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
        yield place, frames, label


def _table(path: Path, *, stills: bool) -> tuple[_Rows, int, int, bool]:
    """The data rows with their line numbers, the key's column, the label's, and whether keys are files."""
    text = read_text(path)
    readings = [_rows(path, text, delimiter) for delimiter in ",;\t|"]
    for rows in readings:
        for position, (_, cells) in enumerate(rows[:20]):
            header = [cell.casefold() for cell in cells]
            label = next((name for name in _LABEL if name in header), None)
            key = next((name for name in (_FILE + _FRAME if stills else _FRAME) if name in header), None)
            if label and key:
                return rows[position + 1 :], header.index(key), header.index(label), key in _FILE
    for rows in readings:  # no header
        if rows and all(len(cells) == 2 for _, cells in rows):
            first = rows[0][1][0]
            if first.isdecimal() or (stills and Path(first).suffix):
                return rows, 0, 1, not first.isdecimal()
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
