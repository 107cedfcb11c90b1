"""How far the examples are grounds for a label, for a sensor with a model.

Where a model is at home, it is a second witness beside the examples. It is none in a look that is strange to it, or
that it was trained on, as it may take all snow for a shut gate. If such a look is one-sided (see `looks`), a picture
that has it but is beyond its reach has no grounds for its label.

Looks go by the patterns of light and dark, which show the weather. A change counts in those or in the model's features.
Each misses some: a thin bar hardly changes the pattern, and training makes a class's features alike whatever it shows.
"""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.signature import patterns
from edgeunidg.teaching.head import Encoded, Labelled, Space, unit, untaught
from edgeunidg.teaching.looks import MOST_EXAMPLES, find_looks, newest_of_each
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats, Labels

_LOOK, _LEAST_IN_PATTERN, _LEAST_IN_FEATURES = 0.2, 0.02, 0.003  # in cosine distance
_REACH = 2.0  # times a look's usual gap


class Reach:
    def __init__(self, examples: Labelled, unwitnessed: NDArray[np.bool_], pool: Encoded | None, space: Space) -> None:
        """The model is no witness for the examples that are `unwitnessed`."""
        used = newest_of_each(examples.labels, MOST_EXAMPLES)
        self._space, self._labels = space, examples.labels[used]
        self._patterns, self._features = self._described(examples.encoded.rows(used))
        site = examples.encoded.rows([]) if pool is None else pool.rows(untaught(pool, examples))
        site_patterns, site_features = self._described(site)
        by_pattern, by_features = self._patterns @ self._patterns.T, self._features @ self._features.T
        looks = find_looks(by_pattern, self._labels, _LOOK)
        self._limited = looks.one_sided & (looks.members & unwitnessed[used]).any(1)
        pattern_gaps = looks.usual_gaps(by_pattern, site_patterns @ self._patterns.T)
        feature_gaps = looks.usual_gaps(by_features, site_features @ self._features.T)
        self._in_pattern = (_REACH * pattern_gaps).clip(min=_LEAST_IN_PATTERN)
        self._in_features = (_REACH * feature_gaps).clip(min=_LEAST_IN_FEATURES)

    def is_beyond(self, pictures: Encoded, labels: Labels) -> NDArray[np.bool_]:
        """Whether each has such a look of its label, and is out of the reach of all that label's examples."""
        if not self._limited.any():
            return np.zeros(len(labels), bool)
        own_patterns, own_features = self._described(pictures)
        same_class = self._labels == labels[:, None]
        by_pattern = np.where(same_class, 1 - dots(own_patterns, self._patterns), np.inf)
        by_features = np.where(same_class, 1 - dots(own_features, self._features), np.inf)
        has_look = self._limited[by_pattern.argmin(1)] & (by_pattern.min(1) < _LOOK)
        return has_look & ((by_pattern > self._in_pattern).all(1) | (by_features > self._in_features).all(1))

    def _described(self, pictures: Encoded) -> tuple[Floats, Floats]:
        return patterns(pictures.signatures), unit(self._space(pictures.features))
