"""Writing the history's file, and keeping it within bounds."""

import logging
import math
import os
import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from edgeunidg.files import is_still_at
from edgeunidg.history.format import FILE, SCHEMA, VERSION, Entry, Renamed, Series, Span, version_of

log = logging.getLogger(__name__)

ROOM = 200_000_000  # bytes
_EVENTS = 100_000
_PRUNE_EVERY_S = 3600.0


class Store:
    """It opens the file when it is first written to, and again after any failure."""

    def __init__(self, state: Path, days: float, room: int = ROOM) -> None:
        self.path, self._days, self._room = state / FILE, days, room
        self._db: sqlite3.Connection | None = None
        self._opened: os.stat_result | None = None
        self._ids: dict[Series, int] = {}
        self._prune_at = -math.inf

    def write(
        self,
        spans: Mapping[Series, Sequence[Span]],
        events: Sequence[Entry] = (),
        renames: Mapping[Series, Renamed] | None = None,
    ) -> None:
        """All of it, or nothing. A series' spans are in the order of their making, and its last may come again longer.

        Each takes the place of whatever was kept of its time, so writing anything twice does no harm.
        """
        try:
            with (db := self._connect()):
                db.execute("BEGIN IMMEDIATE")
                for series, renamed in (renames or {}).items():
                    _rename(db, series, renamed)
                for series, own in spans.items():
                    self._put(db, self._id(db, series), own)
                db.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?)", events)
                self._prune(db)
        except BaseException:
            self.close()
            raise

    def set_aside(self) -> Path:
        """Keep a damaged file under another name, which it returns."""
        self.close()
        kept = next(path for n in count(1) if not (path := self.path.with_name(f"damaged-{n}.{FILE}")).exists())
        for ending in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{self.path}{ending}").rename(f"{kept}{ending}")
        return kept

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db, self._opened, self._ids = None, None, {}

    def _connect(self) -> sqlite3.Connection:
        if self._opened and not is_still_at(self.path, self._opened):
            log.warning("%s has been moved or deleted, so a new history begins.", self.path)
            self.close()
        if self._db is None:
            db = self._db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            version = version_of(db, self.path)
            # A commit then appends to a log and does not wait for the disk, yet no power cut can tear it.
            db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=8000000")
            if version < VERSION:
                db.executescript(SCHEMA)
            self._opened = self.path.stat()
        return self._db

    def _id(self, db: sqlite3.Connection, series: Series) -> int:
        if series not in self._ids:
            db.execute("INSERT OR IGNORE INTO series (camera, name, kind) VALUES (?, ?, ?)", series[:3])
            (id,) = db.execute("SELECT id FROM series WHERE (camera, name, kind) = (?, ?, ?)", series[:3]).fetchone()
            db.execute(
                "UPDATE series SET (unit, digits, decimals, max_rate) = (?,?,?,?) WHERE id = ?", (*series[3:], id)
            )
            db.execute("INSERT OR IGNORE INTO spans SELECT * FROM current WHERE series = ?", (id,))  # an earlier run's
            db.execute("DELETE FROM current WHERE series = ?", (id,))
            self._ids = {other: x for other, x in self._ids.items() if x != id} | {series: id}
        return self._ids[series]

    def _put(self, db: sqlite3.Connection, id: int, spans: Sequence[Span]) -> None:
        ended = "INSERT OR IGNORE INTO spans SELECT * FROM current WHERE series = ? AND start != ?"
        db.execute(ended, (id, spans[0].start))
        for span in spans:
            _clear(db, id, span.start, span.end)
            table = "REPLACE INTO current" if span is spans[-1] else "INSERT OR IGNORE INTO spans"
            db.execute(f"{table} VALUES (?, ?, ?, ?)", (id, *span))

    def _prune(self, db: sqlite3.Connection) -> None:
        """Age is counted from the newest state, so that an old recording keeps its history."""
        if time.monotonic() >= self._prune_at:
            self._prune_at = time.monotonic() + _PRUNE_EVERY_S
            (newest,) = db.execute("SELECT coalesce(max(end), 0) FROM current").fetchone()
            _forget(db, min(newest, time.time()) - self._days * 86400)
            oldest = "SELECT time FROM events ORDER BY time DESC LIMIT 1 OFFSET ?"
            db.execute(f"DELETE FROM events WHERE time <= ({oldest})", (_EVENTS,))
        pages, free, size = (
            db.execute(f"PRAGMA {x}").fetchone()[0] for x in ("page_count", "freelist_count", "page_size")
        )
        if (pages - free) * size > self._room:
            tenth = "SELECT end FROM spans ORDER BY end LIMIT 1 OFFSET (SELECT count(*) / 10 FROM spans)"
            for (cutoff,) in db.execute(tenth).fetchall():
                _forget(db, cutoff)
                log.warning("%s has reached %.0f MB, so its oldest tenth is dropped.", self.path, self._room / 1e6)


def _rename(db: sqlite3.Connection, series: Series, renamed: Renamed) -> None:
    """A region's past takes the new names of its classes, even those that they got while nothing was recording."""
    followed = db.execute("SELECT model, count FROM renames WHERE (camera, name) = (?, ?)", series[:2]).fetchone()
    own = "series = (SELECT id FROM series WHERE (camera, name, kind) = (?, ?, ?))"
    for old, new in renamed.since(*followed) if followed else ():
        for table in ("spans", "current"):
            db.execute(f"UPDATE {table} SET state = ? WHERE state = ? AND {own}", (new, old, *series[:3]))
    db.execute("REPLACE INTO renames VALUES (?, ?, ?, ?)", (*series[:2], renamed.model, len(renamed.renames)))


def _clear(db: sqlite3.Connection, id: int, start: float, end: float) -> None:
    """Cut this time out of a series' spans. It changes nothing while time goes forward."""
    earlier = "coalesce((SELECT max(start) FROM spans WHERE series = :id AND start < :start), :start)"
    query = f"SELECT start, end, state FROM spans WHERE series = :id AND start BETWEEN {earlier} AND :end"
    for old in map(Span._make, db.execute(query, {"id": id, "start": start, "end": end}).fetchall()):
        if (old.start < end and old.end > start) or (old.start >= start and old.end <= end):
            db.execute("DELETE FROM spans WHERE series = ? AND start = ?", (id, old.start))
            rests = (old._replace(end=start), old._replace(start=end))
            db.executemany("REPLACE INTO spans VALUES (?, ?, ?, ?)", [(id, *x) for x in rests if x.start < x.end])


def _forget(db: sqlite3.Connection, before: float) -> None:
    """Each series' current span stays, for a meter to resume from."""
    db.execute("DELETE FROM spans WHERE series IN (SELECT id FROM series) AND start < :t AND end < :t", {"t": before})
    db.execute("DELETE FROM events WHERE time < ?", (before,))
