"""A backend with its saved state and its examples, as `Predictor` and a camera's regions both use it."""

import shutil
import uuid
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

import numpy as np

from edgeunidg.adaptation.smoothing import softmax
from edgeunidg.backends.base import Outputs, Progress
from edgeunidg.config import BATCH_SIZE, MAX_BATCH_SIZE, PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.files import cache_folder
from edgeunidg.runtime.loading import Loader
from edgeunidg.runtime.retrainer import Retrainer
from edgeunidg.runtime.succession import Loaded, Succession
from edgeunidg.sensing.history import History
from edgeunidg.sensing.probation import Probation
from edgeunidg.sensing.screening import Screening
from edgeunidg.state.autosave import Autosave
from edgeunidg.state.folder import StateFolder
from edgeunidg.state.format import Crops
from edgeunidg.teaching.teacher import Teacher
from edgeunidg.types import Floats, Frame, Pixels, Place, Prediction

_TOP_K = 5


class Result(NamedTuple):
    """What a `Prediction` says of its picture, and what it would take to ask about it."""

    top_k: tuple[tuple[str, float], ...]
    frozen_label: str | None
    shift: float | None
    status: str
    seen: tuple[Floats, Floats] | None


class ModelRunner:
    """Takes frames of one or more regions, at the model's size. Only one thread may use it at a time."""

    def __init__(
        self, loader: Loader, config: PredictorConfig, crops: Crops, *, prompt: bool, beside: bool, compare: bool
    ) -> None:
        """`crops` has an entry for each region, or none if they are not known. See `Loader.load` for the rest."""
        if config.freeze and config.state is None:
            raise UserError("--freeze holds a saved state as it is. Give --state too, or use --method none.")
        self._happened: deque[tuple[str, str]] = deque()
        with ExitStack() as stack:
            # Without a state, this is made only if something is taught.
            folder = StateFolder(config.state or cache_folder() / "teaching" / uuid.uuid4().hex)
            if not config.state:
                stack.callback(shutil.rmtree, folder.path, ignore_errors=True)
            self.versions, self.version = folder.versions, folder.version
            load = partial(Loader.load, regions=len(crops) or 1, prompt=prompt, beside=beside, compare=compare)
            self._succession = stack.enter_context(closing(Succession(loader, self.versions, self.version, load)))
            current = self._succession.loader(self.version)
            self._autosave = config.state and stack.enter_context(
                closing(Autosave(folder, current.owner(), crops, config.save_every, freeze=config.freeze))
            )
            self.retrainer = stack.enter_context(closing(Retrainer(loader, config, self.versions, self._report)))
            self.teacher, self.backend = Teacher(folder.path, config), load(current)
            stack.callback(lambda: self.backend.close())
            self._probation = Probation(self._autosave.resume(self.backend) if self._autosave else None)
            self.teacher.attach(self.backend)
            stack.callback(self.teacher.close)
            if config.teacher:
                from edgeunidg.runtime.field_teacher import FieldTeacher

                stack.enter_context(closing(FieldTeacher(self.teacher, loader, config, self._report))).start()
            self._open = stack.pop_all()
        self.resumed, self._offset, self._revision = self.backend.progress(), Progress(0, 0, None, False), 0
        self.undone = 0
        self._beside, self._unlearnt, self._skip_still = beside, 0, config.skip_still and self.backend.skips_repeats

    @property
    def frozen(self) -> bool:
        return bool(self._autosave and self._autosave.frozen)

    def progress(self) -> Progress:
        """It goes on counting when the version changes, or steps are undone."""
        return self.backend.progress().plus(self._offset)

    @np.errstate(invalid="ignore")  # logits that are not finite get a status of their own
    def __call__(self, frames: Sequence[Sequence[Pixels]], regions: Sequence[History]) -> list[list[Result]]:
        """Each of these consecutive frames has an image for each region, and gets a result for each."""
        self._revision += self.teacher.catch_up()
        count = len(regions)
        images = [image for frame in frames for image in frame]
        owners = [regions[row % count] for row in range(len(images))]
        if self._skip_still and not self.frozen:
            images = [region.steady(image) for region, image in zip(owners, images, strict=True)]
        parts, screenings = [], []
        for start in range(0, len(images), MAX_BATCH_SIZE):
            rows = slice(start, start + MAX_BATCH_SIZE)
            screenings.append(screening := Screening(images[rows], owners[rows], self.teacher))
            parts.append(outputs := self._run(images[rows], screening, count))
            screening.judge(outputs.features)
        outputs = Outputs.joined(parts)
        statuses, cuts = (
            [x for part in screenings for x in part.statuses],
            [x for part in screenings for x in part.cuts],
        )
        columns = [
            self._results(region, outputs.rows(slice(i, None, count)), statuses[i::count], cuts[i::count])
            for i, region in enumerate(regions)
        ]
        return list(map(list, zip(*columns, strict=True)))

    def conclude(self, result: Result, frame: Frame, latency_ms: float, place: Place, *, stuck: bool) -> Prediction:
        """Call it for each result, in order."""
        top_k, frozen_label, shift, status, seen = result
        status = "stuck" if stuck and status != "blank" else status
        prediction = Prediction(frame, *top_k[0], top_k, latency_ms, frozen_label, shift, *place, status)
        self.teacher.observe(prediction, seen)
        return prediction

    def learn(self) -> None:
        """Take any step that is due. A call does so by itself, so this is for when the frames end."""
        if self._unlearnt and not self.frozen:
            self._unlearnt = 0
            before = self.progress()
            if undone := self._probation.review(self.backend):
                self._offset, self.undone = before.plus(self.backend.progress(), -1), self.undone + undone
                self._report("unlearnt", f"{undone} step(s) on unfamiliar pictures are undone")
            self._happened += [("rollback", reason) for reason in self.backend.learn()]
            self._adapted()

    def take_events(self) -> list[tuple[str, str]]:
        """The kind and detail of each since the last call. Call it often: it also saves, and takes a new version."""
        if self._autosave and (trouble := self._autosave.poll()):
            self._report("save-failed", trouble)
        self.retrainer.consider(self.teacher.labels)
        try:
            self.follow()
        except UserError as error:
            self._report("retrain-failed", f"Version {self.version} goes on running. {error}")
        return [self._happened.popleft() for _ in range(len(self._happened))]

    def follow(self, *, now: bool = False) -> bool:
        """Change to the state's current version of the model, once that has loaded. Returns whether none is loading."""
        if loaded := self._succession.poll(now=now):
            self._take(loaded)
        return not self._succession.loading

    def close(self) -> None:
        self._open.close()

    def _take(self, loaded: Loaded) -> None:
        with ExitStack() as stack:
            stack.callback(loaded.backend.close)
            fallback = self._autosave.switch(loaded.number, loaded.owner, loaded.backend) if self._autosave else None
            stack.pop_all()
        self.backend.close()
        self._offset = self.progress().plus(loaded.backend.progress(), -1)
        self.backend, self.version, self._unlearnt = loaded.backend, loaded.number, 0
        self._probation = Probation(fallback)
        self.teacher.attach(self.backend)
        self._revision += 1
        self._report("version", f"version {self.version} of the model is running")

    def _report(self, kind: str, detail: str) -> None:
        self._happened.append((kind, detail))

    def _run(self, images: Sequence[Pixels], screening: Screening, regions: int) -> Outputs:
        if self.frozen:
            return self.backend.predict(images)
        self._probation.expect(regions)
        outputs = self.backend.step(images, partial(screening.gate, self._probation, shared=regions > 1))
        self._unlearnt += len(images)
        self._adapted()
        # In line, it learns where a default batch would end, so that a smaller batch gives the same labels.
        if self._beside or self._unlearnt + regions > BATCH_SIZE:
            self.learn()
        return outputs

    def _adapted(self) -> None:
        if self._autosave:
            self._autosave.changed, self._autosave.fallback = True, self._probation.fallback

    def _results(self, region: History, outputs: Outputs, statuses: list[str], cuts: list[bool]) -> list[Result]:
        teacher, logits, absent = self.teacher, outputs.logits, [None] * len(outputs.logits)
        seen: Sequence[tuple[Floats, Floats] | None] = absent
        if outputs.features is not None and (teacher.memory or teacher.asks):
            z, own = teacher.directions(outputs.features), softmax(np, logits)
            seen = list(zip(z, own, strict=True))
            logits = np.log(teacher.memory.correct(z, own).clip(min=1e-9)) if teacher.memory else logits
        probabilities = region.adapted(logits, cuts, self._revision)
        best, classes = np.argsort(-probabilities, axis=1, kind="stable")[:, :_TOP_K], teacher.classes
        top_k = [
            tuple(zip(map(classes.__getitem__, row), values, strict=True))
            for row, values in zip(best.tolist(), np.take_along_axis(probabilities, best, 1).tolist(), strict=True)
        ]
        frozen: Sequence[str | None] = absent
        if outputs.frozen is not None:
            frozen = [classes[i] for i in region.frozen(outputs.frozen, cuts, self.version).argmax(1)]
        shift = absent if outputs.shift is None else outputs.shift.tolist()
        statuses = [
            "not-finite" if not finite else "unsure" if status == "ok" and top[0][1] < region.least else status
            for finite, status, top in zip(np.isfinite(outputs.logits.max(1)), statuses, top_k, strict=True)
        ]
        return list(map(Result, top_k, frozen, shift, statuses, seen))
