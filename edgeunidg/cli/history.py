"""`edgeunidg history`"""

import csv
import json
import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edgeunidg.cli import console
from edgeunidg.cli.state import Folder
from edgeunidg.errors import UserError, some, suggest

if TYPE_CHECKING:
    from edgeunidg.history.format import Series

_KINDS = {"region": "a region", "number": "a count or a display", "meter": "a rising meter"}
_TIMES = "A date, a time, today, yesterday, or so long ago, as in 24h or 7d."


def run(
    path: Folder,
    query: Annotated[
        str, Argument(metavar="[QUERY]", help="last, changes, duration, occupancy, mean, use or events.")
    ] = "last",
    name: Annotated[list[str] | None, Option("--name", metavar="NAME", help="A region or value. Repeat it.")] = None,
    camera: Annotated[str | None, Option(metavar="NAME", help="Only this camera.")] = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help=f"{_TIMES} [default: the first]")] = None,
    end: Annotated[str | None, Option("--to", metavar="TIME", help="The same. [default: the last known]")] = None,
    by: Annotated[str | None, Option(metavar="PERIOD", help="hour, day or all.")] = None,
    format: Annotated[str, Option("--format", metavar="FORMAT", help="table, csv or json.")] = "table",
) -> None:
    """Ask when a state last changed, how long it lasted, the occupancy by hour, or a meter's use by day."""
    from edgeunidg.history.answers import QUERIES
    from edgeunidg.history.clock import local, periods
    from edgeunidg.history.queries import read

    _check("query", query, list(QUERIES))
    _check("period", by or "all", ("hour", "day", "all"))
    _check("format", format, ("table", "csv", "json"))
    asked = QUERIES[query]
    if not path.is_dir():
        raise UserError(f"{path} is not a folder. Give the one that `stream --state` uses.")
    with read(path) as history:
        if not history.series and not history.events(0, time.time()):
            raise UserError(
                f"{path} holds no history. Give the top of the state of a camera, or of a recording that was "
                "streamed with --start-time."
            )
        chosen = _choose(history.series, camera, name or [], query, asked.kinds)
        first, last = _stretch(start, end, history.extent(history.series), open_ended=query in ("last", "events"))
        edges = periods(first, last, None if by == "all" else by or asked.by)
        rows = list(asked.answer(history, chosen, edges))
    if format == "table" and query not in ("last", "events"):
        console.say(f"From {local(first)} to {local(last)}.")
    _print(asked.columns.split(), rows, format)


def _check(what: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        hint = suggest(given, choices) or f" Choose from {some(choices, 10)}."
        raise UserError(f"Unknown {what} {given!r}.{hint if any(choices) else ' This history has no names.'}")


def _choose(
    known: list["Series"], camera: str | None, names: list[str], query: str, kinds: Sequence[str]
) -> list["Series"]:
    if camera is not None:
        _check("camera", camera, list(dict.fromkeys(series.camera for series in known)))
    known = [series for series in known if camera in (None, series.camera)]
    for name in names:
        _check("name", name, list(dict.fromkeys(series.name for series in known)))
    chosen = [series for series in known if series.kind in kinds and (not names or series.name in names)]
    unfit = [name for name in names if all(series.name != name for series in chosen)]
    if unfit or (not chosen and query != "events"):
        found = f"{unfit[0]!r} is not one" if unfit else "this history has none"
        raise UserError(f"`{query}` is for {' or '.join(_KINDS[kind] for kind in kinds)}, and {found}.")
    return chosen


def _stretch(
    start: str | None, end: str | None, known: tuple[float, float] | None, *, open_ended: bool
) -> tuple[float, float]:
    from edgeunidg.history.clock import local, moment

    earliest, latest = known or (0.0, 0.0)
    now = max(time.time(), latest)
    first = moment(start, "--from") if start else 0.0 if open_ended else earliest
    last = min(moment(end, "--to"), now) if end else now if open_ended or first > latest else latest
    if last < first:
        raise UserError(f"There is no time from {local(first)} to {local(last)}. Check --from and --to.")
    return first, last


def _print(columns: list[str], rows: list[tuple[Any, ...]], format: str) -> None:
    from tabulate import tabulate

    from edgeunidg.streams.sinks.records import as_text

    rows = [tuple(int(x) if isinstance(x, float) and x.is_integer() else x for x in row) for row in rows]
    if format == "json":
        lines = (json.dumps(dict(zip(columns, row, strict=True))) for row in rows)
        sys.stdout.write("[" + ",\n ".join(lines) + "]\n")
    elif format == "csv":
        csv.writer(sys.stdout, lineterminator="\n").writerows([columns, *(map(as_text, row) for row in rows)])
    else:
        shown = [i for i, x in enumerate(columns) if x not in ("camera", "name", "unit") or any(r[i] for r in rows)]
        cells = [[_cell(columns[i], row[i]) for i in shown] for row in rows]
        header = [
            columns[i].replace("seconds", "time" if "_" in columns[i] else "lasted").replace("_", " ") for i in shown
        ]
        sys.stdout.write(tabulate(cells, header, disable_numparse=True) + "\n")


def _cell(column: str, value: Any) -> str:
    if value is None:
        return "(unknown)" if column in ("state", "use", "mean") else ""
    if column.endswith("seconds"):
        return str(timedelta(seconds=round(value)))
    return f"{value:.1%}" if column == "share" else console.printable(str(value))
