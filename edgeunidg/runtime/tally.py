"""The running figures of one camera."""

import time
from collections import Counter, deque
from collections.abc import Sequence

from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.streams.sources.source import Source
from edgeunidg.teaching.audits import accuracy, audited
from edgeunidg.types import Event, Scene, Summary

_LATENCIES_KEPT = 10_000


class Tally:
    """Any thread may read it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.runners: Sequence[ModelRunner] = ()
        self._events: Counter[str] = Counter()
        self._latencies: deque[float] = deque(maxlen=_LATENCIES_KEPT)
        self._shift: float | None = None
        self._peak_shift: float | None = None
        self.frames, self._started, self._seconds = 0, 0.0, 0.0

    def start(self) -> None:
        self._started = time.perf_counter()

    def count(self, item: Scene | Event) -> None:
        if isinstance(item, Event):
            self._events[item.kind] += 1
            return
        self.frames, self._seconds = self.frames + 1, time.perf_counter() - self._started
        self._latencies.extend(p.latency_ms for p in item.predictions[:1])
        if shifts := [p.shift for p in item.predictions if p.shift is not None]:
            self._shift, self._peak_shift = shifts[-1], max(*shifts, self._peak_shift or 0.0)

    @property
    def fps(self) -> float:
        return self.frames / self._seconds if self._seconds else 0.0

    def summary(self) -> Summary:
        runners, latencies = self.runners, sorted(self._latencies) or [0.0]
        p50, p99 = (latencies[round(share * (len(latencies) - 1))] for share in (0.5, 0.99))
        now, resumed = [r.progress() for r in runners], [r.resumed for r in runners]
        seconds = [progress.seconds for progress in now if progress.seconds is not None]
        examples = [runner.learner.snapshot.examples.values() for runner in runners]
        return Summary(
            frames=self.frames,
            seconds=self._seconds,
            fps=self.fps,
            latency_p50_ms=p50,
            latency_p99_ms=p99,
            steps=max(0, sum(p.steps for p in now) - sum(p.steps for p in resumed)),
            learnt=max(0, sum(p.learnt for p in now) - sum(p.learnt for p in resumed)),
            learn_seconds=sum(seconds) if seconds else None,
            dropped=self._source.dropped,
            skipped=self._source.skipped,
            rollbacks=self._events["rollback"],
            shift=self._shift,
            peak_shift=self._peak_shift,
            outages=self._events["outage"],
            resumed_steps=sum(p.steps for p in resumed),
            frozen=bool(runners) and all(runner.frozen for runner in runners),
            examples=sum(map(len, examples)),
            questions=sum(runner.learner.waiting() for runner in runners),
            accuracy=accuracy([right for own in examples for right in audited(own)]),
            version=max((runner.version for runner in runners), default=0),
            undone=sum(runner.undone for runner in runners),
        )
