"""How far the examples are grounds for a label, for a sensor with a model.

Where a model is at home, it is a second witness beside the examples. It is none in a look that is strange to it, or
that it was trained on, as it may take all snow for a shut gate. If such a look is one-sided (see `looks`), a picture
that has it but is beyond its reach has no grounds for its label.

Pictures share a look only if their light is alike as well as their pattern: an open gate by day says nothing of one in
fog. A change counts in the pattern, or in the model's features. Each misses some, as a thin bar hardly changes the
pattern, and training makes a class's features alike whatever its pictures show.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.signature import VISIBLE, coarse, patterns
from edgeunidg.teaching.head import Encoded, Labelled, Space, unit, untaught
from edgeunidg.teaching.looks import MOST_EXAMPLES, find_looks, newest_of_each
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats, Labels

_LOOK = 0.25  # in cosine distance, as are the next three
_HAS_LOOK = 0.2  # in the pattern alone, so that a passing cloud does not take a picture out of its look
_LEAST_IN_PATTERN, _LEAST_IN_FEATURES = 0.02, 0.001
_REACH = 2.0  # times a look's usual gap


class _Described(NamedTuple):
    """A row for each picture. Its colour and contrast are in grey levels."""

    patterns: Floats
    features: Floats
    colours: Floats
    contrasts: Floats

    @staticmethod
    def of(pictures: Encoded, space: Space) -> "_Described":
        cells = coarse(pictures.signatures)
        contrasts = VISIBLE + cells.mean(2).std(1)
        return _Described(patterns(pictures.signatures), unit(space(pictures.features)), cells.mean(1), contrasts)

    def resemblance(self, others: "_Described", by_pattern: Floats) -> Floats:
        """The cosines between their patterns, lowered as far as they differ in brightness, colour or contrast."""
        own, theirs = self.contrasts[:, None], others.contrasts
        in_colour = ((self.colours[:, None] - others.colours) ** 2).mean(2)
        return (2 * own * theirs * by_pattern - in_colour) / (own**2 + theirs**2)


class Reach:
    def __init__(self, examples: Labelled, unwitnessed: NDArray[np.bool_], pool: Encoded | None, space: Space) -> None:
        """The model is no witness for the examples that are `unwitnessed`."""
        used = newest_of_each(examples.labels, MOST_EXAMPLES)
        own = _Described.of(examples.encoded.rows(used), space)
        site = _Described.of(examples.encoded.rows([]) if pool is None else pool.rows(untaught(pool, examples)), space)
        self._space, self._examples, self._labels = space, own, examples.labels[used]
        by_pattern = own.patterns @ own.patterns.T
        looks = find_looks(own.resemblance(own, by_pattern), self._labels, _LOOK)
        self._limited = looks.one_sided & (looks.members & unwitnessed[used]).any(1)
        pattern_gaps = looks.usual_gaps(by_pattern, site.patterns @ own.patterns.T)
        feature_gaps = looks.usual_gaps(own.features @ own.features.T, site.features @ own.features.T)
        self._in_pattern = (_REACH * pattern_gaps).clip(min=_LEAST_IN_PATTERN)
        self._in_features = (_REACH * feature_gaps).clip(min=_LEAST_IN_FEATURES)

    def is_beyond(self, pictures: Encoded, labels: Labels) -> NDArray[np.bool_]:
        """Whether each has such a look of its label, and is out of the reach of all that label's examples."""
        if not self._limited.any():
            return np.zeros(len(labels), bool)
        own, same_class = _Described.of(pictures, self._space), self._labels == labels[:, None]
        by_pattern = dots(own.patterns, self._examples.patterns)
        by_features = dots(own.features, self._examples.features)
        nearest = np.where(same_class, own.resemblance(self._examples, by_pattern), -np.inf).argmax(1)
        is_alike = same_class & (1 - by_pattern < _HAS_LOOK)
        has_look = self._limited[nearest] & is_alike[np.arange(len(labels)), nearest]
        same_pattern = (same_class & (1 - by_pattern <= self._in_pattern)).any(1)
        same_features = (same_class & (1 - by_features <= self._in_features)).any(1)
        return has_look & ~(same_pattern & same_features)
