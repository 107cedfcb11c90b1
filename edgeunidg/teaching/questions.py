"""The bounded queue of the pictures that are most worth a label."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgeunidg.teaching.memory import Memory, kernel
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Floats

_DOUBTFUL = 24
_AUDITS = 4
_AUDIT_EVERY = 5  # places in the list
_COPY = 0.95  # the cosine from which two pictures are near copies
_SURE = 0.1  # what is left of the doubt when the model is certain, as it can be certain and wrong


@dataclass(frozen=True, eq=False)
class Candidate:
    picture: Picture
    z: Floats
    probabilities: Floats
    """The model's, before the memory."""


class Questions:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._memory: Memory | None = None
        self._doubtful: dict[Candidate, float] = {}
        # Each audit is drawn evenly from the frames since the last one in its place was answered.
        self._audits: list[Candidate | None] = [None] * _AUDITS
        self._passed = [0] * _AUDITS

    def offer(self, z: Floats, probabilities: Floats, picture: Callable[[], Picture], *, audit: bool = True) -> None:
        """The picture is made only if it is wanted, which few are."""
        for place in range(_AUDITS * audit):
            self._passed[place] += 1
            if self._random.randrange(self._passed[place]) == 0:
                drawn = picture()
                drawn = replace(drawn, origin=replace(drawn.origin, audit=True))
                self._audits[place] = Candidate(drawn, z, probabilities)
        worth = float(self._worth(z[None], probabilities[None])[0])
        rivals = [x for x in self._doubtful if x.z @ z >= _COPY]
        if not rivals and len(self._doubtful) == _DOUBTFUL:
            rivals = [min(self._doubtful, key=self._doubtful.__getitem__)]
        if worth > max(map(self._doubtful.__getitem__, rivals), default=0):
            self._doubtful = {x: value for x, value in self._doubtful.items() if x not in rivals}
            self._doubtful[Candidate(picture(), z, probabilities)] = worth

    def update(self, memory: Memory | None, answered: Callable[[Picture], bool]) -> None:
        """The examples have changed."""
        self._memory = memory
        for place, audit in enumerate(self._audits):
            if audit and answered(audit.picture):
                self._audits[place], self._passed[place] = None, 0
        left = [x for x in self._doubtful if not answered(x.picture)]
        worths = (float(self._worth(x.z[None], x.probabilities[None])[0]) for x in left)
        self._doubtful = {x: worth for x, worth in zip(left, worths, strict=True) if worth > 0}

    def clear(self) -> list[Picture]:
        """Returns what was waiting."""
        waiting = self.listed()
        self._memory, self._doubtful, self._audits, self._passed = None, {}, [None] * _AUDITS, [0] * _AUDITS
        return waiting

    def listed(self) -> list[Picture]:
        return [x.picture for x in self.ranked()]

    def ranked(self) -> list[Candidate]:
        """The best first. Each counts for less the more it is like one before it, and every fifth is an audit."""
        audits: list[Candidate] = []
        for audit in filter(None, self._audits):
            if all(audit.z @ x.z < _COPY for x in audits):
                audits.append(audit)
        left = {x: worth for x, worth in self._doubtful.items() if all(audit.z @ x.z < _COPY for audit in audits)}
        order: list[Candidate] = []
        while left:
            order.append(best := max(left, key=left.__getitem__))
            left = {x: worth * (1 - float(kernel(x.z @ best.z)) ** 2) for x, worth in left.items() if x is not best}
        for number, audit in enumerate(audits, 1):
            order.insert(number * _AUDIT_EVERY - 1, audit)
        return order

    def _worth(self, z: Floats, probabilities: Floats) -> Floats:
        unknown = np.ones(len(z), np.float32)
        if memory := self._memory:
            probabilities = memory.correct(z, probabilities)
            unknown = memory.variance(z) * (memory.closeness(z) < _COPY)
        ranked = np.sort(probabilities, 1)
        return unknown * (1 + _SURE - (ranked[:, -1] - ranked[:, -2:-1].sum(1)))
