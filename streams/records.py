"""Predictions and events as JSONL or CSV."""

import csv
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from edgeunidg.errors import UserError
from edgeunidg.files import cannot_write
from edgeunidg.types import Event, Prediction

STDOUT = Path("-")
_COLUMNS = ("frame", "time", "source", "label", "confidence", "latency_ms", "shift", "frozen_label", "event", "detail")


class RecordWriter:
    """Writes a whole line for each prediction or event. The file is not touched until the first one."""

    def __init__(self, path: Path) -> None:
        if path != STDOUT and path.suffix.lower() not in (".jsonl", ".csv"):
            raise UserError(
                f"Cannot tell the format of {path}. End the name in .jsonl or .csv, or give - for standard output; "
                "an annotated video goes to --video."
            )
        self._path = path
        self._file: TextIO | None = None

    def write(self, item: Prediction | Event) -> None:
        record = item.record()
        first = self._file is None
        try:
            file = self._file = self._file or self._open()
            if self._path.suffix.lower() == ".csv":
                row = [as_text(record.get(column)) for column in _COLUMNS]
                csv.writer(file).writerows([_COLUMNS, row] if first else [row])
            else:
                file.write(json.dumps(record) + "\n")
            file.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise cannot_write(self._path, error) from error

    def _open(self) -> TextIO:
        if self._path == STDOUT:
            return sys.stdout
        self._path.parent.mkdir(parents=True, exist_ok=True)
        return self._path.open("w", encoding="utf-8", errors="backslashreplace", newline="")

    def close(self) -> None:
        if self._file is not None and self._path != STDOUT:
            with suppress(OSError):  # every line was flushed, or its failure was reported
                self._file.close()


def as_text(value: Any) -> Any:
    """A CSV cell that a spreadsheet will not run as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
    return f"'{value}" if risky else value
