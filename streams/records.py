"""Predictions and events as JSONL or CSV."""

import csv
import io
import json
import logging
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgeunidg.errors import UserError, first_line
from edgeunidg.files import cannot_write
from edgeunidg.streams.rotation import Rotation
from edgeunidg.types import Event, Prediction

log = logging.getLogger(__name__)

STDOUT = Path("-")
_COLUMNS = ("frame", "time", "source", "label", "confidence", "latency_ms", "shift", "frozen_label", "event", "detail")


class RecordWriter:
    """Writes a whole line for each prediction or event. The file is not touched until the first one.

    A camera's has a `rotation`. It cannot be run again, so it also outlasts a full disk, at the cost of those lines.
    """

    def __init__(self, path: Path, rotation: Rotation | None = None) -> None:
        if path != STDOUT and path.suffix.lower() not in (".jsonl", ".csv"):
            raise UserError(
                f"Cannot tell the format of {path}. End the name in .jsonl or .csv, or give - for standard output; "
                "an annotated video goes to --video."
            )
        self._path, self._rotation = path, rotation
        self._file: io.FileIO | None = None
        self._size = self._lost = 0

    def write(self, item: Prediction | Event) -> None:
        try:
            if self._path == STDOUT:
                sys.stdout.write(json.dumps(item.record()) + "\n")
                sys.stdout.flush()
            else:
                self._append(item.record())
        except BrokenPipeError:
            raise
        except OSError as error:
            if self._rotation is None:
                raise cannot_write(self._path, error) from error
            if not self._lost:
                log.warning("Cannot write %s: %s. Prediction goes on without it.", self._path, first_line(error))
            self._lost += 1
        else:
            if self._lost:
                log.warning("%s can be written again. %d record(s) are missing from it.", self._path, self._lost)
            self._lost = 0

    def _append(self, record: dict[str, Any]) -> None:
        if self._rotation and self._rotation.full(self._size):
            self.close()
        file = self._file = self._file or self._open()
        text = io.StringIO()
        if self._path.suffix.lower() == ".csv":
            row = [as_text(record.get(column)) for column in _COLUMNS]
            csv.writer(text).writerows([row] if self._size else [_COLUMNS, row])
        else:
            text.write(json.dumps(record) + "\n")
        rest = content = text.getvalue().encode(errors="backslashreplace")
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            with suppress(OSError):  # leave no half line
                file.truncate(file.seek(self._size))
            raise
        self._size += len(content)

    def _open(self) -> io.FileIO:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._rotation:
            self._rotation.set_aside(self._path)
        return io.FileIO(self._path, "w")

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # every line was written, or its failure was reported
                self._file.close()
        self._file, self._size = None, 0


def as_text(value: Any) -> Any:
    """A CSV cell that a spreadsheet will not run as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
    return f"'{value}" if risky else value
