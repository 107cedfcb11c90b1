"""A simulated person, who looks in now and then, and gives a few labels."""

import random
from collections.abc import Iterator, Sequence

import numpy as np

from edgeunidg.bench.sites.recordings import Moment
from edgeunidg.runtime.predictor import Predictor
from edgeunidg.types import Pixels, Question

_A_VISIT = 5  # labels


class Person:
    """They label what is `asked`, pictures at `random`, or pictures of the classes that are `new` to the model."""

    def __init__(self, choosing: str, wrong: float, classes: Sequence[str], seed: int) -> None:
        """A share of the answers is `wrong`."""
        self._choosing, self._wrong, self._classes, self._random = choosing, wrong, classes, random.Random(seed)
        self._seen: list[Moment] = []
        self.given: list[tuple[Pixels, str]] = []

    def attend(self, predictor: Predictor, moments: Sequence[Moment], budget: int) -> list[str]:
        """Returns the labels that the pictures got, each before its answer."""
        visits, start, labels = max(1, -(-budget // _A_VISIT)), 0, []
        for visit in range(1, visits + 1):
            end = len(moments) * visit // visits
            for moment in moments[start:end]:
                labels += [p.label for p in predictor.predict_batch(image for image, _ in moment)]
                self._seen.append(moment)
            start, choices = end, self._choices(predictor)
            while len(self.given) < min(budget, visit * _A_VISIT) and (choice := next(choices, None)):
                self._answer(predictor, *choice)
        return labels

    def _choices(self, predictor: Predictor) -> Iterator[tuple[Pixels | Question, str]]:
        if self._choosing == "asked":
            for question in predictor.questions():
                moment = self._seen[question.origin.frame or 0]
                if label := next(label for image, label in moment if np.array_equal(image, question.image)):
                    yield question, label
            return
        used, known = {id(image) for image, _ in self.given}, self._classes if self._choosing == "new" else ()
        pictures = (picture for moment in self._seen for picture in moment)
        left = [(image, label) for image, label in pictures if label and label not in known and id(image) not in used]
        yield from self._random.sample(left, len(left))

    def _answer(self, predictor: Predictor, picture: Pixels | Question, label: str) -> None:
        if int((len(self.given) + 1) * self._wrong + 0.5) > int(len(self.given) * self._wrong + 0.5):
            label = self._random.choice([name for name in self._classes if name != label])
        predictor.teach(picture, label, who="simulation")
        self.given.append((picture.image if isinstance(picture, Question) else picture, label))
