"""The questions that people ask of a history. Each answer is a table, in which None is unknown."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from edgeunidg.history.clock import local
from edgeunidg.history.format import Series, State
from edgeunidg.history.queries import Reading, Row
from edgeunidg.history.use import MENDED_WITHIN_S, Array, steps

Rows = Iterator[tuple[Any, ...]]
_NOTHING_S = 0.001


def last(history: Reading, chosen: Sequence[Series], edges: Sequence[float]) -> Rows:
    """The change lies between `until` and `since`, which differ if it happened unseen."""
    for series in chosen:
        spans = history.backwards(series, edges[-1] + _NOTHING_S)
        if latest := next(spans, None):
            since = latest.start
            before: tuple[State | None, str | None] = (None, None)
            for span in spans:
                if span.state != latest.state:
                    before = (span.state, local(span.end))
                    break
                since = span.start
            yield (*_names(series), latest.state, local(since), local(min(latest.end, edges[-1])), *before)


def changes(history: Reading, chosen: Sequence[Series], edges: Sequence[float]) -> Rows:
    found = []
    for series in chosen:
        own = [*history.changes(series, edges[0], edges[-1]), (edges[-1], None)]
        found += [(start, series, state, end - start) for (start, state), (end, _) in pairwise(own)]
    for start, series, state, seconds in sorted(found, key=lambda change: change[0]):
        yield (local(start), *_names(series), state, round(seconds, 3))


def duration(history: Reading, chosen: Sequence[Series], edges: Sequence[float]) -> Rows:
    starts, lengths = list(map(local, edges)), np.diff(edges).tolist()
    for series in chosen:
        for period, state, seconds in _by_state(history.spans(series, edges[0], edges[-1]), edges, 1):
            yield (starts[period], *_names(series), state, round(seconds, 3), round(seconds / lengths[period], 4))


def occupancy(history: Reading, chosen: Sequence[Series], edges: Sequence[float]) -> Rows:
    """A region that has nothing in the whole stretch, nor on both sides of it, did not exist then."""
    starts, lengths = list(map(local, edges)), np.diff(edges).tolist()
    for camera in dict.fromkeys(series.camera for series in chosen):
        own = [series for series in chosen if series.camera == camera]
        own = [
            x for x in own if (known := history.extent([x])) and known[0] <= edges[-1] and known[1] >= edges[0]
        ] or own
        spans = [span for series in own for span in history.spans(series, edges[0], edges[-1])]
        for period, state, seconds in _by_state(spans, edges, len(own)):
            regions = seconds / lengths[period]
            yield (starts[period], camera or None, state, round(regions, 2), round(regions / len(own), 4))


def mean(history: Reading, chosen: Sequence[Series], edges: Sequence[float]) -> Rows:
    for series in chosen:
        starts, ends, values = _numbers(history.spans(series, edges[0], edges[-1])).T
        known, sums = _within(starts, ends, edges).tolist(), _within(starts, ends, edges, values).tolist()
        for (start, end), seconds, total in zip(pairwise(edges), known, sums, strict=True):
            average = round(total / seconds, 4) + 0 if seconds > _NOTHING_S else None
            yield (local(start), *_names(series), average, series.unit, abs(round(end - start - seconds, 3)))


def use(history: Reading, chosen: Sequence[Series], edges: Sequence[float]) -> Rows:
    """What went through in a gap that began in an earlier period is shown apart, in the period in which it ended."""
    for series in chosen:
        spans = _numbers(history.spans(series, edges[0] - MENDED_WITHIN_S, edges[-1] + MENDED_WITHIN_S))
        known, (starts, ends, uses) = _within(spans[:, 0], spans[:, 1], edges).tolist(), steps(series, spans)
        for period, (start, end) in enumerate(pairwise(edges)):
            # A change at the very end counts only if nothing later is known, or two stretches would both have it.
            final = period == len(known) - 1 and not (spans[:, 1] > end).any()
            own = slice(np.searchsorted(ends, start), np.searchsorted(ends, end, "right" if final else "left"))
            inside, unknown = starts[own] >= start, abs(round(end - start - known[period], 3))
            used, in_gap = (round(float(np.nansum(uses[own][x])), series.decimals) for x in (inside, ~inside))
            seen, jumps = known[period] > _NOTHING_S or inside.any(), int(np.isnan(uses[own]).sum())
            yield (local(start), *_names(series), used if seen else None, in_gap, series.unit, jumps, unknown)


def events(history: Reading, chosen: Sequence[Series], edges: Sequence[float]) -> Rows:
    """Those of the chosen regions and values, of their cameras, and of the whole site."""
    places = {("", ""), *((series.camera, name) for series in chosen for name in ("", series.name))}
    for event in history.events(edges[0], edges[-1]):
        if (event.camera, event.name) in places or not history.series:
            yield (local(event.time), event.camera or None, event.name or None, event.kind, event.detail)


def _names(series: Series) -> tuple[str | None, str | None]:
    return series.camera or None, series.name or None


def _numbers(spans: Sequence[Row]) -> Array:
    return np.fromiter(chain.from_iterable(spans), float).reshape(-1, 3)


def _by_state(spans: Sequence[Row], edges: Sequence[float], series: int) -> Iterator[tuple[int, State | None, float]]:
    """For each period, the seconds that so many series spent in each state, unknown included."""
    groups = defaultdict[State, list[float]](list)
    for start, end, state in spans:
        groups[state] += start, end
    seconds: dict[State | None, Array] = {}
    for state in sorted(groups, key=lambda state: (isinstance(state, str), state)):
        times = np.array(groups[state])
        seconds[state] = _within(times[::2], times[1::2], edges)
    seconds[None] = series * np.diff(edges) - sum(seconds.values())
    for period, row in enumerate(np.array(list(seconds.values())).T.tolist()):
        yield from ((period, state, x) for state, x in zip(seconds, row, strict=True) if x > _NOTHING_S)


def _within(starts: Array, ends: Array, edges: Sequence[float], weights: Array | float = 1.0) -> Array:
    """The weighted seconds of these spans that lie in each period. The spans may overlap."""
    bounds, weights = np.array(edges), np.broadcast_to(weights, starts.shape)
    times, signs = np.r_[starts, ends].clip(bounds[0], bounds[-1]), np.r_[weights, -weights]
    periods = (np.searchsorted(bounds, times, "right") - 1).clip(max=len(bounds) - 2)
    # Each start adds the rest of its period and all later ones, and each end takes the same away.
    rests = np.bincount(periods, signs * (bounds[periods + 1] - times), len(bounds) - 1)
    net = np.bincount(periods, signs, len(bounds) - 1)
    return rests + (net.cumsum() - net) * np.diff(bounds)


class Query(NamedTuple):
    answer: Callable[[Reading, Sequence[Series], Sequence[float]], Rows]
    columns: str
    kinds: tuple[str, ...] = ("region", "number", "meter")
    """Of the series that it is about."""
    by: str | None = None
    """Its usual period."""


QUERIES = {
    "last": Query(last, "camera name state since last_seen before until"),
    "changes": Query(changes, "time camera name state seconds"),
    "duration": Query(duration, "start camera name state seconds share", ("region", "number")),
    "occupancy": Query(occupancy, "start camera state regions share", ("region",), "hour"),
    "mean": Query(mean, "start camera name mean unit unknown_seconds", ("number",), "hour"),
    "use": Query(use, "start camera name use in_gap unit jumps unknown_seconds", ("meter",), "day"),
    "events": Query(events, "time camera name event detail"),
}
