"""A backend with its saved state, as `Predictor` and a camera's regions both use it."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from edgeunidg.backends.base import Outputs
from edgeunidg.config import BATCH_SIZE, MAX_BATCH_SIZE, PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.history import History
from edgeunidg.runtime.loading import Loader
from edgeunidg.state.autosave import Autosave
from edgeunidg.state.format import Crops
from edgeunidg.types import Frame, Pixels, Prediction

_TOP_K = 5


class Result(NamedTuple):
    """What a `Prediction` says of its picture."""

    top_k: tuple[tuple[str, float], ...]
    frozen_label: str | None
    shift: float | None
    status: str

    def of(self, frame: Frame, latency_ms: float, camera: str | None = None, region: str | None = None) -> Prediction:
        top_k, frozen_label, shift, status = self
        return Prediction(frame, *top_k[0], top_k, latency_ms, frozen_label, shift, camera, region, status)


class ModelRunner:
    """Takes frames of one or more regions, at the model's size. Only one thread may use it at a time."""

    def __init__(
        self, loader: Loader, config: PredictorConfig, crops: Crops, *, prompt: bool, beside: bool, compare: bool
    ) -> None:
        """`crops` has an entry for each region, or none if they are not known. See `Loader.load` for the rest."""
        if config.freeze and config.state is None:
            raise UserError("--freeze holds a saved state as it is. Give --state too, or use --method none.")
        with ExitStack() as stack:
            self._autosave = config.state and stack.enter_context(
                closing(Autosave(config.state, loader.owner(), crops, config.save_every, freeze=config.freeze))
            )
            self.backend = loader.load(regions=len(crops) or 1, prompt=prompt, beside=beside, compare=compare)
            stack.callback(self.backend.close)
            if self._autosave:
                self._autosave.resume(self.backend)
            self._open = stack.pop_all()
        self.resumed = self.backend.progress()
        self._beside, self._unlearnt, self._skip_still = beside, 0, config.skip_still and self.backend.skips_repeats
        self._happened: list[tuple[str, str]] = []

    @property
    def frozen(self) -> bool:
        return bool(self._autosave and self._autosave.frozen)

    def __call__(self, frames: Sequence[Sequence[Pixels]], regions: Sequence[History]) -> list[list[Result]]:
        """Each of these consecutive frames has an image for each region, and gets a result for each."""
        count = len(regions)
        images = [image for frame in frames for image in frame]
        if self._skip_still and not self.frozen:
            images = [regions[row % count].steady(image) for row, image in enumerate(images)]
        offered = [regions[row % count].offer(image) for row, image in enumerate(images)] if count > 1 else None
        parts = [
            self._run(images[rows], offered and offered[rows], count)
            for rows in (slice(start, start + MAX_BATCH_SIZE) for start in range(0, len(images), MAX_BATCH_SIZE))
        ]
        outputs = Outputs.joined(parts)
        columns = [self._results(region, outputs.rows(slice(i, None, count))) for i, region in enumerate(regions)]
        return list(map(list, zip(*columns, strict=True)))

    def learn(self) -> None:
        """Take any step that is due. A call does so by itself, so this is for when the frames end."""
        if self._unlearnt and not self.frozen:
            self._unlearnt = 0
            self._happened += [("rollback", reason) for reason in self.backend.learn()]
            self._adapted()

    def take_events(self) -> list[tuple[str, str]]:
        """The kind and detail of each since the last call. Call it often: it is also what saves the state."""
        if self._autosave and (trouble := self._autosave.poll()):
            self._happened.append(("save-failed", trouble))
        happened, self._happened = self._happened, []
        return happened

    def close(self) -> None:
        self._open.close()

    def _run(self, images: Sequence[Pixels], offered: Sequence[bool] | None, regions: int) -> Outputs:
        if self.frozen:
            return self.backend.predict(images)
        outputs = self.backend.step(images, offered)
        self._unlearnt += len(images)
        self._adapted()
        # In line, it learns where a default batch would end, so that a smaller batch gives the same labels.
        if self._beside or self._unlearnt + regions > BATCH_SIZE:
            self.learn()
        return outputs

    def _adapted(self) -> None:
        if self._autosave:
            self._autosave.changed = True

    def _results(self, region: History, outputs: Outputs) -> list[Result]:
        classes, absent = self.backend.classes, [None] * len(outputs.logits)
        probabilities = region.adapted(outputs.logits)
        best = np.argsort(-probabilities, axis=1, kind="stable")[:, :_TOP_K]
        top_k = [
            tuple(zip(map(classes.__getitem__, row), values, strict=True))
            for row, values in zip(best.tolist(), np.take_along_axis(probabilities, best, 1).tolist(), strict=True)
        ]
        frozen = absent if outputs.frozen is None else [classes[i] for i in region.frozen(outputs.frozen).argmax(1)]
        shift = absent if outputs.shift is None else outputs.shift.tolist()
        status = ["ok" if finite else "not-finite" for finite in np.isfinite(outputs.logits.max(1))]
        return list(map(Result, top_k, frozen, shift, status))
