"""A backend with its saved state and its learner, as `Predictor` and a camera's regions both use it."""

import shutil
import uuid
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from time import time

import numpy as np

from edgeunidg.adaptation.live.lead import Features
from edgeunidg.backends.base import Backend, Outputs, Progress
from edgeunidg.config import BATCH_SIZE, MAX_BATCH_SIZE, PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.files import cache_folder
from edgeunidg.pictures.signature import Signature, signature
from edgeunidg.runtime.loaders.base import Loader
from edgeunidg.runtime.results import Result, results_of
from edgeunidg.runtime.retrainer import Retrainer
from edgeunidg.runtime.teachers.base import Teacher
from edgeunidg.runtime.teachers.words import WordTeacher
from edgeunidg.runtime.version_loader import Loaded, VersionLoader
from edgeunidg.sensing.assessment import Assessment, Assessor
from edgeunidg.sensing.confidence import Calibration
from edgeunidg.sensing.history import History
from edgeunidg.sensing.probation import Probation
from edgeunidg.state.autosave import Autosave
from edgeunidg.state.folder import StateFolder
from edgeunidg.state.format import Crops
from edgeunidg.teaching.encodings import Encodings
from edgeunidg.teaching.head import Head
from edgeunidg.teaching.learner import Learner
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Fault, Frame, Origin, Pixels, Place, Prediction


