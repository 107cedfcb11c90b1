"""How fast a long history answers."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np

from edgeunidg.history.answers import QUERIES
from edgeunidg.history.clock import periods
from edgeunidg.history.format import Series, Span
from edgeunidg.history.queries import read
from edgeunidg.history.store import Store

_DAY = 86400
_START = 1_735_689_600.0  # 2025
_READINGS = 288  # a day


def write_car_park(state: Path, bays: int, days: int, changes: int) -> int:
    """Bays that change so often a day, their count and a meter, unseen for each day's last ten minutes.

    Returns the number of spans.
    """
    rng, total = np.random.default_rng(0), 0
    with closing(Store(state, days + 1)) as store:
        for day in range(days):
            start, end = _START + day * _DAY, _START + (day + 1) * _DAY - 600
            times = np.sort(rng.uniform(start, end, (bays, changes - 1)))
            taken = np.arange(changes) % 2
            spans = {
                Series("lot", f"bay-{n:02}"): _spans(start, own, end, np.array(["free", "occupied"])[taken])
                for n, own in enumerate(times)
            }
            order = times.argsort(None)
            free = bays + np.r_[0, np.tile(-np.diff(taken), bays)[order].cumsum()]
            spans[Series("lot", "free-bays", "number")] = _spans(start, times.ravel()[order], end, free)
            readings = (day * _READINGS + np.arange(_READINGS)) / 100
            moments = np.linspace(start, end, _READINGS + 1)[1:-1]
            spans[Series("lot", "water", "meter", "m³", 7, 2)] = _spans(start, moments, end, readings)
            store.write(spans)
            total += sum(map(len, spans.values()))
    return total


def _spans(start: float, changes: np.ndarray, end: float, states: np.ndarray) -> list[Span]:
    edges = pairwise([start, *changes.tolist(), end])
    return [Span(*pair, state) for pair, state in zip(edges, states.tolist(), strict=True)]


def time_queries(state: Path) -> Iterator[tuple[str, int, float, float]]:
    """Each query over the whole history: its words, its rows, its seconds and those of the CPU, as medians of three."""
    for query, name in (
        ("last", None),
        ("changes", "bay-00"),
        ("duration", "bay-00"),
        ("occupancy", None),
        ("mean", "free-bays"),
        ("use", "water"),
    ):
        asked, seconds = QUERIES[query], []
        for _ in range(3):
            began, worked = time.perf_counter(), time.process_time()
            with read(state) as history:
                chosen = [x for x in history.series if x.kind in asked.kinds and name in (None, x.name)]
                start, end = history.extent(chosen) or (0, 0)
                rows = list(asked.answer(history, chosen, periods(start, end, asked.by)))
            seconds.append((time.perf_counter() - began, time.process_time() - worked))
        wall, cpu = np.median(seconds, 0).tolist()
        yield f"{query} --name {name}" if name else query, len(rows), wall, cpu
