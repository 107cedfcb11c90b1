"""In plain words, how a region's picture has changed, and what adapting does about it."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from edgeunidg.pictures.signature import coarse, signature
from edgeunidg.teaching.classes import spelt
from edgeunidg.types import Example, Prediction

_FIRST, _LATELY, _COMPARED = 20, 20, 200  # pictures
_NOTICEABLE, _MUCH = 1.25, 2.0  # ratios
_WORDS = (("darker", "brighter"), ("hazier", "harsher in contrast"), ("less colourful", "more colourful"))
_FEWEST_AUDITS = 10


class Conditions:
    def __init__(self) -> None:
        self._first: list[tuple[float, ...]] = []
        self._lately: deque[tuple[float, ...]] = deque(maxlen=_LATELY)
        self._overruled: deque[bool] = deque(maxlen=_COMPARED)

    def note(self, prediction: Prediction) -> None:
        small = coarse(signature(prediction.frame.image))
        brightness = small.mean() + 5  # the others are shares of it, so that dusk is not also called haze
        measures = brightness, small.mean(1).std() / brightness + 0.03, np.ptp(small, axis=1).mean() / brightness + 0.05
        self._lately.append(measures)
        if len(self._first) < _FIRST:
            self._first.append(measures)
        if prediction.frozen_label is not None:
            self._overruled.append(prediction.label != prediction.frozen_label)

    def light(self) -> str:
        if len(self._first) < _FIRST:
            return "It has only just begun to watch."
        ratios = np.mean(list(self._lately), 0) / np.mean(self._first, 0)
        changes = [
            "much " * bool(size > _MUCH) + words[int(ratio > 1)]
            for ratio, words in zip(ratios, _WORDS, strict=True)
            if (size := max(ratio, 1 / ratio)) > _NOTICEABLE
        ]
        return (
            f"The picture is {' and '.join(changes) + ' than' if changes else 'much as it was'} when it began to watch."
        )

    def adapting(self, examples: Sequence[Example]) -> str:
        """Only audits can tell whether it helps."""
        if not (overruled := list(self._overruled)):
            return ""
        changed = f"Adapting and your examples have changed {sum(overruled)} of the last {len(overruled)} labels."
        audits = [x for x in examples if x.origin.audit and x.origin.frozen and x.origin.predicted]
        if len(audits) < _FEWEST_AUDITS:
            return f"{changed} To tell whether that helps, answer {_FEWEST_AUDITS - len(audits)} more spot checks."
        ours, frozen = (
            sum(spelt(getattr(x.origin, whose), [x.label]) == x.label for x in audits)
            for whose in ("predicted", "frozen")
        )
        verdict = "That is helping" if ours > frozen else "That is not helping" if ours < frozen else "It is a draw"
        return f"{changed} {verdict}: of {len(audits)} spot checks it got {ours} right, against {frozen} without."
