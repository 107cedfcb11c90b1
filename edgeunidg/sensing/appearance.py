"""What a meter's digits look like, learnt without a label.

The last two wheels run through the digits in order. So the order of their pictures says which digit each shows, even
where the model is wrong, and any wheel can then be read by its likeness to those pictures.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeunidg.pictures.edges import LENGTH, templates
from edgeunidg.sensing.odometer import Chances, Counts, Flags
from edgeunidg.types import Floats, Pixels

_MOMENTS = 120  # that are kept
_STAY = 4  # of them at one reading, once room is short
_SAME = 0.98  # the correlation from which two pictures count as one
_ALIKE, _SHARPNESS = 0.76, 15.0  # the correlation that says nothing, and the nats for each unit above it
_PRIOR = 0.3  # pictures of each digit that say nothing
_MODEL, _LOOKS = 0.5, 2.8  # the weights of the two opinions. The model's mistakes repeat themselves
_MODEL_FLOOR, _LOOKS_FLOOR = 3e-4, 0.2  # neither can rule a digit out
_LEARNING = 0.45  # of those weights. With all of them, the first mistakes would confirm each other
_UNSEEN = 0.01  # the chance that the tens have turned, and their picture has not changed

_READINGS = np.arange(100)  # of the last two wheels
_STEPS = (_READINGS - _READINGS[:, None]) % 100
_TURNS = _READINGS[:, None] // 10 != _READINGS // 10
_USUAL = 1.5 * 0.5**_READINGS + 0.003  # steps of each size that are taken as seen


class Pictures(NamedTuple):
    """Two for each moment, the tens first."""

    templates: Floats
    likeness: Floats
    """Their correlation with each other."""
    guesses: Chances
    """The model's."""
    digits: Chances
    """With what their order says."""


class Appearance:
    """`pictures` is what it has learnt. That is replaced, and never changed."""

    def __init__(self, pictures: Pictures | None = None) -> None:
        none = np.zeros((0, LENGTH), np.float32), np.zeros((0, 0), np.float32), np.zeros((0, 10)), np.zeros((0, 10))
        self.pictures, self._steps = pictures or Pictures(*none), _USUAL

    def __call__(self, images: Sequence[Pixels], guesses: Chances) -> Chances:
        """[wheels, 10]: how much better each wheel's picture fits each digit than chance would have it."""
        kept, (own, likeness) = self.pictures, self._match(images)
        size = len(kept.digits)
        counted = np.tile(_is_new(kept), (len(images), 1))
        repeats = likeness[-2:, size - 2 : size].diagonal() >= _SAME if size else np.zeros(2, bool)
        if size:  # a picture is no evidence about itself
            counted[-2:] &= _are_others(kept)[-2:] | ~repeats[:, None]
        looks = _looks(likeness[:, :size], counted, kept.digits)
        if not repeats.all():
            self._learn(
                Pictures(
                    np.r_[kept.templates, own[-2:]],
                    np.block([[kept.likeness, likeness[-2:, :size].T], [likeness[-2:]]]),
                    np.r_[kept.guesses, guesses[-2:]],
                    np.r_[kept.digits, weighed(guesses, looks, _LEARNING)[-2:]],
                )
            )
        return looks

    def _match(self, images: Sequence[Pixels]) -> tuple[Floats, Floats]:
        """Their templates, and their likeness to the kept pictures and then to the last two of themselves."""
        shifted = np.stack([templates(image) for image in images])
        own = shifted[:, shifted.shape[1] // 2]
        return own, (shifted @ np.r_[self.pictures.templates, own[-2:]].T).max(1)

    def _learn(self, kept: Pictures) -> None:
        """One round of expectation and maximisation, in which each picture is judged by the others."""
        new = _is_new(kept)
        shown = weighed(kept.guesses, _looks(kept.likeness, new & _are_others(kept), kept.digits), _LEARNING)
        shown[~new] = 1
        readings, steps = _in_order((shown[::2, :, None] * shown[1::2, None]).reshape(-1, 100), new[::2], self._steps)
        wheels = readings.reshape(-1, 10, 10)
        digits = np.stack([wheels.sum(2), wheels.sum(1)], 1).reshape(-1, 10)
        rows = np.flatnonzero(np.arange(len(digits)) // 2 != _spare(readings.argmax(1)))
        self.pictures = Pictures(kept.templates[rows], kept.likeness[rows][:, rows], kept.guesses[rows], digits[rows])
        self._steps = _USUAL + steps


def weighed(guesses: Chances, looks: Chances, weight: float = 1.0) -> Chances:
    """Each digit's chance, from the model's opinion and that of the kept pictures."""
    chances = ((guesses + _MODEL_FLOOR) ** _MODEL * (looks + _LOOKS_FLOOR) ** _LOOKS) ** weight
    return chances / chances.sum(1, keepdims=True)


def _looks(likeness: Floats, counted: Flags, digits: Chances) -> Chances:
    """A kernel density for each digit. It is 1 for a digit that has not been seen."""
    return ((np.exp(_SHARPNESS * (likeness - _ALIKE)) * counted) @ digits + _PRIOR) / (counted @ digits + _PRIOR)


def _is_new(kept: Pictures) -> Flags:
    """Whether each picture differs from its wheel's one before."""
    return np.r_[True, True, kept.likeness.diagonal(-2) < _SAME][: len(kept.digits)]


def _are_others(kept: Pictures) -> Flags:
    """For each pair, whether they are not one picture that a wheel went on showing."""
    numbers = (2 * _is_new(kept).reshape(-1, 2).cumsum(0) + [0, 1]).ravel()
    return numbers != numbers[:, None]


def _in_order(shown: Chances, tens_changed: Flags, steps: Chances) -> tuple[Chances, Chances]:
    """The forward-backward algorithm: each moment's readings, and how many steps of each size lie between them."""
    free = steps[_STEPS]
    held = np.where(_TURNS, _UNSEEN * free, free)
    moves = [free if changed else held for changed in tens_changed]
    forward, backward = shown.copy(), shown.copy()
    for now in range(1, len(shown)):
        forward[now] *= forward[now - 1] @ moves[now]
        forward[now] /= forward[now].sum()
        backward[-now - 1] *= moves[-now] @ backward[-now]
        backward[-now - 1] /= backward[-now - 1].sum()
    readings, before, after = forward * backward / shown, forward[:-1], backward[1:]
    pairs = before.T @ (after / (before @ free * after).sum(1, keepdims=True)) * free
    return readings / readings.sum(1, keepdims=True), np.bincount(_STEPS.ravel(), pairs.ravel()).astype(float)


def _spare(readings: Counts) -> int | None:
    """The moment to forget, if room is short. A meter that stands must not push out what it showed while it ran."""
    if len(readings) <= _MOMENTS:
        return None
    stays = np.flatnonzero(readings[_STAY:] == readings[:-_STAY])
    return int(stays[0]) + 1 if len(stays) else 0