class ModelRunner:
    """Takes frames of one or more regions, at the model's size. Only one thread may use it at a time.

    Any thread may use its `learner`, its `retrainer` and its `versions`.
    """

    def __init__(
        self, loader: Loader, config: PredictorConfig, crops: Crops, *, immediate: bool, background: bool, compare: bool
    ) -> None:
        """`crops` has an entry for each region, or none if they are not known. See `Loader.load` for the rest."""
        if config.freeze and config.state is None:
            raise UserError("--freeze holds a saved state as it is. Give --state too, or use --method none.")
        self.config, self._background = config, background
        self._happened: deque[tuple[str, str]] = deque()
        self._calibration = Calibration(None, None)
        self._load = partial(
            Loader.load, regions=len(crops) or 1, immediate=immediate, background=background, compare=compare
        )
        with ExitStack() as stack:
            # Without a state, this is made only if something is taught.
            folder = StateFolder(config.state or cache_folder() / "teaching" / uuid.uuid4().hex)
            if not config.state:
                stack.callback(shutil.rmtree, folder.path, ignore_errors=True)
            self.versions, self.version = folder.versions, folder.version
            self._versions = VersionLoader(loader, self.versions, self.version, self._prepare)
            current = self._versions.loader(self.version)
            self._autosave = config.state and stack.enter_context(
                closing(Autosave(folder, current.owner(), crops, config.save_every, freeze=config.freeze))
            )
            self._use(self._encodings_of(current, self.version))
            stack.callback(lambda: self.backend.close())
            self._probation = Probation(self._autosave.resume(self.backend) if self._autosave else None)
            self.learner = stack.enter_context(closing(Learner(folder.path, config, self._encodings, self._report)))
            stack.callback(self._versions.close)
            retrainer = Retrainer(loader, config, self.versions, self.learner, self._report)
            self.retrainer = stack.enter_context(closing(retrainer))
            self.teachers: list[Teacher] = []
            if config.teacher:
                from edgeunidg.runtime.teachers.model import ModelTeacher

                self.teachers.append(ModelTeacher(self.learner, loader, config, self._report))
            if config.described and not config.freeze:
                self.teachers.append(WordTeacher(self.learner, config, self._report))
            for teacher in self.teachers:
                stack.enter_context(closing(teacher)).start()
            self._open = stack.pop_all()
        self.resumed = self.backend.progress()
        self.undone = 0
        self._offset = Progress(0, 0, None, False)
        self._unlearnt = 0

    @property
    def frozen(self) -> bool:
        return bool(self._autosave and self._autosave.frozen)

    def classes(self) -> tuple[str, ...]:
        return self.learner.snapshot.classes

    def reconfigure(self, config: PredictorConfig, crops: Crops) -> None:
        """Its regions have been edited. The settings of its model and of learning must be the same."""
        self.config = config
        if self._autosave:
            self._autosave.move(crops)

    def progress(self) -> Progress:
        """It goes on counting when the version changes, or steps are undone."""
        return self.backend.progress().plus(self._offset)

    def __call__(
        self, frames: Sequence[Sequence[Pixels]], regions: Sequence[History], faults: Sequence[Fault]
    ) -> list[list[Result]]:
        """Each of these consecutive frames has an image for each region. Each image has a fault, and gets a result."""
        snapshot, count = self.learner.snapshot, len(regions)
        images = [image for frame in frames for image in frame]
        owners = [regions[row % count] for row in range(len(images))]
        signatures = np.stack([signature(image) for image in images])
        if self.config.skip_still and self.backend.skips_repeats and not self.frozen:
            for row, region in enumerate(owners):
                images[row], signatures[row] = region.steady(images[row], signatures[row])
        parts, assessments = [], []
        for start in range(0, len(images), MAX_BATCH_SIZE):
            rows = slice(start, start + MAX_BATCH_SIZE)
            with self._encodings.lock:
                seen = images[rows], signatures[rows], owners[rows], faults[rows]
                outputs, assessed = self._step(*seen, snapshot.head, count)
            parts.append(outputs)
            assessments += assessed
            # In line, it learns where a default batch would end, so that a smaller batch gives the same labels.
            if self._background or self._unlearnt + count > BATCH_SIZE:
                self.learn()
        outputs = Outputs.joined(parts)
        if self._calibration.head is not snapshot.head:
            self._calibration = Calibration(snapshot.head, self._assessor.strangeness)
        columns = []
        for place, region in enumerate(regions):
            own = slice(place, None, count)
            column = images[own], signatures[own], assessments[own]
            results = results_of(
                region, outputs.rows(own), *column, snapshot, self._calibration, self.version, self._encodings.encode
            )
            columns.append(results)
        return list(map(list, zip(*columns, strict=True)))

    def conclude(self, result: Result, frame: Frame, latency_ms: float, place: Place) -> Prediction:
        """Call it for each result, in order."""
        label, confidence = result.top_k[0] if result.top_k else ("", 0.0)
        prediction = Prediction(
            frame, label, confidence, result.top_k, latency_ms, result.frozen_label, result.shift, *place, result.status
        )
        picture = cache(partial(Picture.of, prediction, time()))
        if self.config.remote_teaching:
            self.learner.pool.remember(picture())
        if result.seen:
            image, encoded, probabilities = result.seen
            # A picture that nobody will be shown is kept only at the model's size.
            kept = picture if self.config.asks else lambda: Picture(image.copy(), Origin(time()))
            self.learner.observe(encoded, kept, probabilities, place[1])
        return prediction

    def learn(self) -> None:
        """Take any step that is due. A call does so by itself, so this is for when the frames end."""
        if self._unlearnt and not self.frozen:
            self._unlearnt = 0
            before = self.progress()
            with self._encodings.lock:
                if undone := self._probation.review(self.backend):
                    self._offset = before.plus(self.backend.progress(), -1)
                    self.undone += undone
                    self._report("unlearnt", f"{undone} step(s) on unfamiliar pictures are undone")
                self._happened += [("rollback", reason) for reason in self.backend.learn()]
            self._adapted()

    def take_events(self) -> list[tuple[str, str]]:
        """The kind and detail of each since the last call. Call it often: it also saves, and takes a new version."""
        with self._encodings.lock:
            if self._autosave and (trouble := self._autosave.poll()):
                self._report("save-failed", trouble)
        self.learner.tend(wait=not self._background)
        self.retrainer.consider()
        try:
            self.follow()
        except UserError as error:
            self._report("retrain-failed", f"Version {self.version} goes on running. {error}")
        return [self._happened.popleft() for _ in range(len(self._happened))]

    def follow(self, *, now: bool = False) -> bool:
        """Change to the state's current version of the model, once that has loaded. Returns whether none is loading."""
        if loaded := self._versions.poll(now=now):
            self._take(loaded)
        return not self._versions.loading

    def close(self) -> None:
        self._open.close()

    @np.errstate(invalid="ignore")  # logits that are not finite get a status of their own
    def _step(
        self,
        images: list[Pixels],
        signatures: Signature,
        owners: list[History],
        faults: Sequence[Fault],
        head: Head | None,
        regions: int,
    ) -> tuple[Outputs, list[Assessment]]:
        backend, assessments = self.backend, list[Assessment]()

        def choose(features: Features) -> list[bool]:
            assessments.extend(self._assessor(owners, signatures, faults, features, head))
            return self._probation.admit(assessments, regions)

        if self.frozen or not backend.chooses:
            outputs = backend.predict(images) if self.frozen else _step_around_faults(backend, images, faults)
            both = None if outputs.features is None else Features(outputs.features, outputs.features)
            assessments = self._assessor(owners, signatures, faults, both, head)
        else:
            # Examples and questions are in terms of the frozen features.
            outputs = backend.step(images, choose, all_frozen=head is not None or self.config.asks)
        if backend.classes and not self.frozen:
            self._unlearnt += len(images)
            self._adapted()
        return outputs, assessments

    def _encodings_of(self, loader: Loader, number: int) -> Encodings:
        backend = self._load(loader)
        if self.config.asks:
            backend.open_reference()
        return Encodings(backend, self.versions.read(number).changes_known if number else 0)

    def _prepare(self, loader: Loader, number: int) -> Loaded:
        """In another thread, while the present version goes on predicting."""
        encodings = self._encodings_of(loader, number)
        return Loaded(number, loader.owner(), encodings, self.learner.prepare(encodings))

    def _use(self, encodings: Encodings) -> None:
        self._encodings, self.backend = encodings, encodings.backend
        # Another method's reference may run only to compare, which must change nothing.
        self._assessor = Assessor(self.backend.source, always_cautious=self.config.method == "unidg-live")

    def _take(self, loaded: Loaded) -> None:
        old, new = self.backend, loaded.encodings.backend
        with self._encodings.lock, ExitStack() as stack:
            stack.callback(new.close)
            fallback = self._autosave.switch(loaded.number, loaded.owner, new) if self._autosave else None
            stack.pop_all()
        loaded.attach()
        old.close()
        self._offset = self.progress().plus(new.progress(), -1)
        self._use(loaded.encodings)
        self.version = loaded.number
        self._probation, self._unlearnt = Probation(fallback), 0
        self._report("version", f"version {self.version} of the model is running")

    def _report(self, kind: str, detail: str) -> None:
        self._happened.append((kind, detail))

    def _adapted(self) -> None:
        if self._autosave:
            self._autosave.changed, self._autosave.fallback = True, self._probation.fallback


def _step_around_faults(backend: Backend, images: Sequence[Pixels], faults: Sequence[Fault]) -> Outputs:
    """For a method that learns from all that it is given. A faulty picture is only predicted."""
    sound, faulty = ([row for row, fault in enumerate(faults) if bool(fault) is kind] for kind in (False, True))
    if not faulty:
        return backend.step(images)
    parts = [backend.step([images[row] for row in sound])] if sound else []
    parts.append(backend.predict([images[row] for row in faulty]))
    return Outputs.joined(parts).rows(np.argsort(sound + faulty))
