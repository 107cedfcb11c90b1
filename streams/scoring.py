"""Scoring predictions against true labels."""

from collections.abc import Mapping
from dataclasses import dataclass

from edgeunidg.types import Prediction


@dataclass
class Scorer:
    labels: Mapping[int, str]
    scored: int = 0
    correct: int = 0
    frozen_correct: int = 0

    def write(self, prediction: Prediction) -> None:
        truth = self.labels.get(prediction.frame.index)
        if truth is not None:
            self.scored += 1
            self.correct += prediction.label == truth
            self.frozen_correct += prediction.frozen_label == truth
