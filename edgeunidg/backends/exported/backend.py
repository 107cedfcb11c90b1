"""`unidg-live` without gradients. The method is all in the export's graphs: this keeps their state and their queue."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeunidg.adaptation.live.schedule import Schedule
from edgeunidg.backends.base import Outputs, Progress, SourceFeatures
from edgeunidg.backends.exported.folder import Export
from edgeunidg.backends.exported.graph import Graph, Values, encode
from edgeunidg.backends.exported.providers import Placement
from edgeunidg.backends.repeats import SkipRepeats
from edgeunidg.config import PredictorConfig
from edgeunidg.exporters.live_format import CENTRE, PROTOTYPES
from edgeunidg.exporters.runtime import open_graph
from edgeunidg.types import NOT_FINITE, Floats, Pixels

_STEPS, _LEARNT, _FAULTY, _AT_START = (f"adapter.{name}" for name in ("steps", "learnt", "faulty", "at_source"))
_UNDONE = ("adapter.learner.", "adapter.evidence.")  # by a rollback


class ExportBackend:
    """A `Backend`. No array of the state is ever changed, so a step beside prediction needs no copy of it."""

    per_frame = chooses = True

    def __init__(
        self, export: Export, config: PredictorConfig, batch_size: int, budget: float | None, *, compare: bool
    ) -> None:
        self.classes, self.resize, self.batch_size, self.seconds = export.classes, export.resize, batch_size, 0.0
        self._export, self._compare, self.adapts = export, compare, config.method != "none"
        self._state = export.first_state()
        self.source = SourceFeatures(self._state[PROTOTYPES], self._state[CENTRE]) if CENTRE in self._state else None
        self._saved = export.about.saved
        if not self.adapts:
            self._saved = [_STEPS, _LEARNT, *(name for name in self._saved if name.startswith("shift."))]
        self._placement = placement = Placement(export, self._state, config, batch_size)
        self.device, self.reference = placement.describe(), f"ONNX Runtime, {placement.reference.provider}"
        self.skips_repeats = self.adapts
        self._reference = self._encoder(placement.reference)
        self.blocks: tuple[int, ...] = (len(self._state["adapter.learner.prototypes.centre"]),)
        self._source = {name: self._state[name] for name in placement.encoder.inputs if name != "images"}
        self._predict = self._on_cpu("predict") if self.adapts else self._hold
        self._queue: deque[Values] = deque(maxlen=None if budget is None else export.about.learn_batch)
        self._schedule: Schedule[Values] = Schedule(budget)
        self._publish({})
        if self.adapts:
            # A pool of threads would keep this thread's priority, and learning beside prediction must give way.
            threads = 1 if self._schedule.in_background else placement.threads
            self._learn = Graph(open_graph(export.graph("learn"), threads, placement.gpu, frugal=True))

    def encode(self, images: Sequence[Pixels]) -> Floats:
        started = time.perf_counter()
        features = self._reference(np.stack(images))
        self.seconds += time.perf_counter() - started
        return features

    def step(self, images: Sequence[Pixels], offered: Sequence[bool] | None = None) -> Outputs:
        self._collect()
        return self._run(self._predict, images, offered)

    def learn(self) -> list[str]:
        started, size, rollbacks = time.perf_counter(), self._export.about.learn_batch, []
        if not self._schedule.busy and self.adapts and self._state[_FAULTY]:
            if not self._state[_AT_START]:  # the model itself may overflow in fp16
                first = self._export.first_state()
                self._publish({name: x for name, x in first.items() if name.startswith(_UNDONE)})
                self._queue.clear()
                rollbacks.append(NOT_FINITE)
            self._state |= {_FAULTY: np.array(False), _AT_START: np.array(True)}
        while self._schedule.due and len(self._queue) >= size:
            rows = [self._queue.popleft() for _ in range(size)]
            self._schedule.start(partial(self._study, dict(self._state), rows))
            self._collect()
        self.seconds += time.perf_counter() - started
        return rollbacks

    def predict(self, images: Sequence[Pixels]) -> Outputs:
        return self._run(self._hold, images, None)

    def examine(self, images: Sequence[Pixels]) -> tuple[Floats, Floats]:
        features, adapted = self._encode(np.stack(images))
        rows = zip(features[:, None], adapted[:, None], strict=True)
        found = [self._hold(self._state, features=frozen, adapted=own)[0] for frozen, own in rows]
        return features, np.concatenate([x["logits" if self.adapts else "frozen_logits"] for x in found])

    def open_reference(self) -> None:
        """It is always open."""

    def progress(self) -> Progress:
        seconds = self._schedule.seconds if self.adapts else None
        return Progress(int(self._state[_STEPS]), int(self._state[_LEARNT]), seconds, self._schedule.busy)

    def state(self) -> Values:
        self._collect(wait=True)
        return {name: self._state[name] for name in self._saved}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        own = self.state()
        for name in sorted(own.keys() | state.keys()):
            if name not in own or name not in state or own[name].shape != state[name].shape:
                raise ValueError(f"The state is from another method or model: {name!r} does not fit.")
        self._publish(dict(state))
        self._queue.clear()

    def close(self) -> None:
        self._schedule.close()
        self._collect()

    def _run(self, graph: Graph, images: Sequence[Pixels], offered: Sequence[bool] | None) -> Outputs:
        started, batch, found = time.perf_counter(), np.stack(images), []
        features, adapted = self._encode(batch)
        wanted = np.ones(len(batch), bool) if offered is None else np.array(offered)
        columns: Values = {"images": batch, "features": features, "adapted": adapted, "offered": wanted}
        for row in range(len(batch)):
            frame = {name: column[row : row + 1] for name, column in columns.items()}
            results, changed = graph(self._state, **frame)
            self._state |= changed
            if self._admits(results):
                self._queue.append({name: x.copy() for name, x in (frame | results).items()})
            found.append(results)

        def joined(name: str) -> Floats:
            return np.concatenate([results[name] for results in found])

        logits = joined("logits" if self.adapts else "frozen_logits")
        self.seconds += time.perf_counter() - started
        return Outputs(logits, joined("frozen_logits") if self._compare else None, joined("shift"), features)

    def _encode(self, batch: Pixels) -> tuple[Floats, Floats]:
        features = self._reference(batch)
        return features, self._adapted(batch) if self._adapted else features

    def _admits(self, verdict: Values) -> bool:
        return bool(verdict.get("admitted"))

    def _study(self, state: Values, rows: list[Values]) -> Values:
        minibatch = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        return self._learn(state, **minibatch)[1] | {_AT_START: np.array(False)}

    def _collect(self, *, wait: bool = False) -> None:
        if learnt := self._schedule.collect(wait=wait):
            self._publish(learnt)

    def _publish(self, learnt: Values) -> None:
        """While the adapted encoder is the source's, it shares the reference's run."""
        self._state |= learnt
        moved = not all(np.array_equal(x, self._state[name]) for name, x in self._source.items())
        differs = self.adapts and (moved or self._export.about.adapted)
        self._adapted = self._encoder(self._placement.encoder) if differs else None

    def _encoder(self, graph: Graph) -> SkipRepeats:
        return SkipRepeats(partial(encode, graph, self._state, self._placement.workers, self.batch_size))

    @cached_property
    def _hold(self) -> Graph:
        return self._on_cpu("hold")

    def _on_cpu(self, name: str) -> Graph:
        """Its operations are too small for a GPU or a second thread."""
        return Graph(open_graph(self._export.graph(name), 1))
