"""What one version of the model makes of the examples. Each is encoded once."""

import logging
import random
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgeunidg.adaptation.smoothing import softmax
from edgeunidg.backends.base import Backend
from edgeunidg.errors import UnreadableImage
from edgeunidg.pictures.augment import FIXED_CAMERA
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.signature import SIDE, Signature, same_as, same_scene, signature
from edgeunidg.teaching.head import Encoded
from edgeunidg.types import Example, Floats, Pixels

log = logging.getLogger(__name__)

_MOST_VIEWS, _VIEW_ROWS = 8, 1200  # of one example, and of all with the examples themselves


@dataclass
class _Entry:
    encoded: Encoded
    twins: set[str]
    """The ids of the examples that are the same picture."""
    views: list[Floats] = field(default_factory=list)


class Encodings:
    """One thread uses it at a time. It borrows the backend for an example at a time, so that frames keep flowing."""

    def __init__(self, backend: Backend, changes_known: int = 0) -> None:
        """The backend's classes have the names that they had after so many changes to the classes."""
        self.backend, self.changes_known = backend, changes_known
        self.lock = threading.Lock()
        """Held by whoever uses the backend."""
        self._entries: dict[str, _Entry | None] = {}
        self._ids: list[str] = []
        self._signatures: Signature = np.zeros((0, SIDE * SIDE, 3), np.int16)

    def encode(self, image: Pixels) -> Encoded:
        """With the model's probabilities for its own classes."""
        image = self.backend.resize(image)
        with self.lock:
            features, logits = self.backend.examine([image])
        return encoded(features, signature(image)[None], logits)

    def update(self, examples: Mapping[str, Example]) -> tuple[list[Example], set[str]]:
        """Returns those that count, the weakest first, and the ids of those that are overruled.

        Of the labels for one picture, the latest holds, and a person's before any model's.
        """
        self._entries = {id: entry for id, entry in self._entries.items() if id in examples}
        if len(self._ids) > 2 * len(self._entries):
            kept = [row for row, id in enumerate(self._ids) if id in self._entries]
            self._ids, self._signatures = [self._ids[row] for row in kept], self._signatures[kept]
        for example in examples.values():
            if example.id not in self._entries:
                self._entries[example.id] = self._entry(example)
        ranked = sorted((x for x in examples.values() if self._entries[x.id]), key=lambda x: not x.by_model)
        rank = {example.id: place for place, example in enumerate(ranked)}
        overruled = {
            example.id
            for example in ranked
            for twin in self._known(example).twins
            if rank.get(twin, -1) > rank[example.id] and examples[twin].label != example.label
        }
        return [example for example in ranked if example.id not in overruled], overruled

    def showing(self, image: Pixels) -> set[str]:
        """The ids of the examples that probably show the same as this picture."""
        if not self._ids:
            return set()
        rows = same_scene(signature(self.backend.resize(image)), self._signatures[: len(self._ids)])
        return {self._ids[row] for row in rows}

    def of(self, examples: Sequence[Example]) -> Encoded:
        return Encoded.joined([self._known(example).encoded for example in examples])

    def views(self, examples: Sequence[Example], in_all: int) -> Floats:
        """[examples, views, width]. Fewer of each as there are more examples `in_all`, and none over a model."""
        count = 0 if self.backend.classes else max(0, min(_MOST_VIEWS, _VIEW_ROWS // in_all - 1))
        for example in examples:
            views = self._known(example).views
            del views[count:]
            if len(views) < count:
                views += self._views(example, range(len(views), count))
        rows = [self._known(example).views for example in examples]
        return np.array(rows, np.float32).reshape(len(examples), count, sum(self.backend.blocks))

    def _views(self, example: Example, numbers: range) -> list[Floats]:
        try:
            image = self.backend.resize(self._read(example))
        except UnreadableImage:  # it has been deleted by hand this moment
            return [self._known(example).encoded.features[0]] * len(numbers)
        changed = [self.backend.resize(FIXED_CAMERA(image, random.Random(f"{example.id}/{n}"))) for n in numbers]
        with self.lock:  # once, because beside a busy camera each turn waits for a whole frame
            return [_finite(self.backend.examine([view])[0][0]) for view in changed]

    def _read(self, example: Example) -> Pixels:
        return read_image(example.path, scale=self.backend.resize.scale, may_halve=True)

    def _known(self, example: Example) -> _Entry:
        entry = self._entries[example.id]
        assert entry
        return entry

    def _entry(self, example: Example) -> _Entry | None:
        try:
            found = self.encode(self._read(example))
        except UnreadableImage as error:
            log.warning("%s This example is passed over.", error)
            return None
        count = len(self._ids)
        twins = {self._ids[row] for row in same_as(found.signatures[0], self._signatures[:count])}
        for twin in twins:
            if entry := self._entries.get(twin):
                entry.twins.add(example.id)
        if count == len(self._signatures):
            self._signatures = np.resize(self._signatures, (2 * count + 1, SIDE * SIDE, 3))
        self._signatures[count] = found.signatures[0]
        self._ids.append(example.id)
        return _Entry(found, twins)


def encoded(features: Floats, signatures: Signature, logits: Floats) -> Encoded:
    with np.errstate(invalid="ignore"):
        probabilities = softmax(np, logits) if logits.size else logits
    return Encoded(_finite(features), signatures, probabilities)


def _finite(features: Floats) -> Floats:
    """Other values would spoil every later fit."""
    return np.nan_to_num(features, posinf=0, neginf=0)
