"""Calling a graph by the names of its inputs and outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeunidg.exporters.live_format import NEXT
from edgeunidg.exporters.runtime import in_chunks
from edgeunidg.types import Floats, Pixels

Values = dict[str, NDArray[Any]]


class Graph:
    def __init__(self, session: Any) -> None:
        self._session, self.provider = session, str(session.get_providers()[0])
        self.inputs: list[str] = [value.name for value in session.get_inputs()]
        names = [value.name for value in session.get_outputs()]
        self._results = [name for name in names if not name.startswith(NEXT)]
        self._changed = [name.removeprefix(NEXT) for name in names if name.startswith(NEXT)]
        self._outputs = [*self._results, *(NEXT + name for name in self._changed)]

    def __call__(self, state: Mapping[str, NDArray[Any]], **arguments: NDArray[Any]) -> tuple[Values, Values]:
        """Its results, and the parts of the state that it has changed. No array that it was given changes."""
        given = {name: arguments[name] if name in arguments else state[name] for name in self.inputs}
        values = iter(self._session.run(self._outputs, given))
        return dict(zip(self._results, values, strict=False)), dict(zip(self._changed, values, strict=True))


def encode(graph: Graph, state: Mapping[str, NDArray[Any]], workers: int, most: int, images: Pixels) -> Floats:
    """Features, with the frames shared among `workers`, or else in batches of at `most` so many."""
    found: dict[int, Floats] = {}

    def run(rows: slice) -> None:
        (found[rows.start],) = graph(state, images=images[rows])[0].values()

    if workers and len(images) > 1:
        in_chunks(run, len(images), images[0].nbytes, workers)
    else:
        for start in range(0, len(images), most):
            run(slice(start, start + most))
    return np.concatenate([found[start] for start in sorted(found)])
