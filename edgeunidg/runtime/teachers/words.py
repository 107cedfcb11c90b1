"""A teacher that knows the classes only from their descriptions."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UnreadableImage
from edgeunidg.runtime.teachers.base import Report, Teacher
from edgeunidg.runtime.teachers.scorer import Scorer
from edgeunidg.teaching.classes import called
from edgeunidg.teaching.commands import Answer
from edgeunidg.teaching.descriptions import NONE, Reading, read_scores
from edgeunidg.teaching.learner import Learner
from edgeunidg.teaching.pictures import Picture
from edgeunidg.teaching.pool import Sighting, is_full
from edgeunidg.teaching.questions import askable
from edgeunidg.types import BY_MODEL, WORDS, Example, Floats

_FEW, _MOST = 40, 100  # examples of a class. Between these, it adds only what the student does not know
_KNOWN = 0.9
_REMEMBERED = 300  # pictures that it has looked at, beside the examples


class _Scored(NamedTuple):
    scores: Floats
    features: Floats
    """The student's."""


class WordTeacher(Teacher):
    head_start = 150.0
    a_turn = 48  # loading the model takes as long as a third of these

    def __init__(self, learner: Learner, config: PredictorConfig, report: Report, scorer: Scorer | None = None) -> None:
        super().__init__(config.word_teacher.rstrip("/").rpartition("/")[2], learner, config, report)
        self._scorer = scorer or Scorer(config.word_teacher)
        self._keys, self._texts = list(config.described), list(config.described.values())
        self._scored: dict[str, _Scored] = {}  # by id, the oldest first
        self._blocks = learner.blocks
        self._unreadable: set[str] = set()
        self._answered: set[str] = set()  # so that one which a person has deleted stays so
        self._fetched: Future[object] | None = None
        self._passed: set[str] = set()  # those of the pool that need no further look
        self._judged = -1  # the examples' revision

    @property
    def holds_up(self) -> bool:
        sample, _ = self._learner.pool.parts()
        behind = sum(sighting.picture.id not in self._passed for sighting in sample)
        enough = min(self.a_turn, len(sample) // 4) if is_full(sample) else self.a_turn  # few large pictures fill it
        return self._free > 0 and self._thread.is_alive() and behind >= enough

    def start(self) -> None:
        """A download cannot be stopped, so it has a thread that nothing waits for."""
        fetched = self._fetched = Future()

        def fetch() -> None:
            try:
                fetched.set_result(self._scorer.fetch())
            except Exception as error:
                fetched.set_exception(error)

        threading.Thread(target=fetch, name="edgeunidg-download", daemon=True).start()
        super().start()

    def close(self) -> None:
        self._closed.set()
        self._scorer.close()
        super().close()

    def work(self, most: int = a_turn) -> bool:
        """It also brings its answers into line with all that it has seen."""
        current = {BY_MODEL + self._signed(column) for column in range(len(self._texts))}
        self._take_back(x for x in self._own() if x.origin.who not in current)
        if self._fetched:
            if not self._fetched.done():
                return False
            self._fetched.result()
        if self._blocks != self._learner.blocks:  # retraining has given the student other features
            self._scored, self._passed, self._blocks = {}, set(), self._learner.blocks
        in_pool = self._in_pool()
        if in_pool <= self._passed and self._judged == self._learner.snapshot.revision:
            return False
        sightings, examples = self._sightings(), self._learner.snapshot.examples
        # After a restart, its earlier answers come first. They are its reason to think that a class has been seen.
        done = self._scored.keys() | self._unreadable
        earlier = [x for x in examples.values() if _was_answered(x) and x.id not in done]
        new = [x for x in sightings if x.picture.id not in done][: max(0, most - len(earlier))]
        self._look_at(dict(self._read(earlier[:most])) | {x.picture.id: x for x in new})
        self.asked += len(new)
        if len(earlier) <= most and self._scored and self._blocks == self._learner.blocks:
            self._judge(sightings)
        self._passed = in_pool - {x.picture.id for x in sightings if x.picture.id not in self._scored}
        if not self._learner.snapshot.known:  # or the oddest pictures so far would keep all later ones out
            self._learner.pool.drop_candidates(self._passed)
        return bool(earlier or new)

    def _in_pool(self) -> set[str]:
        return {sighting.picture.id for part in self._learner.pool.parts() for sighting in part}

    def _sightings(self) -> list[Sighting]:
        """The best questions first. It leaves the audits to people."""
        questions = [x for x in self._learner.questions() if not x.picture.origin.audit]
        return list(dict.fromkeys([*questions, *askable(self._learner.pool, self._learner.snapshot)[1]]))

    def _read(self, examples: Sequence[Example]) -> Iterator[tuple[str, Sighting]]:
        for example in examples:
            try:
                picture = Picture.read(example.path, self._learner.scale)
            except (UnreadableImage, FileNotFoundError):
                self._unreadable.add(example.id)
            else:
                yield example.id, Sighting(picture, self._learner.encode(picture.image))

    def _look_at(self, sightings: Mapping[str, Sighting]) -> None:
        if sightings:
            started = time.perf_counter()
            scores = self._scorer(self._texts, [x.picture for x in sightings.values()])
            for (id, sighting), own in zip(sightings.items(), scores, strict=True):
                self._scored[id] = _Scored(own, sighting.encoded.features[0])
            self.seconds += time.perf_counter() - started

    def _judge(self, sightings: Sequence[Sighting]) -> None:
        snapshot = self._learner.snapshot
        kept = {*self._in_pool(), *snapshot.examples, *list(self._scored)[-_REMEMBERED:]}
        self._scored = {id: own for id, own in self._scored.items() if id in kept}
        self._answered &= kept
        names = [called(key, snapshot.changes, snapshot.classes) for key in self._keys]
        by_people = {id: x.label for id, x in snapshot.examples.items() if not x.by_model}
        denied = np.array([[by_people.get(id, name) != name for name in names] for id in self._scored], bool)
        scores, features = map(np.stack, zip(*self._scored.values(), strict=True))
        readings = read_scores(scores, features, self._blocks, denied, over_model=any(snapshot.of_model))
        found = {
            id: reading
            for id, reading in zip(self._scored, readings, strict=True)
            if reading.column != NONE and names[reading.column] in snapshot.classes
        }
        outdated = [
            x
            for x in self._own()
            if x.id in snapshot.overruled or x.id not in found or names[found[x.id].column] != x.label
        ]
        self._take_back(outdated)
        self._answered -= {x.id for x in outdated} - snapshot.overruled
        if self._has_room():
            self._give(self._answers(sightings, found, names))
        if self._learner.snapshot.unchecked and not snapshot.unchecked:
            self._report("teacher", f"{self._name} has taught it. No label is ok until you answer some questions")
        self._judged = self._learner.snapshot.revision

    def _answers(
        self, sightings: Sequence[Sighting], found: Mapping[str, Reading], names: Sequence[str]
    ) -> Iterator[Answer]:
        snapshot = self._learner.snapshot
        counts = Counter(example.label for example in self._own())
        for sighting in sightings:
            picture, reading = sighting.picture, found.get(sighting.picture.id)
            if reading is None or picture.id in self._answered or picture.id in snapshot.examples:
                continue
            name = names[reading.column]
            chances = dict(zip(snapshot.known, snapshot.probabilities(sighting.encoded)[0], strict=False))
            if chances and max(chances, key=chances.__getitem__) not in names:
                continue  # it looks like a class without a description, which the teacher could only get wrong
            is_news = bool(chances) and counts[name] < _MOST and chances.get(name, 0) < _KNOWN
            if reading.is_surest or counts[name] < _FEW or is_news:
                counts[name] += 1
                self._answered.add(picture.id)
                yield Answer(picture, name, self._signed(reading.column))

    def _signed(self, column: int) -> str:
        return f'{WORDS}"{self._texts[column]}"'

    def _own(self) -> list[Example]:
        return [example for example in self._learner.snapshot.examples.values() if example.by_words]


def _was_answered(example: Example) -> bool:
    """By a teacher. If a person has given it another label since, that is a reason to doubt the class."""
    return example.origin.model_label is not None
