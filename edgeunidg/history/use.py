"""How much went through a meter, from its readings."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from edgeunidg.history.format import Series
from edgeunidg.history.queries import Row

MENDED_WITHIN_S = 86400.0
"""A reading that is put right sooner than this is taken never to have been."""


class Step(NamedTuple):
    """From one reading to the next."""

    start: float
    end: float
    """When the first was last seen, and the second first. They differ across a gap."""
    use: float | None
    """None if the readings cannot be of one meter."""


def steps(meter: Series, spans: Sequence[Row]) -> Iterator[Step]:
    kept: list[Row] = []
    for span in spans:
        if kept and float(span[2]) < float(kept[-1][2]) and _step(meter, kept[-1], span).use is None:
            del kept[_first_wrong(kept, span) :]
        kept.append(span)
    return (_step(meter, *pair) for pair in pairwise(kept))


def _first_wrong(kept: list[Row], fallen: Row) -> int:
    """Where the readings that were too high begin. None was, if the meter is lower than it has been all day."""
    for index in range(len(kept) - 1, 0, -1):
        if fallen[0] - kept[index][0] > MENDED_WITHIN_S:
            break
        if float(kept[index - 1][2]) <= float(fallen[2]):
            return index
    return len(kept)


def _step(meter: Series, before: Row, after: Row) -> Step:
    least = 10.0 ** -(meter.decimals or 0)
    size, hours = least * 10 ** (meter.digits or 0), math.ceil((after[0] - before[1]) / 3600) or 1
    use = float(after[2]) - float(before[2])
    most = meter.max_rate * hours + least if meter.max_rate else size / 10 * hours
    if use < 0:  # it has rolled over only if that is a short way
        use, most = use + size, min(most, size / 10, max(size / 100, 100 * least))
    return Step(before[1], after[0], use if 0 <= use <= most else None)
