"""`unidg-live` without gradients. The method is all in the export's graphs: this calls them on each frame."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeunidg.adaptation.live.driver import Driver
from edgeunidg.backends.base import Outputs, Progress, SourceFeatures
from edgeunidg.backends.exported.adapting import AdaptingExport, stack
from edgeunidg.backends.exported.folder import Export
from edgeunidg.backends.exported.graph import Graph, Values
from edgeunidg.backends.exported.providers import Placement
from edgeunidg.config import PredictorConfig
from edgeunidg.exporters.live_format import CENTRE, PROTOTYPES
from edgeunidg.exporters.runtime import open_graph
from edgeunidg.types import Floats, Pixels

_STEPS, _LEARNT = "adapter.steps", "adapter.learnt"


class ExportBackend:
    """A `Backend`."""

    per_frame = chooses = True

    def __init__(
        self, export: Export, config: PredictorConfig, batch_size: int, budget: float | None, *, compare: bool
    ) -> None:
        self.classes, self.resize, self.batch_size, self.seconds = export.classes, export.resize, batch_size, 0.0
        self._compare, self.adapts = compare, config.method != "none"
        state = export.first_state()
        self.source = SourceFeatures(state[PROTOTYPES], state[CENTRE]) if CENTRE in state else None
        self._saved = export.about.saved
        if not self.adapts:
            self._saved = [_STEPS, _LEARNT, *(name for name in self._saved if name.startswith("shift."))]
        placement = Placement(export, state, config, batch_size)
        self.device, self.reference = placement.describe(), f"ONNX Runtime, {placement.reference.provider}"
        self.skips_repeats = self.adapts
        self.blocks: tuple[int, ...] = (len(state["adapter.learner.prototypes.centre"]),)
        self._model = AdaptingExport(
            export, state, placement, batch_size, adapts=self.adapts, beside=budget is not None
        )
        self._driver = Driver(self._model, budget)
        # Its operations are too small for a GPU or a second thread.
        self._predict = Graph(open_graph(export.graph("predict"), 1)) if self.adapts else self._model.hold

    def encode(self, images: Sequence[Pixels]) -> Floats:
        started = time.perf_counter()
        features = self._model.reference(np.stack(images))
        self.seconds += time.perf_counter() - started
        return features

    def step(self, images: Sequence[Pixels], offered: Sequence[bool] | None = None) -> Outputs:
        self._driver.collect()
        return self._run(self._predict, images, offered)

    def learn(self) -> list[str]:
        started = time.perf_counter()
        self._driver.learn()
        self.seconds += time.perf_counter() - started
        return self._driver.take_rollbacks()

    def predict(self, images: Sequence[Pixels]) -> Outputs:
        return self._run(self._model.hold, images, None)

    def examine(self, images: Sequence[Pixels]) -> tuple[Floats, Floats]:
        features, adapted = self._model.encode(np.stack(images))
        found = self._model.alone(self._model.state, features, adapted)
        return features, found["logits" if self.adapts else "frozen_logits"]

    def open_reference(self) -> None:
        """It is always open."""

    def progress(self) -> Progress:
        state, schedule = self._model.state, self._driver.schedule
        seconds = schedule.seconds if self.adapts else None
        return Progress(int(state[_STEPS]), int(state[_LEARNT]), seconds, schedule.busy)

    def state(self) -> Values:
        self._driver.collect(wait=True)
        return {name: self._model.state[name] for name in self._saved}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        own = self.state()
        for name in sorted(own.keys() | state.keys()):
            if name not in own or name not in state or own[name].shape != state[name].shape:
                raise ValueError(f"The state is from another method or model: {name!r} does not fit.")
        self._model.publish(dict(state))
        self._model.queue.clear()

    def close(self) -> None:
        self._driver.close()

    def _run(self, graph: Graph, images: Sequence[Pixels], offered: Sequence[bool] | None) -> Outputs:
        started, batch, found = time.perf_counter(), np.stack(images), []
        features, adapted = self._model.encode(batch)
        wanted = np.ones(len(batch), bool) if offered is None else np.array(offered)
        columns: Values = {"images": batch, "features": features, "adapted": adapted, "offered": wanted}
        for row in range(len(batch)):
            frame = {name: column[row : row + 1] for name, column in columns.items()}
            results, changed = graph(self._model.state, **frame)
            self._model.state |= changed
            if self._admits(results):
                self._model.queue.append({name: x.copy() for name, x in (frame | results).items()})
            found.append(results)
        outputs = stack(found)
        logits = outputs["logits" if self.adapts else "frozen_logits"]
        self.seconds += time.perf_counter() - started
        return Outputs(logits, outputs["frozen_logits"] if self._compare else None, outputs["shift"], features)

    def _admits(self, verdict: Values) -> bool:
        return bool(verdict.get("admitted"))
