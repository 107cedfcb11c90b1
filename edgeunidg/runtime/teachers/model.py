"""A teacher that is a model of the same classes. It is used for as long as it does better than its student."""

import random
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar
from weakref import WeakValueDictionary

import numpy as np
import torch

from edgeunidg.backends.devices import choose_device, run_on
from edgeunidg.backends.exported.folder import Export
from edgeunidg.config import PredictorConfig
from edgeunidg.data.classes import ClassNames
from edgeunidg.data.labelled import match_classes
from edgeunidg.data.layout import read_folder
from edgeunidg.data.split import split
from edgeunidg.errors import UnreadableImage, UserError, some
from edgeunidg.models.checkpoint import load_model
from edgeunidg.models.classifier import Classifier
from edgeunidg.pictures.decoding import read_image
from edgeunidg.runtime.loaders.base import Loader
from edgeunidg.runtime.teachers.base import Report, Teacher
from edgeunidg.teaching.classes import name_after
from edgeunidg.teaching.commands import Answer
from edgeunidg.teaching.learner import Learner
from edgeunidg.teaching.vetting import Trust, vet
from edgeunidg.training.precision import autocast
from edgeunidg.types import BY_MODEL, Floats, Pixels

_SOURCE_IMAGES = 150
_STUDENT_S_SAY = 0.5  # the weight of its log-probabilities beside the teacher's


class ModelTeacher(Teacher):
    _loaded: ClassVar[WeakValueDictionary[object, Classifier]] = WeakValueDictionary()

    def __init__(self, learner: Learner, student: Loader, config: PredictorConfig, report: Report) -> None:
        assert config.teacher
        super().__init__(config.teacher.stem, learner, config, report)
        device = choose_device(config.device)
        key = config.teacher.resolve(), config.teacher.exists() and config.teacher.stat().st_mtime_ns, device
        self._model = self._loaded[key] = self._loaded.get(key) or _open(config.teacher, device)
        with TemporaryDirectory() as scratch:
            file = student.on_disk(Path(scratch))
            assert file
            self._student = _open(file, device)
        self._classes = self._student.classes
        rows = dict(zip(self._classes, map(ClassNames(self._model.classes).find, self._classes), strict=True))
        self._rows = [row for row in rows.values() if row is not None]
        if missing := [name for name, row in rows.items() if row is None]:
            raise UserError(
                f"The teacher {config.teacher} lacks the classes {some(missing)}. "
                "Make one on the student's images, with `edgeunidg train --probe`."
            )
        self._untested = self._source_images(config.retrain_data) if config.retrain_data else []
        self._on_source = list[tuple[bool, bool]]()
        self._on_people: dict[tuple[str, str], tuple[bool, bool] | None] = {}
        self._trust: Trust | None = None

    def work(self, most: int = 1) -> bool:
        """Look at one picture: a test if any is due, or else a question. Returns whether there was one."""
        if self._untested:
            self._on_source += filter(None, [self._test(*self._untested.pop())])
            return True
        snapshot = self._learner.snapshot
        examples = snapshot.examples.values()
        # Not its own answers that a person has gone over, as people pick out the wrong ones.
        classes = {name_after(name, snapshot.changes): name for name in self._classes}
        people = {(x.id, classes[x.label]): x for x in examples if x.origin.model_label is None and x.label in classes}
        for key in people.keys() - self._on_people.keys():
            trained_on = key[0] in self._student.provenance.get("examples", ())
            self._on_people[key] = None if trained_on else self._test(people[key].path, key[1])
            return True
        self._on_people = {key: self._on_people[key] for key in people}
        own = [x for x in examples if x.by_model]
        trusted = self._judge()
        self._take_back(
            x for x in own if x.id in snapshot.overruled or (not trusted and x.origin.who == BY_MODEL + self._name)
        )
        return trusted and self._has_room() and self._answer()

    def _judge(self) -> bool:
        trust = vet(self._source_accuracies(), list(filter(None, self._on_people.values())))
        if self._trust is None or trust.trusted != self._trust.trusted:
            state = "answers questions" if trust.trusted else "is not used, and any answers of its are withdrawn"
            self._report("teacher" if trust.trusted else "teacher-refused", f"{self._name} {state}: {trust.reason}")
        self._trust = trust
        return trust.trusted

    def _source_accuracies(self) -> tuple[float, float] | None:
        """As measured here, or else as `train` noted them in the two model files."""
        noted = [model.provenance.get("validation") for model in (self._model, self._student)]
        teacher, student = np.mean(self._on_source, 0) if self._on_source else noted
        return None if teacher is None or student is None else (teacher, student)

    def _answer(self) -> bool:
        """It leaves alone what looks like a class that people have added, as it could only get that wrong."""
        snapshot = self._learner.snapshot
        names = [name_after(name, snapshot.changes) for name in self._classes]
        for question in self._learner.questions():
            if not question.picture.origin.audit and question.picture.origin.predicted in names:
                student = dict(zip(snapshot.known, snapshot.renamed(question.encoded).probabilities[0], strict=True))
                scores = self._logits(self._model, question.picture.image)[self._rows]
                if not np.isfinite(scores).all():
                    raise UserError("it gives values that are not finite")
                scores += _STUDENT_S_SAY * np.log([max(1e-9, student.get(name or "", 0)) for name in names])
                _, best = max((score, name) for score, name in zip(scores, names, strict=True) if name)
                self._give([Answer(question.picture, best, self._name)])
                self.asked += 1
                return True
        return False

    def _test(self, path: Path, label: str) -> tuple[bool, bool] | None:
        with suppress(UnreadableImage):
            image, truth = read_image(path, scale=self._learner.scale), self._classes.index(label)
            teacher, student = self._logits(self._model, image)[self._rows], self._logits(self._student, image)
            return bool(teacher.argmax() == truth), bool(student.argmax() == truth)
        return None

    def _logits(self, model: Classifier, image: Pixels) -> Floats:
        started, device = time.perf_counter(), model.scale.device
        batch = model.resize(image)[None]

        def predict() -> Floats:
            with torch.inference_mode(), autocast(device, self._config.mixed_precision):
                return model(torch.tensor(batch, device=device))[0].float().cpu().numpy()

        logits = run_on(device, predict)
        self.seconds += time.perf_counter() - started
        return logits

    def _source_images(self, data: Path) -> list[tuple[Path, str]]:
        """Of the split that `train` would validate the student on."""
        recipe = self._student.provenance.get("trained_with", {})
        examples = [x for x in read_folder(data) if x.domain != recipe.get("holdout")]
        held = match_classes(split(examples, recipe.get("seed", 0))[1] or examples, self._classes)
        chosen = random.Random(self._config.seed).sample(held, min(len(held), _SOURCE_IMAGES))
        return [(x.path, x.label) for x in chosen]


def _open(path: Path, device: torch.device) -> Classifier:
    model = load_model(Export(path).model_file() if path.is_dir() else path)
    return run_on(device, lambda: model.to(device))
