"""A value's history, for the page's chart and its download."""

import time
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from edgeunidg.history.queries import changes

_COLUMNS = 500  # that a chart can tell apart
Change = tuple[float, float | None]


class Stretch(NamedTuple):
    start: float
    end: float
    changes: list[Change]

    @staticmethod
    def until_now(state: Path, camera: str | None, name: str, hours: float) -> "Stretch":
        end = time.time()
        found = changes(state, camera, name, start := end - 3600 * hours, end)
        # A region may once have had this name.
        return Stretch(start, end, [(since, None if isinstance(x, str) else x) for since, x in found])

    def drawn(self) -> dict[str, Any]:
        return {"start": self.start, "end": self.end, "changes": list(self._thinned())}

    def csv(self) -> bytes:
        """Every change, in local time with its offset. An unknown state is empty."""
        rows = (f"{_local(since)},{'' if state is None else state}\r\n" for since, state in self.changes)
        return "".join(["time,state\r\n", *rows]).encode()

    def _thinned(self) -> Iterator[Change]:
        """Each column keeps its ends, its extremes and one gap."""
        width = (self.end - self.start) / _COLUMNS
        for _, group in groupby(self.changes, lambda change: (change[0] - self.start) // width):
            own = list(group)
            known = sorted((change for change in own if change[1] is not None), key=lambda change: change[1] or 0)
            gaps = [change for change in own if change[1] is None]
            kept = {own[0], own[-1], *known[:1], *known[-1:], *gaps[:1]}
            yield from (change for change in own if change in kept)


def _local(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="milliseconds")
