"""Reading the history. It takes no lock, so a stream may be writing meanwhile."""

import math
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from edgeunidg.errors import UserError, first_line
from edgeunidg.history.format import FILE, SCHEMA, Entry, Series, Span, State, version_of

Change = tuple[float, State | None]
Row = tuple[float, float, State]
"""A span as a plain tuple, which is far quicker to make."""


class Reading:
    """The history as it was at one moment."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        rows = db.execute(f"SELECT id, {', '.join(Series._fields)} FROM series ORDER BY id")
        self._ids = {Series(*fields): id for id, *fields in rows}
        self.series = list(self._ids)

    def spans(self, series: Series, start: float = -math.inf, end: float = math.inf) -> list[Row]:
        """In order, and whole: those that begin from `start` to `end`, and the last that began before."""
        first = self.last(series, start)
        given = (self._ids[series], first.start if first else start, end)
        where = "WHERE series = ? AND start BETWEEN ? AND ? ORDER BY start"
        rows = self._db.execute(f"SELECT start, end, state FROM spans {where}", given).fetchall()
        rows += self._db.execute(f"SELECT start, end, state FROM current {where}", given)
        if len(rows) > 1 and rows[-1][0] <= rows[-2][0]:  # a recording has been played into the past
            rows.sort(key=lambda row: row[:2])
        return rows

    def backwards(self, series: Series, before: float = math.inf) -> Iterator[Span]:
        """The spans that began before a time, the latest first."""
        own = "SELECT start, end, state FROM {} WHERE series = :id AND start < :before"
        query = f"{own.format('spans')} UNION ALL {own.format('current')} ORDER BY start DESC"
        return map(Span._make, self._db.execute(query, {"id": self._ids[series], "before": before}))

    def last(self, series: Series, before: float = math.inf) -> Span | None:
        return next(self.backwards(series, before), None)

    def extent(self, chosen: list[Series]) -> tuple[float, float] | None:
        """The first and the last time at which any of these was known."""
        ends = [span.end for series in chosen if (span := self.last(series))]
        query = "SELECT min(start) FROM spans WHERE series = :id UNION ALL SELECT start FROM current WHERE series = :id"
        starts = [x for series in chosen for (x,) in self._db.execute(query, {"id": self._ids[series]})]
        return (min(x for x in starts if x is not None), max(ends)) if ends else None

    def changes(self, series: Series, start: float, end: float) -> list[Change]:
        """The state in force at `start`, and then each change up to `end`. None is unknown."""
        found: list[Change] = [(start, None)]
        for began, ended, state in self.spans(series, start, end):
            if began < start and ended <= start:
                continue
            if found[-1] == (began := max(began, start), None):
                found.pop()
            if not found or found[-1][1] != state:
                found.append((began, state))
            if ended < end:
                found.append((ended, None))
        return found

    def events(self, start: float, end: float) -> list[Entry]:
        query = f"SELECT {', '.join(Entry._fields)} FROM events WHERE time BETWEEN ? AND ? ORDER BY time"
        return list(map(Entry._make, self._db.execute(query, (start, end))))


@contextmanager
def read(state: Path) -> Iterator[Reading]:
    """The history in a state folder, which is empty if there is none."""
    path = state / FILE
    try:
        with closing(_connect(path)) as db:
            db.execute("BEGIN")
            yield Reading(db)
    except sqlite3.Error as error:
        raise UserError(
            f"Cannot read {path}: {first_line(error)}. Check its permissions, or move it away if it is damaged."
        ) from error


def _connect(path: Path) -> sqlite3.Connection:
    if os.path.exists(path):  # noqa: PTH110 (Path's may raise)
        # Without a stream there is no log, and SQLite would want to make one even to read.
        alone = not os.access(path.parent, os.W_OK) and not path.with_name(f"{FILE}-wal").exists()
        db = sqlite3.connect(f"{path.absolute().as_uri()}?{'immutable=1' if alone else 'mode=ro'}", uri=True)
        try:
            if version_of(db, path):
                return db
        except BaseException:
            db.close()
            raise
        db.close()
    empty = sqlite3.connect(":memory:")
    empty.executescript(SCHEMA)
    return empty


def changes(
    state: Path, camera: str | None, name: str | None, start: float, end: float
) -> list[tuple[float, str | float | None]]:
    """A region's or a value's state at `start`, and each change up to `end`. It is empty if that has no history.

    Times are Unix times, and None is unknown. What a running stream has not yet written, its last ten seconds at most,
    is unknown too.
    """
    with read(state) as history:
        named = [series for series in history.series if series[:2] == (camera or "", name or "")]
        return history.changes(named[-1], start, end) if named else []
