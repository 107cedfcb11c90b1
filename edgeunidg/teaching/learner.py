"""The one owner of a predictor's examples. Its thread carries out every command in turn, and fits the head again."""

import logging
import threading
import time
import weakref
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.pictures.levels import Scale
from edgeunidg.teaching import inbox
from edgeunidg.teaching.classes import GivenClasses, likely_meant, name_after, read_given, write_given
from edgeunidg.teaching.commands import Command, Done, apply
from edgeunidg.teaching.encodings import Encodings
from edgeunidg.teaching.examples import Examples
from edgeunidg.teaching.fitting import fit
from edgeunidg.teaching.head import Encoded
from edgeunidg.teaching.pictures import Picture, kept
from edgeunidg.teaching.pool import QUESTIONS, Pool, Sighting
from edgeunidg.teaching.question_folder import read_questions, write_questions
from edgeunidg.teaching.questions import askable, best_questions, doubts, most_novel
from edgeunidg.teaching.snapshot import Snapshot
from edgeunidg.teaching.suspects import suspects
from edgeunidg.types import Example, Floats, Origin, Pixels

log = logging.getLogger(__name__)

Result = TypeVar("Result")
_LOOK_S, _SAVE_S = 0.25, 30.0
_REFIT_AFTER = 40  # new pictures in the pool's sample, or sooner while that is small
_REFIT_SHARE = 0.05  # of the time, beside a camera


