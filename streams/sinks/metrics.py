"""Metrics for Prometheus."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from edgeunidg.streams.sinks.layout import Layout
from edgeunidg.streams.sinks.monitor import CameraStatus, Monitor
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import STATUSES, Event, Scene

_Place = tuple[str | None, ...]
"""A camera, and perhaps one of its regions."""


def _audited(field: str, unknown: float, camera: CameraStatus) -> float:
    return getattr(camera.summary().accuracy, field, unknown)


_LATENCIES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
_GAUGES: list[tuple[str, str, Callable[[CameraStatus], float]]] = [
    ("fps", "Frames predicted a second, lately", CameraStatus.fps),
    ("frame_age_seconds", "Since the last prediction, or the start", CameraStatus.age),
    ("healthy", "What /healthz says", CameraStatus.healthy),
    ("adaptation_steps", "Learning steps, with those of saved state", CameraStatus.steps),
    ("dropped_frames", "Passed over to keep up", lambda camera: camera.summary().dropped),
    ("examples", "Pictures that have been given a label", lambda camera: camera.summary().examples),
    ("questions", "Pictures that wait for a label", lambda camera: camera.summary().questions),
    ("model_version", "0 until it is retrained", lambda camera: camera.summary().version),
    ("audits", "Answers that the accuracy rests on", partial(_audited, "audits", 0)),
    ("accuracy", "The share of the audits that were right", partial(_audited, "value", math.nan)),
    ("accuracy_low", "The lower end of its 95% interval", partial(_audited, "low", math.nan)),
    ("accuracy_high", "The upper end", partial(_audited, "high", math.nan)),
]


class Metrics(Sink):
    """A site's series have the labels `camera` and `region`. A single source's have neither."""

    slow = False

    def __init__(self, monitor: Monitor, lost: Callable[[], Mapping[str, int]]) -> None:
        self._monitor, self._lost = monitor, lost
        self._begin(named=True)

    def arrange(self, camera: str | None, layout: Layout | None) -> None:
        if layout and self._named != (camera is not None):
            self._begin(named=not self._named)
        gone = [place for place in self._series.copy() if place[0] == camera and not _is_in(place, layout)]
        for place in gone:
            self._statuses.pop(place, None)
            for metric, labels in self._series.pop(place):
                metric.remove(*labels)

    def _begin(self, *, named: bool) -> None:
        self._named, self.registry = named, CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(self)  # type: ignore[arg-type]
        shared: dict[str, Any] = {"namespace": "edgeunidg", "registry": self.registry}
        camera, region = ["camera"] * self._named, ["camera", "region"] * self._named
        self._predictions = Counter("predictions", "Frames predicted", [*region, "label"], **shared)
        self._events = Counter("events", "Outages, rollbacks and the like", [*camera, "kind"], **shared)
        self._latency = Histogram("latency_seconds", "From a frame to its label", camera, buckets=_LATENCIES, **shared)
        self._confidence = Gauge("confidence", "Of the last prediction", region, **shared)
        self._shift = Gauge("shift", "How unlike the source the stream looks", region, **shared)
        self._status = Gauge("status", "1 for that of the last prediction", [*region, "status"], **shared)
        self._statuses: dict[_Place, str] = {}
        self._series: dict[_Place, set[tuple[Any, tuple[str, ...]]]] = {}

    def write(self, item: Scene | Event) -> None:
        if isinstance(item, Event):
            self._at(self._events, item.camera, last=item.kind).inc()
            return
        if item.predictions:
            self._at(self._latency, item.camera).observe(item.predictions[0].latency_ms / 1000)
        for p in item.predictions:
            self._at(self._predictions, p.camera, p.region, last=p.label).inc()
            self._at(self._confidence, p.camera, p.region).set(p.confidence)
            self._at(self._shift, p.camera, p.region).set(math.nan if p.shift is None else p.shift)
            if self._statuses.get((p.camera, p.region)) != p.status:
                self._statuses[p.camera, p.region] = p.status
                for status in STATUSES:
                    self._at(self._status, p.camera, p.region, last=status).set(status == p.status)

    def collect(self) -> Iterator[Metric]:
        family = CounterMetricFamily("edgeunidg_lost_records", "Missed by a stalled or full output", labels=["output"])
        for name, count in self._lost().items():
            family.add_metric([_valid(name)], count)
        yield family
        for name, about, read in _GAUGES:
            gauge = GaugeMetricFamily(f"edgeunidg_{name}", about, labels=["camera"] * self._named)
            for camera, status in self._monitor.cameras.items():
                gauge.add_metric([str(camera)] * self._named, float(read(status)))
            yield gauge
        yield from self._values()

    def _values(self) -> list[GaugeMetricFamily]:
        """They are read from where /status reads them."""
        labels = ["camera"] * self._named + ["name"]
        state = GaugeMetricFamily("edgeunidg_value", "A value's held state, or NaN for unknown", labels=labels)
        since = GaugeMetricFamily("edgeunidg_value_since_seconds", "When that last changed", labels=labels)
        unknown = GaugeMetricFamily("edgeunidg_value_unknown_regions", "Those without a state", labels=labels)
        status = GaugeMetricFamily("edgeunidg_value_status", "1 for the present one", labels=[*labels, "status"])
        for camera, own in self._monitor.cameras.items():
            for name, value in own.values().items():
                at, record = [str(camera)] * self._named + [name], value.record() if value else {}
                for family, field in ((state, "state"), (since, "since"), (unknown, "unknown")):
                    family.add_metric(at, math.nan if record.get(field) is None else record[field])
                for kind in STATUSES:
                    status.add_metric([*at, kind], kind == record.get("status"))
        return [family for family in (state, since, unknown, status) if family.samples]

    def _at(self, metric: Any, *place: str | None, last: str | None = None) -> Any:
        labels = [name or "" for name in place if self._named] + ([] if last is None else [_valid(last)])
        if not labels:
            return metric
        self._series.setdefault(place, set()).add((metric, tuple(labels)))
        return metric.labels(*labels)


def _is_in(place: _Place, layout: Layout | None) -> bool:
    return layout is not None and all(region in layout.regions for region in place[1:])


def _valid(text: str) -> str:
    """A file's name may not be UTF-8."""
    return text.encode(errors="backslashreplace").decode()
