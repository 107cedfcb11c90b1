"""Seeded streams made from a domain's N labelled images.

- `shuffled` and `sorted` give them in random order or class by class, and `two-classes` gives only two classes.
- `camera` gives runs of a class, with each image held for a few jittered frames.
- `one-then-all` gives N frames of one class, and then `shuffled`, which alone is scored.
- `no-shift` gives held-out source images, sorted. `weather` takes them through dark, fog, noise and blur.
- `fixed-camera` holds one image as the light fades to 15%, with another class in front of it in 5% of the frames.
  `fixed-camera-2` cuts the model down to two classes.
- `long` makes ten shuffled passes, and scores the last.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from edgeunidg.bench.scenarios import effects
from edgeunidg.models.classifier import Classifier
from edgeunidg.pictures.decoding import read_image
from edgeunidg.types import Pixels

Labelled = tuple[Path, int]
Shot = tuple[Pixels, int | None]
"""A frame at the model's size, and its class if the frame is scored."""

LONG_PASSES = 10
FIXED_CAMERA_FRAMES_PER_IMAGE = 4


@dataclass(frozen=True)
class Script:
    model: Classifier
    shots: Iterator[Shot]
    by_class: bool = False
    """Score by mean recall per class, not by accuracy."""
    stretch: tuple[int, int | None] = (0, None)
    """The frames whose status is counted."""


class Stage:
    """Makes one scenario from at most `limit` of the images."""

    def __init__(self, model: Classifier, images: Sequence[Labelled], limit: int | None, seed: int) -> None:
        self._model, self._rng = model, np.random.default_rng(seed)
        self._all = self._shuffle(images)
        self._limit = min(limit or len(images), len(images))
        self._images = self._all[: self._limit]
        self._classes: list[int] = self._rng.permutation(sorted({label for _, label in images})).tolist()

    def shuffled(self) -> Script:
        return self._script(self._images)

    def sorted(self) -> Script:
        return self._script(sorted(self._images, key=lambda image: self._classes.index(image[1])))

    def two_classes(self) -> Script:
        return self._script(self._of(self._classes[:2])[: self._limit])

    def camera(self) -> Script:
        """Runs of up to five images of a class, each held for three to seven frames."""
        queues = [[x for x in self._images[: -(-self._limit // 3)] if x[1] == label] for label in self._classes]
        runs = [queue[start : start + 5] for queue in queues for start in range(0, len(queue), 5)]
        shots = (
            (effects.jitter(pixels, self._rng), label)
            for index in self._rng.permutation(len(runs))
            for pixels, label in self._script(runs[index]).shots
            for _ in range(self._rng.integers(3, 8))
        )
        return Script(self._model, shots)

    def one_then_all(self) -> Script:
        def shots() -> Iterator[Shot]:
            for path, _ in islice(cycle(self._of(self._classes[:1])), self._limit):
                yield effects.jitter(self._load(path), self._rng), None
            yield from self.shuffled().shots

        return Script(self._model, shots())

    def weather(self) -> Script:
        shots = (
            (effects.weather(self._load(path), kind, self._rng), label)
            for kind in effects.WEATHER
            for path, label in self._shuffle(self._all)[: -(-self._limit // 2)]
        )
        return Script(self._model, shots)

    def long(self) -> Script:
        shots = (
            (self._load(path), label if number == LONG_PASSES else None)
            for number in range(1, LONG_PASSES + 1)
            for path, label in self._shuffle(self._images)
        )
        return Script(self._model, shots)

    def fixed_camera(self, model: Classifier | None = None, classes: Sequence[int] = ()) -> Script:
        """An image of the first class stands for the empty scene; the others pass in front of it."""
        model, classes = model or self._model, classes or self._classes
        output = {label: model.classes.index(self._model.classes[label]) for label in classes}
        empty = output[classes[0]]
        # A deployed model knows its own background, at least in good light.
        candidates = [self._load(path) for path, _ in self._of(classes[:1])[:16]]
        with torch.no_grad():
            background = candidates[int(model(torch.from_numpy(np.stack(candidates))).softmax(1)[:, empty].argmax())]
        visitors = cycle([cycle(self._of([label])) for label in classes[1:]])
        total = max(40, FIXED_CAMERA_FRAMES_PER_IMAGE * self._limit)

        def shots() -> Iterator[Shot]:
            for index in range(total):
                scene, label = background, empty
                if index % 40 == 38:
                    path, visitor = next(next(visitors))
                if index % 40 >= 38:
                    scene, label = effects.in_front(self._load(path), background, self._rng), output[visitor]
                yield effects.expose(scene, 1 - 0.85 * index / total, self._rng), label

        return Script(model, shots(), by_class=True)

    def fixed_camera_two_classes(self) -> Script:
        return self.fixed_camera(_narrowed(self._model, self._classes[:2]), self._classes[:2])

    def _script(self, images: Sequence[Labelled]) -> Script:
        return Script(self._model, ((self._load(path), label) for path, label in images))

    def _of(self, classes: Sequence[int]) -> list[Labelled]:
        return [image for image in self._all if image[1] in classes]

    def _shuffle(self, images: Sequence[Labelled]) -> list[Labelled]:
        return [images[index] for index in self._rng.permutation(len(images))]

    def _load(self, path: Path) -> Pixels:
        return self._model.resize(read_image(path))


@torch.no_grad()
def _narrowed(model: Classifier, classes: list[int]) -> Classifier:
    """The model with only these rows of its head and statistics."""
    narrow = Classifier(model.blueprint, [model.classes[index] for index in classes])
    narrow.encoder.load_state_dict(model.encoder.state_dict())
    narrow.head.load_state_dict({name: rows[classes] for name, rows in model.head.state_dict().items()})
    if (source := model.statistics) is not None:
        rows = {name: getattr(source, name)[classes] for name in ("mean", "square", "prototypes", "counts")}
        narrow.statistics = replace(source, **rows)
    return narrow


SCENARIOS: dict[str, Callable[[Stage], Script]] = {
    "shuffled": Stage.shuffled,
    "sorted": Stage.sorted,
    "camera": Stage.camera,
    "two-classes": Stage.two_classes,
    "one-then-all": Stage.one_then_all,
    "no-shift": Stage.sorted,
    "weather": Stage.weather,
    "fixed-camera": Stage.fixed_camera,
    "fixed-camera-2": Stage.fixed_camera_two_classes,
    "long": Stage.long,
}
ON_SOURCE_IMAGES = ("no-shift", "weather")
