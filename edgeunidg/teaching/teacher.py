"""A predictor's examples at work: they correct its labels, and decide what it asks."""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from edgeunidg.adaptation.smoothing import softmax
from edgeunidg.backends.base import Backend
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UnreadableImage, UserError
from edgeunidg.pictures.decoding import read_image
from edgeunidg.sensing.familiarity import Strangeness
from edgeunidg.teaching.examples import ExampleFolder, as_label, spell, spelt
from edgeunidg.teaching.memory import Memory, directions
from edgeunidg.teaching.pictures import Picture, kept
from edgeunidg.teaching.question_folder import QuestionFolder
from edgeunidg.teaching.questions import Candidate, Questions
from edgeunidg.teaching.recent import RecentFrames
from edgeunidg.types import BY_MODEL, Example, Floats, Origin, Pixels, Prediction

log = logging.getLogger(__name__)

_REMEMBERED = 500  # the newest examples, people's before a model's; retraining uses all
_OVERRULING = 0.8  # the cosine within which a person's label sets aside a model's that differs
_POLL_S = 0.5
_SHOWN = 200  # questions that can still be answered after leaving the queue


class Teacher:
    """`attach`, `catch_up` and `observe` are for the thread that predicts. Any thread may call the rest."""

    _backend: Backend

    def __init__(self, state: Path, config: PredictorConfig) -> None:
        self._folder, self._disk = ExampleFolder(state, config.examples_room), threading.Lock()
        self._queue, self._asking = Questions(config.seed), threading.Lock()
        self._shown: dict[str, Picture] = {}
        self._saved = QuestionFolder(state) if config.asks and config.state else None
        self._recent = RecentFrames() if config.remote_teaching else None
        self.remote = config.remote_teaching
        self.asks, self._stamp, self._poll_at = config.asks, self._folder.stamp(), 0.0
        self._examples = self._folder.examples()
        self._absorbed: dict[str, Example] | None = None
        self.memory: Memory | None = None
        self.overruled: set[str] = set()

    def attach(self, backend: Backend) -> None:
        """The first backend, or that of another version of the model."""
        self._backend, self._absorbed, self._seen = backend, None, dict[str, tuple[Floats, Floats] | None]()
        self._latest: dict[str | None, Floats] = {}
        self.strangeness = backend.source and Strangeness(backend.source)
        if self.asks:
            backend.open_reference()
            with self._asking:
                waiting = self._queue.clear() or (self._saved.read() if self._saved else [])
                for picture in waiting:
                    if not picture.origin.audit:  # it would no longer measure this model, as it is now
                        self._queue.offer(*self._examine(picture.image), partial(replace, picture), audit=False)
        self.catch_up()

    def catch_up(self) -> bool:
        """Take in what has been taught, by anyone. Returns whether that changes anything."""
        if time.monotonic() >= self._poll_at:
            self._poll_at = time.monotonic() + _POLL_S
            self._poll()
        if (examples := self._examples) is self._absorbed:
            return False
        self._absorbed, (named, self.classes) = examples, spell(examples.values(), self._backend.classes)
        remembered = sorted(named, key=lambda x: not x.by_model)[-_REMEMBERED:]
        self._seen = {x.id: self._seen[x.id] if x.id in self._seen else self._study(x) for x in remembered}
        studied = [(x, seen) for x in remembered if (seen := self._seen[x.id])]
        self.overruled = _overruled([(x, seen[0]) for x, seen in studied])
        rows = [(*seen, self.classes.index(x.label)) for x, seen in studied if x.id not in self.overruled]
        self.memory, self.labels = None, {x.id: x.label for x in named}
        if rows:
            z, predicted, labels = map(np.stack, zip(*rows, strict=True))
            self.memory = Memory(z, predicted, labels, len(self.classes))
        else:
            self.classes = self._backend.classes
        with self._asking:
            self._queue.update(self.memory, lambda picture: picture.id in examples)
        return True

    def directions(self, features: Floats) -> Floats:
        source = self._backend.source
        return directions(features, source.centre if source else 0.0)

    def observe(self, prediction: Prediction, seen: tuple[Floats, Floats] | None) -> None:
        """`seen` is its direction, and the model's probabilities before the memory."""
        if seen:
            self._latest[prediction.region] = seen[0]
        if not (self.asks or self._recent):
            return
        picture = cache(partial(Picture.of, prediction, time.time()))
        with self._asking:
            if self._recent:
                self._recent.add(picture())
            if self.asks and seen and prediction.status not in ("blank", "stuck", "not-finite"):
                self._queue.offer(*seen, picture)

    def teach(self, picture: Picture | str, label: object, who: str | None) -> Example:
        """A picture, or the id of a question or an example."""
        name = as_label(label)
        with self._asking:
            picture = self._shown.get(picture, picture) if isinstance(picture, str) else picture
        with self._disk:
            folder, name = self._folder, spelt(name, self.examples()[1])
            done = folder.relabel(picture, name, who) if isinstance(picture, str) else folder.add(picture, name, who)
            self._examples = self._folder.examples()
        return done

    def answer(self, picture: Picture, label: str, model: str) -> None:
        """`teach`, for a teacher model. It never changes a label, and its answer is never an audit."""
        with self._disk:
            if picture.id not in self._folder.examples():
                marked = replace(picture, origin=replace(picture.origin, audit=False, model_label=label))
                self._folder.add(marked, label, BY_MODEL + model)
            self._examples = self._folder.examples()

    def take_back(self, id: str) -> None:
        """Withdraw a model's answer, unless a person has meanwhile made it their own."""
        with self._disk:
            if (example := self._folder.examples().get(id)) and example.by_model:
                self._folder.withdraw(id)
            self._examples = self._folder.examples()

    def share_of_room(self) -> float:
        return self._folder.share_of_room()

    def doubtful(self) -> list[Candidate]:
        """The questions that are no audits, the best first."""
        with self._asking:
            return [x for x in self._queue.ranked() if not (x.picture.origin.audit or x.picture.id in self._examples)]

    def withdraw(self, id: str) -> Example:
        with self._disk:
            done = self._folder.withdraw(id)
            self._examples = self._folder.examples()
        return done

    def examples(self) -> tuple[list[Example], tuple[str, ...]]:
        """With the model's spelling of their labels, and the classes that there now are."""
        return spell(self._examples.values(), self._backend.classes)

    def waiting(self) -> list[Picture]:
        with self._asking:
            return [picture for picture in self._queue.listed() if picture.id not in self._examples]

    def questions(self) -> list[Picture]:
        """`waiting`, for someone who may answer."""
        if not self.asks:
            raise UserError("Asking is off. Turn it on with --ask, or with ask=True in Python.")
        listed = self.waiting()
        with self._asking:
            self._shown = dict([*self._shown.items()][-_SHOWN:]) | {picture.id: picture for picture in listed}
        return listed

    def nearest(self, region: str | None) -> dict[str, float]:
        """The examples' ids by their cosine to the region's last picture, the nearest first."""
        if (z := self._latest.get(region)) is None:
            return {}
        cosines = {id: float(seen[0] @ z) for id, seen in self._seen.items() if seen}
        return dict(sorted(cosines.items(), key=lambda pair: -pair[1]))

    def was_taught(self, image: Pixels) -> bool:
        return bool(self._examples) and Picture(kept(image), Origin(0)).id in self._examples

    def has(self, id: str) -> bool:
        return id in self._examples or id in self._shown

    def picture(self, id: str) -> Picture:
        """A question that has been shown, or an example."""
        with self._disk:
            return self._shown.get(id) or Picture.read(self._folder.find(id).path)

    def recent(self, region: str | None, frame: int | None) -> Picture:
        assert self._recent
        with self._asking:
            return self._recent.find(region, frame)

    def close(self) -> None:
        if self._saved:
            self._saved.close(self.waiting())

    def _poll(self) -> None:
        if self._saved:
            self._saved.keep(self.waiting)
        if (stamp := self._folder.stamp()) != self._stamp:
            try:
                with self._disk:
                    if (found := self._folder.examples()) != self._examples:
                        self._examples = found
            except UserError as error:
                log.warning("%s The examples stay as they were.", error)
            self._stamp = stamp

    def _study(self, example: Example) -> tuple[Floats, Floats] | None:
        try:
            return self._examine(read_image(example.path))
        except UnreadableImage as error:
            log.warning("%s This example is passed over.", error)
            return None

    def _examine(self, image: Pixels) -> tuple[Floats, Floats]:
        features, logits = self._backend.examine([self._backend.resize(image)])
        with np.errstate(invalid="ignore"):
            return self.directions(features)[0], softmax(np, logits)[0]


def _overruled(studied: Sequence[tuple[Example, Floats]]) -> set[str]:
    """The ids of a model's answers that are much like a picture to which a person gave another label."""
    people, answers = ([pair for pair in studied if pair[0].by_model == side] for side in (False, True))
    if not (people and answers):
        return set()
    near = np.stack([z for _, z in answers]) @ np.stack([z for _, z in people]).T >= _OVERRULING
    return {answers[i][0].id for i, j in np.argwhere(near) if answers[i][0].label != people[j][0].label}
