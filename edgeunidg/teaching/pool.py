"""The one pool of the site's own pictures. It is bounded, and in memory."""

import random
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from edgeunidg.errors import UserError
from edgeunidg.pictures.signature import SIDE, Signature, same_as
from edgeunidg.teaching.head import Encoded
from edgeunidg.teaching.pictures import Picture

QUESTIONS = 24
_SAMPLE, _SAMPLE_BYTES = 150, 40_000_000
_EVERY = 6  # once the sample is full, one picture in so many enters it
_AUDITS = 4
_RECENT_BYTES, _SHOWN_BYTES = 32_000_000, 100_000_000


@dataclass(frozen=True, eq=False)
class Sighting:
    picture: Picture
    encoded: Encoded
    """One row, with the model's probabilities for its own classes."""


class Pool:
    """Any thread may use it. A picture that is the same as one in it is not taken again."""

    def __init__(self, seed: int) -> None:
        self._random, self._lock = random.Random(seed), threading.Lock()
        self._sample: list[Sighting] = []
        """Drawn at random, and mostly from the last thousand pictures. The head is fitted to these."""
        self._candidates: list[Sighting] = []
        """Further pictures that are in doubt, or unlike the sample while it is untaught. Questions come from both."""
        self._signatures: Signature = np.zeros((0, SIDE * SIDE, 3), np.int16)
        self._least_doubt = 0.0
        # Each audit is drawn evenly from the frames since the last one in its place was answered.
        self._audits: list[Sighting | None] = [None] * _AUDITS
        self._passed = [0] * _AUDITS
        self._recent: dict[str | None, deque[Picture]] = {}
        self._shown: dict[str, Picture] = {}
        self.sampled = 0
        """How many pictures have entered the sample so far."""

    def offer(self, encoded: Encoded, picture: Callable[[], Picture], doubt: float | None, *, labelled: bool) -> None:
        """The picture is made only if it is wanted, which few are.

        Without a `doubt`, it can only join the sample. It can be an audit only if it has been `labelled`.
        """

        @cache
        def sighting() -> Sighting:
            return Sighting(picture(), encoded.copy())

        with self._lock:
            full = is_full(self._sample)
            drawn = not full or self._random.randrange(_EVERY) == 0
            wanted = drawn or (doubt is not None and doubt > self._least_doubt)
            if wanted and not len(same_as(encoded.signatures[0], self._signatures)):
                if drawn and full:
                    del self._sample[self._random.randrange(len(self._sample))]
                (self._sample if drawn else self._candidates).append(sighting())
                self.sampled += drawn
                self._index()
            for place in range(_AUDITS if labelled and doubt is not None else 0):
                self._passed[place] += 1
                if self._random.randrange(self._passed[place]) == 0:
                    self._audits[place] = _as_audit(sighting())

    def parts(self) -> tuple[list[Sighting], list[Sighting]]:
        """The sample and the candidates."""
        with self._lock:
            return list(self._sample), list(self._candidates)

    def unanswered(self, examples: Collection[str]) -> tuple[list[Sighting], list[Sighting]]:
        """The audits, and the other pictures that could be asked about."""
        with self._lock:
            for place, audit in enumerate(self._audits):
                if audit and audit.picture.id in examples:
                    self._audits[place], self._passed[place] = None, 0
            others = [x for x in dict.fromkeys([*self._sample, *self._candidates]) if x.picture.id not in examples]
            return [audit for audit in self._audits if audit], others

    @property
    def crowded(self) -> bool:
        """Whether it is time to `choose`."""
        return len(self._candidates) >= 2 * QUESTIONS

    def choose(self, questions: Sequence[Sighting], least_doubt: float) -> None:
        """Keep these as the candidates. Another must be in more doubt than this to join them."""
        with self._lock:
            self._candidates, self._least_doubt = list(questions), least_doubt
            self._index()

    def drop_candidates(self, ids: Collection[str]) -> None:
        with self._lock:
            self._candidates = [x for x in self._candidates if x.picture.id not in ids]
            self._index()

    def refill(self, sample: Iterable[Sighting], candidates: Iterable[Sighting]) -> None:
        """For another version of the model. Audits from before would not measure it."""
        with self._lock:
            self._sample, self._candidates, self._least_doubt = list(sample), list(candidates), 0.0
            self._audits, self._passed = [None] * _AUDITS, [0] * _AUDITS
            self._index()

    def remember(self, picture: Picture) -> None:
        """As its region's latest frame, so that a label which comes a moment late finds its picture."""
        with self._lock:
            frames = self._recent.setdefault(picture.origin.region, deque())
            frames.append(picture)
            while len(frames) > max(1, _RECENT_BYTES // len(self._recent) // picture.image.nbytes):
                frames.popleft()

    def recent(self, region: str | None) -> list[Picture]:
        """Its frames that are still kept, the oldest first."""
        with self._lock:
            return list(self._recent.get(region, ()))

    def frame(self, region: str | None, number: int | None) -> Picture:
        """By default, the latest."""
        frames = self.recent(region)
        if not frames:
            raise UserError("No frame has been labelled yet. Try again in a moment.")
        for picture in reversed(frames):
            if number in (None, picture.origin.frame):
                return picture
        kept = f"{frames[0].origin.frame} to {frames[-1].origin.frame}"
        raise UserError(f"Frame {number} is not among those that are kept, {kept}. Teach sooner.")

    def show(self, pictures: Iterable[Picture]) -> None:
        """Hold on to these, so that a label finds the very picture that a person saw."""
        with self._lock:
            for picture in pictures:
                self._shown.pop(picture.id, None)
                self._shown[picture.id] = picture
            excess = sum(picture.image.nbytes for picture in self._shown.values()) - _SHOWN_BYTES
            while excess > 0:
                excess -= self._shown.pop(next(iter(self._shown))).image.nbytes

    def shown(self, id: str) -> Picture | None:
        return self._shown.get(id)

    def _index(self) -> None:
        self._signatures = np.concatenate(
            [self._signatures[:0], *(x.encoded.signatures for x in (*self._sample, *self._candidates))]
        )


def is_full(sample: Sequence[Sighting]) -> bool:
    return len(sample) >= _SAMPLE or sum(sighting.picture.image.nbytes for sighting in sample) > _SAMPLE_BYTES


def _as_audit(sighting: Sighting) -> Sighting:
    picture = sighting.picture
    return replace(sighting, picture=replace(picture, origin=replace(picture.origin, audit=True)))
