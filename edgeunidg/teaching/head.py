"""The head: a pure function of the examples and a pool of the site's pictures.

It is a ridge regression. With rows Z, targets Y and each row's noise on the diagonal of N, a picture z scores `s = z Z'
(Z Z' + N)^-1 Y`. Without a model it is a `classifier_head`, and over one a `correction_head`. Labels never reach the
adapter, which goes on adapting a model's encoder beneath the head.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.signature import Signature, patterns, same_as
from edgeunidg.teaching import ridge
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats, Labels

EXACT_ROWS = 1500
"""With more rows than this, the features are folded, so that a fit stays within a second."""
_FOLDED_WIDTH = 1024
_PATTERN_SHARE = 0.25  # of the say in how alike two pictures are
_LEAST_PATTERN = 0.3  # a pattern that is nearer than this to the site's usual one is mostly noise
_ANSWER_NOISE = 4.0  # times a person's, for a teacher model's example
_MISTAUGHT = 1e-12  # what is left to the other classes, for the very picture that was taught
_TRIED = 300  # the newest examples, on which confidence is calibrated


class Encoded(NamedTuple):
    """A row for each picture."""

    features: Floats
    signatures: Signature
    probabilities: Floats
    """The given model's, for the head's classes. Without a model there are no columns."""

    def copy(self) -> "Encoded":
        return Encoded(self.features.copy(), self.signatures.copy(), self.probabilities.copy())

    def rows(self, rows: slice | Labels | list[int]) -> "Encoded":
        return Encoded(self.features[rows], self.signatures[rows], self.probabilities[rows])

    @staticmethod
    def joined(parts: Sequence["Encoded"]) -> "Encoded":
        return Encoded(*map(np.concatenate, zip(*parts, strict=True)))


class Labelled(NamedTuple):
    """Examples, from the one that counts least to the one that counts most."""

    encoded: Encoded
    labels: Labels
    by_model: NDArray[np.bool_]
    easy: NDArray[np.bool_]
    """Whether a teacher chose it for being clear, even if a person has confirmed it since."""
    views: Floats
    """[examples, views, width]: the features of slightly changed copies of each."""

    @property
    def discounts(self) -> Floats:
        """The factor on each one's noise."""
        return np.where(self.by_model, np.float32(_ANSWER_NOISE), np.float32(1))


@dataclass(frozen=True, eq=False)
class Space:
    """Where pictures are compared. Each block of the features is centred, and has the same say as any other."""

    blocks: Sequence[int]
    centre: Floats | float = 0.0
    pattern: Floats | None = None
    """The site's mean pattern of light and dark, if that is a further block. Fog leaves it when features fade."""

    def __call__(self, features: Floats, signatures: Signature | None = None) -> Floats:
        z = features - self.centre
        for block in np.split(z, np.cumsum(self.blocks)[:-1], axis=1):
            block /= lengths(block).clip(min=1e-12) * len(self.blocks) ** 0.5
        if self.pattern is None or signatures is None:
            return z
        own = patterns(signatures) - self.pattern
        own /= lengths(own).clip(min=_LEAST_PATTERN)
        return np.hstack([z * (1 - _PATTERN_SHARE) ** 0.5, own * _PATTERN_SHARE**0.5])


class Rows(NamedTuple):
    """What a head is fitted to. The first are the examples'."""

    rows: Floats
    targets: Floats
    noise: Floats
    owners: Labels
    """The example that each comes from, or -1 for a picture of the pool."""


class LeftOut(NamedTuple):
    """The newest examples, each as a head that was fitted without it sees it."""

    features: Floats
    labels: Labels
    probabilities: Floats
    likeness: Floats
    """The cosine to the nearest other."""
    telling: NDArray[np.bool_]
    """Whether it tells how far other labels can be trusted. One that is easy, or that a model has learnt, does not."""


class Support(NamedTuple):
    """How far the examples are grounds for each picture's label. Both go from 0 to 1."""

    shares: Floats
    """Of its log-odds."""
    ceilings: Floats
    """On its confidence."""

    @staticmethod
    def whole(count: int) -> "Support":
        return Support(np.ones(count, np.float32), np.ones(count, np.float32))


