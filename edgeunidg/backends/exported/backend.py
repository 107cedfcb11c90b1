"""`unidg-live` without gradients. The method is all in the export's graphs: this calls them on each frame."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeunidg.adaptation.live.driver import Driver
from edgeunidg.adaptation.live.lead import Features, filled
from edgeunidg.backends.base import Choose, Outputs, Progress, SourceFeatures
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
        self.from_words, self.trained_on = export.about.from_words, frozenset(export.about.trained_on)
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

    def step(self, images: Sequence[Pixels], choose: Choose | None = None, *, all_frozen: bool = False) -> Outputs:
        started, batch = time.perf_counter(), np.stack(images)
        self._driver.collect()
        features = self._model.read(batch)
        frozen = self._model.reference(batch) if all_frozen else features.frozen
        offered = choose(Features(frozen, features.adapted)) if choose else [True] * len(batch)
        return self._run(self._predict, batch, features, offered, started)._replace(features=frozen)

    def learn(self) -> list[str]:
        started = time.perf_counter()
        self._driver.learn()
        self.seconds += time.perf_counter() - started
        return self._driver.take_rollbacks()

    def predict(self, images: Sequence[Pixels]) -> Outputs:
        started, batch = time.perf_counter(), np.stack(images)
        return self._run(self._model.hold, batch, self._model.encode(batch), [False] * len(batch), started)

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

    def _run(self, graph: Graph, batch: Pixels, features: Features, offered: Sequence[bool], started: float) -> Outputs:
        (frozen, adapted), model, found = features, self._model, []
        columns: Values = {"images": batch, "features": frozen, "adapted": adapted, "offered": np.array(offered)}
        for row in range(len(batch)):
            frame = {name: column[row : row + 1] for name, column in columns.items()}
            results, changed = graph(model.state, **frame)
            model.state |= changed
            if self._admits(results):
                frame["adapted"] = filled(np, frame["adapted"], frame["features"])
                model.queue.append({name: x.copy() for name, x in (frame | results).items()})
            found.append(results)
        outputs, frozen_logits = stack(found), None
        if self._compare:
            every = model.reference(batch)
            frozen_logits = model.alone(model.state, every, every)["frozen_logits"]
        logits = outputs["logits" if self.adapts else "frozen_logits"]
        self.seconds += time.perf_counter() - started
        return Outputs(logits, frozen_logits, outputs["shift"], frozen)

    def _admits(self, verdict: Values) -> bool:
        return bool(verdict.get("admitted"))
