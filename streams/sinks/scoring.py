"""Counting labels, and scoring them against true ones."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Place, Prediction, Scene


@dataclass
class Score:
    labels: Counter[str] = field(default_factory=Counter)
    flagged: Counter[str] = field(default_factory=Counter)
    """By status."""
    taught: int = 0
    scored: int = 0
    correct: int = 0
    frozen_correct: int = 0

    @classmethod
    def total(cls, scores: Iterable["Score"]) -> "Score":
        total = cls()
        for score in scores:
            total.labels += score.labels
            total.flagged += score.flagged
            total.taught += score.taught
            total.scored += score.scored
            total.correct += score.correct
            total.frozen_correct += score.frozen_correct
        return total


class Scorer(Sink):
    """The only thing that sees a true label."""

    slow = False

    def __init__(self, truth: Mapping[Place, Mapping[int, str]], taught: Callable[[Prediction], bool]) -> None:
        """A frame that was `taught` is not scored, as the model has been given its label."""
        self._truth, self._taught = truth, taught
        self.scores: dict[Place, Score] = defaultdict(Score)
        self.latest: Prediction | None = None

    def write(self, item: Scene | Event) -> None:
        for prediction in item.predictions if isinstance(item, Scene) else ():
            place = prediction.camera, prediction.region
            score = self.scores[place]
            score.labels[prediction.label] += 1
            if prediction.status != "ok":
                score.flagged[prediction.status] += 1
            if (label := self._truth.get(place, {}).get(prediction.frame.index)) is None:
                continue
            if self._taught(prediction):
                score.taught += 1
            else:
                score.scored += 1
                score.correct += prediction.label == label
                score.frozen_correct += prediction.frozen_label == label
        if isinstance(item, Scene):
            self.latest = item.without_pictures().predictions[-1]