@dataclass(frozen=True, eq=False)
class Head(ABC):
    space: Space
    weights: Floats
    examples: Labelled
    left_out: LeftOut

    def __call__(self, pictures: Encoded) -> Floats:
        """Probabilities. A picture that is the same as an example gets that example's label."""
        scores = dots(self.space(pictures.features, pictures.signatures), self.weights.T)
        probabilities = self._probabilities(pictures, scores)
        for row, signature in zip(probabilities, pictures.signatures, strict=True):
            if (label := self._taught_as(signature)) is not None:
                row *= _MISTAUGHT
                row[label] = 1
        return probabilities

    def likeness(self, features: Floats, signatures: Signature) -> Floats:
        """The cosine of each picture to each example."""
        return dots(unit(self.space(features, signatures)), self._directions)

    def beyond_usual(self, likeness: Floats) -> Floats:
        """Less the likeness that any two of the site's pictures have."""
        return likeness

    def grounds_for(self, pictures: Encoded, labels: Labels) -> Support:
        """A picture that is the same as an example needs no other ground."""
        support = self._grounds(pictures, labels)
        for row in np.flatnonzero(np.minimum(*support) < 1):
            if self._taught_as(pictures.signatures[row]) is not None:
                support.shares[row] = support.ceilings[row] = 1
        return support

    @abstractmethod
    def _probabilities(self, pictures: Encoded, scores: Floats) -> Floats: ...

    @abstractmethod
    def _grounds(self, pictures: Encoded, labels: Labels) -> Support: ...

    def _taught_as(self, signature: Signature) -> int | None:
        same = same_as(signature, self.examples.encoded.signatures)
        return int(self.examples.labels[same[-1]]) if len(same) else None

    @cached_property
    def _directions(self) -> Floats:
        return unit(self.space(self.examples.encoded.features, self.examples.encoded.signatures))


def leave_out(
    examples: Labelled,
    telling: NDArray[np.bool_],
    fitted: Rows,
    to_probabilities: Callable[[Encoded, Floats], Floats],
    *,
    with_bias: bool,
) -> LeftOut:
    first = max(0, len(examples.labels) - _TRIED)
    used, own = (fitted.owners >= first) | (fitted.owners < 0), examples.encoded.rows(slice(first, None))
    rows = fitted.rows[used]
    kernel, count = (rows @ rows.T).astype(float), len(own.features)
    scores = ridge.left_out(kernel + with_bias, fitted.targets[used], fitted.noise[used], fitted.owners[used])[:count]
    sizes = lengths(rows[:count]).clip(min=1e-12)
    likeness = (kernel[:count, :count] / sizes / sizes.T - 2 * np.eye(count)).max(1).astype(np.float32)
    return LeftOut(own.features, examples.labels[first:], to_probabilities(own, scores), likeness, telling[first:])


def untaught(pool: Encoded | None, examples: Labelled) -> list[int]:
    """The rows of the pool that are the same as no example."""
    signatures = () if pool is None else pool.signatures
    return [row for row, own in enumerate(signatures) if not len(same_as(own, examples.encoded.signatures))]


def solve(rows: Floats, targets: Floats, noise: Floats) -> Floats:
    """Columns that are added up keep the products between rows, but for a noise that many rows average out."""
    count, width = rows.shape
    if count <= EXACT_ROWS or width <= EXACT_ROWS:
        return ridge.fit(rows, targets, noise.astype(np.float32))
    folded = rows[:, :_FOLDED_WIDTH].copy()
    for start in range(_FOLDED_WIDTH, width, _FOLDED_WIDTH):
        part = rows[:, start : start + _FOLDED_WIDTH]
        folded[:, : part.shape[1]] += part
    return ridge.fit(folded, targets, noise.astype(np.float32))[np.arange(width) % _FOLDED_WIDTH]


def unit(rows: Floats) -> Floats:
    return rows / lengths(rows).clip(min=1e-12)


def lengths(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
