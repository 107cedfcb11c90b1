"""Messages, tables and progress. All go to stderr, which leaves stdout to the records."""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

_console = Console(stderr=True, markup=False, highlight=False, emoji=False)
_LOG_EVERY_S = 30.0


def printable(text: str) -> str:
    """Names from users' files must not drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str, style: str = "") -> None:
    with suppress(OSError):  # a log on a full disk must not stop a stream
        _console.print(Text(printable(text), style), soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for position, title in enumerate(header):
        result.add_column(
            Text(printable(title)), justify="left" if position < text_columns else "right", overflow="fold"
        )
    for row in rows:
        result.add_row(*(Text(printable(cell)) for cell in row))
    _console.print(result)


@contextmanager
def progress(total: int | None, *, live: bool = True) -> Iterator[Callable[..., None]]:
    """Yields `update(done, status, [total])`: a live line on a terminal, and an occasional one in a log."""
    live = live and _console.is_terminal
    columns = [BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn()] if total else []
    status_column = TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, status_column, console=_console, transient=True, redirect_stdout=False, disable=not live)
    task = bar.add_task("", total=total)
    logged = time.monotonic()

    def update(done: int, status: str, total: int | None = total) -> None:
        nonlocal logged
        if live:
            bar.update(task, completed=done, total=total, description=printable(status))
        elif time.monotonic() - logged > _LOG_EVERY_S:
            logged = time.monotonic()
            say(f"{done}/{total} {status}" if total else status)

    if live:
        with bar:
            yield update
    else:
        yield update


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            say(f"Warning: {record.getMessage()}", "yellow")
        else:
            say(record.getMessage())


def show_logs() -> None:
    logger = logging.getLogger("edgeunidg")
    logger.handlers = [_Handler()]
    logger.setLevel(logging.INFO)
    # What these libraries say of a user's file, we say better. PYTHONWARNINGS=default shows the warnings.
    for library in ("timm", "PIL"):
        logging.getLogger(library).addHandler(logging.NullHandler())
    if not sys.warnoptions:
        warnings.filterwarnings("ignore", module=r"PIL|pillow_heif|torch\.(serialization|_weights_only)|.*importers")
