"""The history's file. docs/formats.md describes it."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edgeunidg.errors import check_format

FILE = "history.sqlite"
VERSION = 2
State = str | float

# `state` has no type, so that a class called 1 stays text. The spans that still grow share a page in `current`.
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS series (
    id INTEGER PRIMARY KEY, camera TEXT NOT NULL, name TEXT NOT NULL, kind TEXT NOT NULL, unit TEXT,
    digits INTEGER, decimals INTEGER, max_rate REAL, UNIQUE (camera, name, kind)
);
CREATE TABLE IF NOT EXISTS spans (
    series INTEGER, start REAL, end REAL NOT NULL, state NOT NULL, PRIMARY KEY (series, start)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS current (series INTEGER PRIMARY KEY, start REAL NOT NULL, end REAL NOT NULL, state NOT NULL);
CREATE TABLE IF NOT EXISTS events (
    time REAL, camera TEXT, name TEXT, kind TEXT, detail TEXT, PRIMARY KEY (time, camera, name, kind, detail)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS renames (
    camera TEXT, name TEXT, model TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (camera, name)
) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Series(NamedTuple):
    """A region or a value. The camera and the region of a single source have empty names."""

    camera: str
    name: str
    kind: str = "region"
    """`region`, `meter` for one that rises, or `number` for any other value."""
    unit: str | None = None
    digits: int | None = None
    decimals: int | None = None
    max_rate: float | None = None


class Span(NamedTuple):
    """A stretch of Unix time in which the state was known. Time that lies in no span is unknown."""

    start: float
    end: float
    state: State


class Entry(NamedTuple):
    """An event, as it is kept."""

    time: float
    camera: str
    name: str
    kind: str
    detail: str


class Renamed(NamedTuple):
    """A region's model, and each renaming of one of its classes, the earliest first."""

    model: str
    renames: Sequence[tuple[str, str]]

    def since(self, model: str, count: int) -> Sequence[tuple[str, str]]:
        """Those that are news to whoever has followed so many. What another model has said keeps its names."""
        return self.renames[count:] if model == self.model else ()


def version_of(db: sqlite3.Connection, path: Path) -> int:
    """It is 0 between a file's making and its first commit. One from a later release is refused."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    check_format(path, version, VERSION)
    return int(version)
