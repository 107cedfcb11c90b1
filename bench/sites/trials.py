"""One way of teaching, with one budget of labels, scored on the half of a stream that no label came from."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from torch import Tensor

from edgeunidg.bench.keys import PREDICTING, code_version, digest, file_digest
from edgeunidg.bench.sites.frigate import Frigate
from edgeunidg.bench.sites.from_nothing import trust
from edgeunidg.bench.sites.person import Person
from edgeunidg.bench.sites.recordings import Moment, class_mean
from edgeunidg.bench.sites.teacher_model import TeacherModel
from edgeunidg.config import PredictorConfig
from edgeunidg.data.labelled import match_classes
from edgeunidg.data.layout import read_folder
from edgeunidg.data.split import FOLDS
from edgeunidg.errors import UserError
from edgeunidg.files import checksum, write_whole
from edgeunidg.models.checkpoint import load_model
from edgeunidg.runtime.predictor import Predictor
from edgeunidg.state.versions import MODEL, Versions
from edgeunidg.training.scoring import evaluate
from edgeunidg.types import Prediction


@dataclass(frozen=True)
class Plan:
    choosing: str = "asked"
    retrains: bool = True
    source: bool = True
    wrong: float = 0.0


UNTAUGHT = ("frozen", "untaught")
PLANS = {
    **dict.fromkeys(UNTAUGHT, Plan(retrains=False)),
    "memory": Plan(retrains=False),
    "retrained": Plan(),
    "no-source": Plan(source=False),
    "random": Plan("random"),
    "wrong": Plan(wrong=0.1),
    "frigate": Plan(retrains=False),
    "teacher": Plan("teacher"),
    "words": Plan("words", retrains=False),
    "words-retrained": Plan("words"),
    "new-memory": Plan("new", retrains=False),
    "new-retrained": Plan("new"),
}


@dataclass(frozen=True)
class Setup:
    source: Path | None
    held_out: Path | None
    trunk: str
    options: dict[str, Any]
    """The predictor's."""
    teacher: Path | None = None

    def of(self, domain: str) -> "Setup":
        """With `{domain}` filled in."""
        paths = self.source, self.held_out, self.teacher
        source, held_out, teacher = (x and Path(str(x).replace("{domain}", domain)) for x in paths)
        return replace(self, source=source, held_out=held_out, teacher=teacher)


@dataclass(frozen=True)
class Score:
    """In percent. Accuracies are means over classes, unless they say otherwise."""

    domain: str
    plan: str
    budget: int
    labels: int
    accuracy: float
    new_recall: float | None
    """On the classes that the model lacked."""
    old_recall: float | None
    """On the others, where there are such."""
    held_out: float | None = None
    """The frozen accuracy on source images, of the version that it ended with."""
    accepted: bool | None = None
    retrain_seconds: float | None = None
    single_pass: float | None = None
    """The accuracy over both halves, each picture before any answer to it."""
    teacher_seconds: float | None = None
    ok: float | None = None
    ok_right: float | None = None
    """These two are over the second half's pictures: the labels that are `ok`, and the right ones among those."""
    single_pass_share: float | None = None
    """As `single_pass`, but the share of the pictures, which is how the paper scores."""


