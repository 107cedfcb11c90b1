"""Adapting within a loop of the user's own."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from PIL import Image

from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.pictures.arrays import as_pixels, is_one_picture
from edgeunidg.pictures.levels import Scale
from edgeunidg.runtime.events import logged
from edgeunidg.runtime.loaders.base import ModelLike
from edgeunidg.runtime.loaders.choice import make_loader
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.sensing.faults import Faults
from edgeunidg.sensing.history import History
from edgeunidg.teaching.audits import accuracy, audited
from edgeunidg.teaching.commands import AddClass, DeleteClass, RenameClass, Teach, Withdraw
from edgeunidg.teaching.pictures import Picture, kept
from edgeunidg.types import Accuracy, Event, Example, Frame, Origin, Pixels, Prediction, Question, Retrained

_SOURCE = "predictor"


class Predictor:
    """Labels the images that it is given, adapts to them, and learns from labels.

    docs/library.md describes the options. Closing it saves its state. Threads may share one, and then take turns.
    """

    def __init__(
        self,
        model: ModelLike = None,
        *,
        compare: bool = False,
        on_event: Callable[[Event], None] | None = None,
        **options: Any,
    ) -> None:
        config = PredictorConfig.of({"adapt_budget": None} | options)
        loader, background = make_loader(model, config), config.adapt_budget is not None
        self._runner = ModelRunner(
            loader, config, {}, immediate=not loader.needs_batch, background=background, compare=compare
        )
        self._learner = self._runner.learner
        backend = self._runner.backend
        self.device, self.reference = backend.device, backend.reference
        self._scale = Scale(backend.resize.levels, warns=True)
        self._config, self._on_event, self._lock = config, on_event, threading.RLock()
        self._regions, self._faults = list[History](), Faults()
        self._index, self._time, self._closed = -1, 0.0, False

    @property
    def classes(self) -> tuple[str, ...]:
        """The model's, and after them those that have been named or taught."""
        return self._learner.snapshot.classes

    @property
    def version(self) -> int:
        """Of the model: 0 until it is retrained."""
        return self._runner.version

    def predict(self, image: Pixels | Image.Image) -> Prediction:
        """The next frame: a uint8 RGB array, [height, width, 3], or a PIL image, of any size."""
        return self.predict_batch([image])[0]

    def predict_batch(self, images: Iterable[Pixels | Image.Image]) -> list[Prediction]:
        """Several things seen at one moment. Each place in the list is smoothed on its own, as a region is."""
        started = time.perf_counter()
        if is_one_picture(images) or not isinstance(images, Iterable) or isinstance(images, str):
            raise UserError("predict_batch takes a list of images. For one image, call predict.")
        pictures = [as_pixels(image, self._scale) for image in images]
        inputs = list(map(self._runner.backend.resize, pictures))
        with self._lock:
            self._check_open()
            self._index, self._time = self._index + 1, time.time()
            if len(self._regions) != len(inputs):  # the places no longer mean what they did
                self._regions = [History(self._config) for _ in inputs]
            frames = [Frame(picture, self._index, self._time, _SOURCE) for picture in pictures]
            results = self._runner([inputs], self._regions, self._faults.of_pictures(frames))[0] if inputs else []
            latency = 1000 * (time.perf_counter() - started)
            predictions = [
                region.hold(self._runner.conclude(result, frame, latency, (None, None)))
                for region, result, frame in zip(self._regions, results, frames, strict=True)
            ]
            self._report(region.changes.event(p) for region, p in zip(self._regions, predictions, strict=True))
        return predictions

    def teach(self, image: Pixels | Image.Image | Question | Example, label: str, *, who: str = "python") -> Example:
        """It counts from the next frame. A new name is a new class, and a picture that has a label gets this one."""
        self._check_open()
        if isinstance(image, Question):
            picture: Picture | str = Picture(image.image, image.origin)
        elif isinstance(image, Example):
            picture = image.id
        else:
            picture = Picture(kept(as_pixels(image, self._scale)), Origin(time.time()))
        return self._learner.do(Teach(picture, label, str(who))).examples[0]

    def withdraw(self, example: Example | str) -> None:
        """Delete an example, or the one with this id."""
        self._check_open()
        self._learner.do(Withdraw(example.id if isinstance(example, Example) else example))

    def add_class(self, name: str) -> None:
        """`teach` adds one too, unless its name looks like a slip for another's."""
        self._check_open()
        self._learner.do(AddClass(name))

    def rename_class(self, name: str, to: str) -> None:
        """If there is a class of the new name, the two are merged."""
        self._check_open()
        self._learner.do(RenameClass(name, to))

    def delete_class(self, name: str) -> None:
        """With its examples. It is no longer predicted, even if the model has it."""
        self._check_open()
        self._learner.do(DeleteClass(name))

    def examples(self) -> list[Example]:
        """From the oldest to the newest."""
        return list(self._learner.snapshot.examples.values())

    def questions(self) -> list[Question]:
        """The pictures most worth a label, the best first. It needs `ask=True`."""
        return [Question(x.id, x.image.copy(), x.origin) for x in self._learner.ask()]

    def accuracy(self) -> Accuracy | None:
        """From the answers to audits, if there are any."""
        return accuracy(audited(self.examples()))

    def retrain(self, data: str | os.PathLike[str] | None = None) -> Retrained:
        """Fine-tune on the examples, with the source images if there is `data`. Other threads go on predicting."""
        self._check_open()
        done = self._runner.retrainer.run(None if data is None else Path(data))
        self._follow()
        return done

    def revert(self) -> None:
        """Go back to the version before this one."""
        self._check_open()
        self._runner.versions.revert()
        self._follow()

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                try:
                    self._runner.learn()
                    self._report()
                finally:
                    self._runner.close()

    def __enter__(self) -> "Predictor":
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise UserError("This predictor is closed. Make a new one.")

    def _follow(self) -> None:
        """Loading takes seconds, so the lock is held only to look whether it has ended."""
        while True:
            with self._lock:
                self._check_open()
                if self._runner.follow(now=True):
                    return self._report()
            time.sleep(0.05)

    def _report(self, changes: Iterable[Event | None] = ()) -> None:
        others = (Event(*happened, self._index, self._time, _SOURCE) for happened in self._runner.take_events())
        for event in map(logged, [*filter(None, changes), *others]):
            if self._on_event:
                self._on_event(event)


Predictor.__init__.__signature__ = PredictorConfig.as_keywords(Predictor.__init__, adapt_budget=None)  # type: ignore[attr-defined]
