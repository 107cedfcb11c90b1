"""Adapting within a loop of the user's own."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from PIL import Image

from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.pixels import as_pixels, is_one_picture
from edgeunidg.runtime.events import logged
from edgeunidg.runtime.history import History
from edgeunidg.runtime.loading import ModelLike, make_loader
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.types import Event, Frame, Pixels, Prediction

_SOURCE = "predictor"


class Predictor:
    """Labels the images that it is given, and adapts to them. docs/library.md describes the options.

    Closing it saves its state. Threads may share one, and then take turns.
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
        loader, beside = make_loader(model, config), config.adapt_budget is not None
        self._runner = ModelRunner(loader, config, {}, prompt=not loader.needs_batch, beside=beside, compare=compare)
        backend = self._runner.backend
        self.classes, self.device, self.reference = backend.classes, backend.device, backend.reference
        self._smooth, self._on_event, self._lock = config.smooth, on_event, threading.RLock()
        self._regions: list[History] = []
        self._index, self._time, self._closed = -1, 0.0, False

    def predict(self, image: Pixels | Image.Image) -> Prediction:
        """The next frame: a uint8 RGB array, [height, width, 3], or a PIL image, of any size."""
        return self.predict_batch([image])[0]

    def predict_batch(self, images: Iterable[Pixels | Image.Image]) -> list[Prediction]:
        """Several things seen at one moment. Each place in the list is smoothed on its own, as a region is."""
        started = time.perf_counter()
        if is_one_picture(images) or not isinstance(images, Iterable) or isinstance(images, str):
            raise UserError("predict_batch takes a list of images. For one image, call predict.")
        pictures = list(map(as_pixels, images))
        inputs = list(map(self._runner.backend.resize, pictures))
        with self._lock:
            if self._closed:
                raise UserError("This predictor is closed. Make a new one.")
            self._index, self._time = self._index + 1, time.time()
            if len(self._regions) != len(inputs):  # the places no longer mean what they did
                self._regions = [History(len(self.classes), smooth=self._smooth) for _ in inputs]
            results = self._runner([inputs], self._regions)[0] if inputs else []
            frames = [Frame(picture, self._index, self._time, _SOURCE) for picture in pictures]
            self._report()
        latency = 1000 * (time.perf_counter() - started)
        return [result.of(frame, latency) for result, frame in zip(results, frames, strict=True)]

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

    def _report(self) -> None:
        for kind, detail in self._runner.take_events():
            event = logged(Event(kind, detail, self._index, self._time, _SOURCE))
            if self._on_event:
                self._on_event(event)


Predictor.__init__.__signature__ = PredictorConfig.as_keywords(Predictor.__init__, adapt_budget=None)  # type: ignore[attr-defined]
