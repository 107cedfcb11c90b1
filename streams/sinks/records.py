"""Predictions and events as JSONL or CSV."""

import csv
import io
import json
import os
import select
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgeunidg.errors import UserError
from edgeunidg.files import is_still_at
from edgeunidg.streams.sinks.filters import Filter
from edgeunidg.streams.sinks.layout import Layout
from edgeunidg.streams.sinks.rotation import Rotation
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Scene

STDOUT = Path("-")
_COLUMNS = (
    *("frame", "time", "source", "label", "confidence", "latency_ms", "shift", "frozen_label", "event", "detail"),
    *("camera", "region", "status", "state", "since", "name", "value", "unknown", "unit"),
)


class RecordWriter(Sink):
    """Writes a whole line for each prediction or event. The file is not touched until the first one.

    A camera's has a `rotation`.
    """

    def __init__(self, path: Path, chosen: Filter, rotation: Rotation | None = None) -> None:
        if path != STDOUT and path.suffix.lower() not in (".jsonl", ".csv"):
            raise UserError(
                f"Cannot tell the format of {path}. End the name in .jsonl or .csv, or give - for standard output; "
                "an annotated video goes to --video."
            )
        self.name = "standard output" if path == STDOUT else str(path)
        self._path, self._chosen, self._rotation = path, chosen, rotation
        self._file: io.FileIO | None = None
        self._fresh, self._begun = True, False

    def arrange(self, camera: str | None, layout: Layout | None) -> None:
        self._chosen.arrange(camera, layout)

    def write(self, item: Scene | Event) -> None:
        records = [chosen.record() for chosen in self._chosen(item)]
        try:
            if self._path == STDOUT:
                # Unbuffered, or a stalled reader would leave a lock held that Python needs in order to exit.
                for record in records:
                    _write_all(getattr(sys.stdout.buffer, "raw", sys.stdout.buffer), json.dumps(record) + "\n")
            elif records:
                self._append(records)
        except OSError:
            self._chosen.forget(item.camera)
            raise

    def _append(self, records: list[dict[str, Any]]) -> None:
        file = self._current()
        size, text = os.fstat(file.fileno()).st_size, io.StringIO()
        if self._path.suffix.lower() == ".csv":
            rows = [[as_text(record.get(column)) for column in _COLUMNS] for record in records]
            csv.writer(text).writerows(rows if (size if file.seekable() else self._begun) else [_COLUMNS, *rows])
        else:
            text.writelines(json.dumps(record) + "\n" for record in records)
        try:
            _write_all(file, text.getvalue())
        except OSError:
            with suppress(OSError):  # leave no half line
                file.truncate(size)
            raise
        self._begun = True

    def _current(self) -> io.FileIO:
        """It appends, and goes by the file's own size, as logrotate may move the file or empty it."""
        if self._file:
            opened = os.fstat(self._file.fileno())
            self._fresh = bool(self._rotation and self._rotation.full(opened.st_size))
            if is_still_at(self._path, opened) and not self._fresh:
                return self._file
            self.close()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._fresh and self._rotation:
            self._rotation.set_aside(self._path)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_TRUNC * self._fresh
        self._file, self._fresh, self._begun = io.FileIO(os.open(self._path, flags, 0o666), "w"), False, False
        return self._file

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # every line was written, or its failure was reported
                self._file.close()
        self._file = None


def _write_all(file: Any, text: str) -> None:
    rest = text.encode(errors="backslashreplace")
    while rest:
        if (written := file.write(rest)) is None:  # a pipe that does not block, and is full
            select.select([], [file], [])
        rest = rest[written or 0 :]


def as_text(value: Any) -> Any:
    """A CSV cell that a spreadsheet will not run as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
    return f"'{value}" if risky else value
