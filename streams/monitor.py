"""What a running stream shows of itself: its status, its picture and its metrics."""

import io
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from PIL import Image
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from edgeunidg.types import Event, Prediction

_LATENCIES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
_FPS_WINDOW_S = 5.0
_PICTURE_S = 0.1
_PICTURE_SIDE = 960


class Monitor:
    """`write` only notes things down. The work is done in the viewers' threads, when they ask."""

    def __init__(self, max_age: float, summary: Callable[[], Any]) -> None:
        self._max_age, self._summary = max_age, summary
        self._latest: Prediction | None = None
        self._times: deque[float] = deque(maxlen=2000)
        self._events: deque[dict[str, Any]] = deque(maxlen=20)
        self._started, self._outage = time.monotonic(), False
        self._picture, self._pictured, self._encoding = b"", -_PICTURE_S, threading.Lock()
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        shared: dict[str, Any] = {"namespace": "edgeunidg", "registry": registry}
        self._predictions = Counter("predictions", "Frames predicted", ["label"], **shared)
        self._event_count = Counter("events", "Outages, rollbacks and the like", ["kind"], **shared)
        self._latency = Histogram("latency_seconds", "From a frame to its label", buckets=_LATENCIES, **shared)
        self._confidence = Gauge("confidence", "Of the last prediction", **shared)
        self._shift = Gauge("shift", "How unlike the source the stream looks", **shared)
        gauges: list[tuple[str, str, Callable[[], float]]] = [
            ("fps", "Frames predicted a second, lately", self._fps),
            ("frame_age_seconds", "Since the last prediction, or the start", self.age),
            ("healthy", "What /healthz says", self.healthy),
            ("adaptation_steps", "Learning steps, with those of saved state", self._steps),
            ("dropped_frames", "Passed over to keep up", lambda: summary().dropped),
        ]
        for name, about, read in gauges:
            Gauge(name, about, **shared).set_function(read)

    def write(self, item: Prediction | Event) -> None:
        if isinstance(item, Event):
            self._outage |= item.kind == "outage"
            self._events.appendleft(item.record())
            self._event_count.labels(item.kind).inc()
            return
        self._latest, self._outage = item, False
        self._times.append(time.monotonic())
        self._predictions.labels(item.label.encode(errors="backslashreplace").decode()).inc()
        self._latency.observe(item.latency_ms / 1000)
        self._confidence.set(item.confidence)
        self._shift.set(float("nan") if item.shift is None else item.shift)

    def age(self) -> float:
        return time.monotonic() - (self._times[-1] if self._times else self._started)

    def healthy(self) -> bool:
        return self._latest is not None and self.age() <= self._max_age

    def _steps(self) -> int:
        summary = self._summary()
        return summary.resumed_steps + summary.steps

    def _fps(self) -> float:
        now = time.monotonic()
        window = min(max(_FPS_WINDOW_S, self._max_age), now - self._started)
        times = [moment for moment in list(self._times) if now - moment <= window]
        return len(times) / (now - times[0] if len(times) == self._times.maxlen else window)

    def status(self) -> dict[str, Any]:
        return {
            "healthy": self.healthy(),
            "outage": self._outage,
            "frame_age": round(self.age(), 2),
            "fps": round(self._fps(), 1),
            "steps": self._steps(),
            "prediction": self._latest and self._latest.record(),
            "events": list(self._events),
        }

    def picture(self) -> bytes:
        """A JPEG, or nothing before the first frame. Any number of viewers share ten encodings a second."""
        with self._encoding:
            if self._latest and time.monotonic() - self._pictured >= _PICTURE_S:
                image, file = Image.fromarray(self._latest.frame.image), io.BytesIO()
                image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE), Image.Resampling.BILINEAR)
                image.save(file, "JPEG", quality=80)
                self._picture, self._pictured = file.getvalue(), time.monotonic()
            return self._picture
