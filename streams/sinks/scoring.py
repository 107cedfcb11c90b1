"""Counting labels, and scoring them against true ones."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Place, Prediction, Scene


@dataclass
class Score:
    labels: Counter[str] = field(default_factory=Counter)
    flagged: Counter[str] = field(default_factory=Counter)
    """By status."""
    taught: int = 0
    scored: Counter[str] = field(default_factory=Counter)
    correct: Counter[str] = field(default_factory=Counter)
    frozen_correct: Counter[str] = field(default_factory=Counter)
    """These three are by true class."""
    compared: bool = False
    """Whether there is a frozen model, which classes without a model lack."""

    def accuracy(self, correct: Counter[str]) -> float:
        return correct.total() / self.scored.total()

    def class_mean(self, correct: Counter[str]) -> float:
        return fmean(correct[name] / count for name, count in self.scored.items())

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
            total.compared |= score.compared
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
            if prediction.label:
                score.labels[prediction.label] += 1
            if prediction.status != "ok":
                score.flagged[prediction.status] += 1
            if (label := self._truth.get(place, {}).get(prediction.frame.index)) is None:
                continue
            if self._taught(prediction):
                score.taught += 1
            else:
                score.scored[label] += 1
                score.correct[label] += prediction.label == label
                score.frozen_correct[label] += prediction.frozen_label == label
                score.compared |= prediction.frozen_label is not None
        if isinstance(item, Scene):
            self.latest = item.without_pictures().predictions[-1]
