"""An export's state and its queue of frames, and the graphs that learn from them."""

from collections import deque
from functools import cached_property, partial

import numpy as np

from edgeunidg.adaptation.live.driver import Swap, Undo
from edgeunidg.adaptation.live.guard import Check, checked_rows
from edgeunidg.adaptation.live.lead import UNDECIDED, Features, Lead
from edgeunidg.backends.exported.folder import Export
from edgeunidg.backends.exported.graph import Graph, Values, encode
from edgeunidg.backends.exported.providers import Placement
from edgeunidg.backends.repeats import SkipRepeats
from edgeunidg.exporters.runtime import open_graph
from edgeunidg.types import Floats, Pixels

_FAULTY, _AT_SOURCE, _SHIFT = "adapter.faulty", "adapter.at_source", "adapter.shift.level"
_WINS = "adapter.evidence.wins"
_UNDONE = ("adapter.learner.", "adapter.evidence.")  # by a rollback


class AdaptingExport:
    """An `Adaptable`. No array of the state is ever changed, so a step beside prediction needs no copy of it."""

    def __init__(
        self, export: Export, state: Values, placement: Placement, batch_size: int, *, adapts: bool, beside: bool
    ) -> None:
        """With `beside`, the steps are taken in another thread."""
        self.state, self.lead = state, Lead(np.zeros(2, np.int64))
        self.queue: deque[Values] = deque(maxlen=export.about.learn_batch if beside else None)
        self._export, self._placement, self._batch_size, self._adapts = export, placement, batch_size, adapts
        self._source = {name: state[name] for name in placement.encoder.inputs if name != "images"}
        self._learnt: Values = {}  # by a step, and not yet published
        self.reference = self._encoder(placement.reference)
        self.publish({})
        if adapts:
            # A pool of threads would keep this thread's priority, and learning beside prediction must give way.
            threads = 1 if beside else placement.threads
            self._learn = Graph(open_graph(export.graph("learn"), threads, placement.gpu, frugal=True))

    def encode(self, images: Pixels) -> Features:
        """With both encoders."""
        features = self.reference(images)
        return Features(features, self._adapted(images) if self._adapted else features)

    def read(self, images: Pixels) -> Features:
        """The stream's next frames."""
        unchanged = self.reference if self._adapts and self._source else None
        return self.lead.read(np, images, self.reference, self._adapted or unchanged)

    @cached_property
    def hold(self) -> Graph:
        return Graph(open_graph(self._export.graph("hold"), 1))

    def alone(self, state: Values, features: Floats, adapted: Floats) -> Values:
        """The results of `hold`, for each frame by itself."""
        rows = zip(features[:, None], adapted[:, None], strict=True)
        return stack([self.hold(state, features=frozen, adapted=own)[0] for frozen, own in rows])

    def publish(self, learnt: Values) -> None:
        self.state |= learnt
        self._adapted = self._encoder(self._placement.encoder) if self._differs(self.state) else None

    @property
    def pristine(self) -> bool:
        return bool(self.state[_AT_SOURCE])

    @pristine.setter
    def pristine(self, value: bool) -> None:
        self.state[_AT_SOURCE] = np.array(value)

    def known_shift(self) -> float | None:
        return max(0.0, float(self.state[_SHIFT])) if self._export.about.statistics else None

    def recent_wins(self) -> float:
        """An export of format 1 does not count them, and needs both encoders' features of every frame."""
        return float(self.state.get(_WINS, UNDECIDED))

    def take_fault(self) -> bool:
        fault, self.state[_FAULTY] = self.state.get(_FAULTY), np.array(False)
        return bool(fault)

    def take_batch(self, *, newest: bool) -> Values | None:
        """Its columns, with the state as it is now. Beside prediction, the queue holds only the newest frames."""
        size = self._export.about.learn_batch
        return self.state | stack([self.queue.popleft() for _ in range(size)]) if len(self.queue) >= size else None

    def update(self, batch: Values) -> None:
        self._learnt = self._learn(batch)[1]

    def rehearse(self, batch: Values, shift: float) -> Check:
        state, rows = batch | self._learnt, checked_rows(len(batch["images"]))
        adapted = features = self.reference(batch["images"][rows].copy())
        if self._differs(state):
            adapted = encode(self._placement.encoder, state, 0, self._batch_size, batch["images"][rows].copy())
        found = self.alone(state, features, adapted)
        return Check(features, found["logits"], features, found["frozen_logits"])

    def prepare(self, undo: Undo) -> Swap:
        learnt, self._learnt = self._learnt, {}
        if undo is not Undo.EVERYTHING:  # it trains no weights
            return partial(self.publish, learnt)
        first = {name: x for name, x in self._export.first_state().items() if name.startswith(_UNDONE)}
        return partial(self._roll_back, learnt | first)  # the step still counts

    def _roll_back(self, state: Values) -> None:
        self.publish(state)
        self.queue.clear()

    def _differs(self, state: Values) -> bool:
        """While the adapted encoder is the source's, it shares the reference's run."""
        moved = not all(np.array_equal(x, state[name]) for name, x in self._source.items())
        return self._adapts and (moved or bool(self._export.about.adapted))

    def _encoder(self, graph: Graph) -> SkipRepeats:
        return SkipRepeats(partial(encode, graph, self.state, self._placement.workers, self._batch_size))


def stack(rows: list[Values]) -> Values:
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