class Learner:
    """Any thread may call it, and read its `snapshot` and its `pool`. Prediction never waits for a command."""

    def __init__(
        self, state: Path, config: PredictorConfig, encodings: Encodings, report: Callable[[str, str], None]
    ) -> None:
        """`report` takes an event's kind and detail."""
        self._state, self._config, self._report = state, config, report
        self._examples, self._encodings = Examples(state, config.examples_room), encodings
        self._given = GivenClasses()
        self._queue, self._closed = ThreadPoolExecutor(1, "edgeunidg-learner"), threading.Event()
        self._tending: Future[None] | None = None
        self._revision, self._refit_at, self._rested_at = 0, 0, 0.0
        self._save_at, self._save_failing = time.monotonic() + _SAVE_S, False
        self._latest: dict[str | None, Encoded] = {}
        self._pointed_out: set[tuple[str, str]] = set()  # examples' ids, with their labels
        self.pool = Pool(config.seed)
        self.snapshot: Snapshot
        saved = [picture for picture in read_questions(state) if not picture.origin.audit] if config.asks else []
        self._attach(encodings, [], self._sightings(encodings, saved))
        self._warn_of_slips()
        self._examples.trash.drop_old()
        if config.state:
            threading.Thread(target=_watch, args=(weakref.ref(self), self._closed), daemon=True).start()

    def do(self, *commands: Command) -> Done:
        """When it returns, the changes are on the disk, and count from the next prediction."""
        return self._submit(lambda: self._do(commands)).result()

    def prepare(self, encodings: Encodings) -> Callable[[], None]:
        """Do the slow part of changing to another version of the model. The call that is returned does the rest."""
        counted, _ = encodings.update(self.snapshot.examples)
        if counted:
            encodings.views(counted, len(counted))
        sample, candidates = (self._sightings(encodings, [x.picture for x in part]) for part in self.pool.parts())
        return lambda: self._submit(lambda: self._attach(encodings, sample, candidates)).result()

    def observe(
        self, encoded: Encoded, picture: Callable[[], Picture], probabilities: Floats, region: str | None
    ) -> None:
        """A picture of the site, with the probabilities that it ended with."""
        self._latest[region] = encoded
        doubt = float(doubts(probabilities[None])[0]) if self._config.asks else None
        self.pool.offer(encoded, picture, doubt, labelled=len(probabilities) > 0)

    def tend(self, *, wait: bool) -> None:
        """Call it between frames. With `wait`, the labels do not depend on how fast the machine is."""
        stale = self.snapshot.head is not None and self.pool.sampled >= self._refit_at
        rested = wait or (time.monotonic() >= self._rested_at and (self._tending is None or self._tending.done()))
        if (stale or self.pool.crowded) and rested:
            if self._tending:
                self._tending.result()  # for what it may have raised
            self._tending = self._submit(self._tend)
            if wait:
                self._tending.result()

    def questions(self) -> list[Sighting]:
        """The best first. Every fifth is an audit."""
        return best_questions(self.pool, self.snapshot, self.blocks) if self._config.asks else []

    def ask(self) -> list[Picture]:
        """The questions, for someone who may answer."""
        if not self._config.asks:
            raise UserError("Asking is off. Turn it on with --ask, or with ask=True in Python.")
        self.pool.show(pictures := [question.picture for question in self.questions()])
        return pictures

    def waiting(self) -> int:
        """How many questions there are."""
        if not self._config.asks:
            return 0
        audits, others = askable(self.pool, snapshot := self.snapshot)
        return len(audits) + (min(QUESTIONS, len(others)) if snapshot.known else len(others))

    @property
    def blocks(self) -> tuple[int, ...]:
        """The widths of the features' parts."""
        return self._encodings.backend.blocks

    @property
    def scale(self) -> Scale:
        return self._encodings.backend.resize.scale

    @property
    def confirmed(self) -> frozenset[str]:
        return self._examples.confirmed

    def deleted(self) -> Collection[str]:
        """The ids of the examples that can be restored."""
        return self._examples.trash.files()

    def nearest(self, region: str | None) -> list[tuple[Example, float]]:
        """The examples with their cosine to the region's last picture, the nearest first."""
        snapshot, latest = self.snapshot, self._latest.get(region)
        if not (snapshot.head and latest):
            return []
        cosines = snapshot.head.likeness(latest.features, latest.signatures)[0].tolist()
        return sorted(zip(snapshot.counted, cosines, strict=True), key=lambda pair: -pair[1])

    def showing(self, image: Pixels) -> list[Example]:
        """The examples that probably show the same as this picture, the newest first."""
        ids = self._submit(lambda: self._encodings.showing(image)).result()
        return [example for example in self.snapshot.examples.values() if example.id in ids][::-1]

    def encode(self, image: Pixels) -> Encoded:
        """As the pool's pictures are."""
        return self._submit(lambda: self._encodings.encode(image)).result()

    def find(self, id: str) -> Picture | str:
        """What to teach for this id: a picture that has been shown, unless it is an example by now."""
        return id if id in self.snapshot.examples else self.pool.shown(id) or id

    def picture(self, id: str) -> Picture:
        found = self.find(id)
        return found if isinstance(found, Picture) else Picture.read(self._examples.find(id).path, self.scale)

    def was_taught(self, image: Pixels) -> bool:
        examples = self.snapshot.examples
        return bool(examples) and Picture(kept(image), Origin(0)).id in examples

    def share_of_room(self) -> float:
        return self._submit(self._examples.share_of_room).result()

    def close(self) -> None:
        self._closed.set()
        self._queue.shutdown()
        self._save_questions()

    def _submit(self, job: Callable[[], Result]) -> Future[Result]:
        try:
            return self._queue.submit(job)
        except RuntimeError as error:
            raise UserError("This model has stopped running. Try again once it is back.") from error

    def _do(self, commands: Sequence[Command]) -> Done:
        before = self.snapshot
        try:
            self._examples.refresh()
            return apply(commands, self._examples)
        finally:
            self._publish()
            changes = self.snapshot.changes[len(before.changes) :]
            known = {name_after(name, changes) for name in before.classes}
            for name in self.snapshot.classes:
                if name not in known:
                    self._report("class", f"{name!r} is a new class")

    def _attach(self, encodings: Encodings, sample: list[Sighting], candidates: list[Sighting]) -> None:
        self._encodings = encodings
        self._given = GivenClasses(encodings.backend.classes, encodings.changes_known, self._config.classes)
        self._examples.take_classes(self._given)
        self._latest.clear()
        self.pool.refill(sample, candidates)
        self._publish()
        with suppress(UserError):  # it only helps the command line while nothing runs
            if self._config.state and self._given != read_given(self._state):
                write_given(self._state, self._given)

    def _publish(self, *, changed: bool = True) -> None:
        examples, started = self._examples, time.monotonic()
        self._revision += changed
        self._refit_at = self.pool.sampled + min(_REFIT_AFTER, 1 + self.pool.sampled // 2)
        sample = [sighting.encoded for sighting in self.pool.parts()[0]]
        self.snapshot = fit(self._encodings, examples.by_id, examples.classes, examples.changes, sample, self._revision)
        self._rested_at = started + (time.monotonic() - started) / _REFIT_SHARE
        if changed:
            self._point_out_suspects()

    def _point_out_suspects(self) -> None:
        """Each once in a run. One wrong label among a few can leave most labels `unsure`."""
        for example, other in suspects(self.snapshot, self.confirmed):
            if (example.id, example.label) not in self._pointed_out:
                self._pointed_out.add((example.id, example.label))
                about = f"{example.path.relative_to(self._state)}, with the id {example.id},"
                cure = "Teach it again to correct or confirm it"
                self._report("suspect", f"{about} is labelled {example.label!r} but looks like {other!r}. {cure}")

    def _tend(self) -> None:
        if self.snapshot.head and self.pool.sampled >= self._refit_at:
            self._publish(changed=False)
        if self.pool.crowded and not self.snapshot.known:
            self.pool.choose(most_novel(self.pool, self.blocks), 0.0)
        elif self.pool.crowded:
            best = [x for x in self.questions() if not x.picture.origin.audit][:QUESTIONS]
            now = self.snapshot.probabilities(Encoded.joined([x.encoded for x in best])) if best else None
            self.pool.choose(best, 0.0 if now is None else float(np.median(doubts(now))))

    def _look(self) -> None:
        """At what other processes and people have put into the state folder."""
        try:
            if self._examples.refresh():
                self._do([])
            inbox.serve(self._state, self._do)
        except (UserError, OSError) as error:
            log.warning("%s The examples stay as they were.", error)
        if time.monotonic() >= self._save_at:
            self._save_at = time.monotonic() + _SAVE_S
            self._save_questions()
            self._examples.trash.drop_old()

    def _save_questions(self) -> None:
        if self._config.asks and self._config.state:
            try:
                write_questions(self._state, [question.picture for question in self.questions()])
                self._save_failing = False
            except UserError as error:
                if not self._save_failing:
                    log.warning("The questions were not saved. %s", error)
                self._save_failing = True

    def _warn_of_slips(self) -> None:
        """A folder that was made by hand has met no check."""
        given = self._given.after(self._examples.changes)
        for name in self.snapshot.classes:
            if name not in given and (meant := likely_meant(name, given)):
                log.warning("%r is a class of its own in %s. If it means %r, rename it.", name, self._state, meant)

    @staticmethod
    def _sightings(encodings: Encodings, pictures: Sequence[Picture]) -> list[Sighting]:
        return [Sighting(picture, encodings.encode(picture.image)) for picture in pictures]


def _watch(reference: "weakref.ref[Learner]", closed: threading.Event) -> None:
    """It does not keep a learner alive that its user has let go of."""
    while not closed.wait(_LOOK_S) and (learner := reference()):
        with suppress(UserError):  # it has been closed this moment
            learner._submit(learner._look).result()
        del learner
