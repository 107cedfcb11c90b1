"""A region's or a value's history, for the page's chart and its download."""

import csv
import io
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple

from edgeunidg.history.queries import Change, changes
from edgeunidg.streams.sinks.records import as_text
from edgeunidg.types import Place, Prediction, Value

_COLUMNS = 500  # that a chart can tell apart


class Stretch(NamedTuple):
    start: float
    end: float
    changes: list[Change]

    @staticmethod
    def until_now(state: Path, place: Place, hours: float, latest: Prediction | Value | None) -> "Stretch":
        """The file lags by some seconds, for which the `latest` record of a live camera stands in."""
        end = time.time()
        found = changes(state, *place, start := end - 3600 * hours, end) or [(start, None)]
        if latest and latest.state is not None and latest.since is not None and found[-1][1] is None:
            since = found.pop()[0] if latest.since <= found[-1][0] else latest.since
            if not found or found[-1][1] != latest.state:
                found.append((since, latest.state))
        return Stretch(start, end, found)

    def only(self, kind: type | UnionType) -> "Stretch":
        """Labels or numbers, since a region and a value may have had the same name."""
        return self._replace(changes=[(since, x if isinstance(x, kind) else None) for since, x in self.changes])

    def drawn(self) -> dict[str, Any]:
        return {"start": self.start, "end": self.end, "changes": list(self._thinned())}

    def csv(self) -> bytes:
        """Every change, in local time with its offset. An unknown state is empty."""
        rows = ((_local(since), as_text(state)) for since, state in self.changes)
        csv.writer(text := io.StringIO()).writerows([("time", "state"), *rows])
        return text.getvalue().encode()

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