class Trials:
    """Those of one recording. Each result is kept in `folder`, and used again if all that decides it is unchanged."""

    def __init__(self, name: str, model: Path, moments: Sequence[Moment], setup: Setup, folder: Path) -> None:
        self._name, self._model, self._setup, self._folder = name, model, setup, folder
        self._first, self._second = moments[: len(moments) // 2], moments[len(moments) // 2 :]
        self._truth = [label for moment in self._second for _, label in moment]
        if not (self._first and any(self._truth)):
            raise UserError(f"The second half of {name} has no labels to score by.")
        self._classes = load_model(model).classes
        self.has_new_classes = any(label and label not in self._classes for label in self._truth)
        images = {f"{i} {j} {label}": x for i, moment in enumerate(moments) for j, (x, label) in enumerate(moment)}
        code = code_version(*PREDICTING, "training/*.py", "bench/sites/*.py")
        self._key = [name, file_digest(model), checksum(images), repr(setup), code]
        self._key += [file_digest(setup.teacher)] if setup.teacher else []

    def run(self, plan: str, budget: int) -> Score:
        path = self._folder / f"{digest([*self._key, plan, budget])}.json"
        with suppress(OSError, ValueError, TypeError):
            return Score(**json.loads(path.read_bytes()))
        score = self._run(plan, budget)
        write_whole(path, json.dumps(asdict(score)))
        return score

    def _run(self, name: str, budget: int) -> Score:
        plan, setup, accepted, seconds = PLANS[name], self._setup, None, None
        person, method = self._person(plan), "none" if name == "frozen" else "unidg-live"
        with (
            TemporaryDirectory() as state,
            Predictor(self._model, method=method, smooth=False, ask=True, state=state, **setup.options) as predictor,
        ):
            early = person.attend(predictor, self._first, budget)
            if name == "frigate":
                guesses = self._frigate.label(person.given, self._frigate_features, setup.options["seed"])
                return self._score(name, budget, len(person.given), guesses)
            if plan.retrains and len(predictor.examples()) >= FOLDS:
                started = time.perf_counter()
                accepted = predictor.retrain(setup.source if plan.source else None).accepted
                seconds = time.perf_counter() - started
            unattended = self._first[len(early) // len(self._first[0]) :]
            early += [p.label for p in _predict(predictor, unattended)]
            later = _predict(predictor, self._second)
            held_out = self._held_out(Versions(Path(state)).folder(1) / MODEL if accepted else self._model)
        guesses, scored = [p.label for p in later], [row for row, label in enumerate(self._truth) if label]
        ok, ok_right, _ = trust([later[row] for row in scored], list(filter(None, self._truth)))
        whole, truth = early + guesses, [label for moment in self._first for _, label in moment] + self._truth
        return replace(
            self._score(name, budget, len(person.given), guesses),
            held_out=held_out,
            accepted=accepted,
            retrain_seconds=seconds,
            single_pass=class_mean(whole, truth),
            single_pass_share=100 * fmean(guess == label for guess, label in zip(whole, truth, strict=True) if label),
            teacher_seconds=person.seconds if isinstance(person, TeacherModel) else None,
            ok=ok,
            ok_right=ok_right,
        )

    def _person(self, plan: Plan) -> Person | TeacherModel:
        setup = self._setup
        if plan.choosing == "teacher":
            config = PredictorConfig(teacher=setup.teacher, retrain_data=setup.source, **setup.options)
            return TeacherModel(self._model, config)
        if plan.choosing == "words":
            described = {label: f"a {label.replace('_', ' ')}" for label in self._classes}
            return TeacherModel(self._model, PredictorConfig.of({"classes": described, **setup.options}))
        return Person(plan.choosing, plan.wrong, self._classes, setup.options["seed"])

    def _score(self, plan: str, budget: int, labels: int, guesses: Sequence[str]) -> Score:
        """What the second half's labels alone decide."""
        new = old = None
        if self.has_new_classes:
            new = class_mean(guesses, [None if label in self._classes else label for label in self._truth])
        if self.has_new_classes and any(label in self._classes for label in self._truth):
            old = class_mean(guesses, [label if label in self._classes else None for label in self._truth])
        return Score(self._name, plan, budget, labels, class_mean(guesses, self._truth), new, old)

    def _held_out(self, path: Path) -> float | None:
        if self._setup.held_out is None:
            return None
        return (
            100
            * evaluate(load_model(path), match_classes(read_folder(self._setup.held_out), self._classes)).class_accuracy
        )

    @cached_property
    def _frigate(self) -> Frigate:
        return Frigate(self._setup.trunk, self._setup.source, self._classes)

    @cached_property
    def _frigate_features(self) -> Tensor:
        return self._frigate.features([image for moment in self._second for image, _ in moment])


def _predict(predictor: Predictor, moments: Sequence[Moment]) -> list[Prediction]:
    return [p for moment in moments for p in predictor.predict_batch(image for image, _ in moment)]
