"""How far the examples are grounds for a label, for a sensor with a model.

Where a model is at home, it is a second witness beside the examples. It is none in a look that is strange to it, or
that it was trained on, as it may take all snow for a shut gate. If such a look is one-sided (see `looks`), a picture
that has it but is beyond its reach has no grounds for its label.

A change counts in the pixels (see `scenes`), or in the model's features. Each misses some, as a busy scene hides a thin
bar, and training makes a class's features alike whatever its pictures show.
"""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.teaching.head import Encoded, Labelled, Space, unit, untaught
from edgeunidg.teaching.looks import MOST_EXAMPLES, newest_of_each
from edgeunidg.teaching.products import dots
from edgeunidg.teaching.scenes import Scenes
from edgeunidg.types import Labels

_REACH, _LEAST_REACH = 2.0, 0.001  # times a look's usual gap, and in cosine distance


class Reach:
    def __init__(self, examples: Labelled, unwitnessed: NDArray[np.bool_], pool: Encoded | None, space: Space) -> None:
        """The model is no witness for the examples that are `unwitnessed`."""
        used = newest_of_each(examples.labels, MOST_EXAMPLES)
        own = examples.encoded.rows(used)
        site = own.rows([]) if pool is None else pool.rows(untaught(pool, examples))
        self._space, self._rows, self._labels = space, unit(space(own.features)), examples.labels[used]
        self._scenes = Scenes(examples, site.signatures)
        looks = self._scenes.looks
        self._limited = looks.one_sided & (looks.members & unwitnessed[used]).any(1)
        gaps = looks.usual_gaps(self._rows @ self._rows.T, unit(space(site.features)) @ self._rows.T)
        self._reach = (_REACH * gaps).clip(min=_LEAST_REACH)

    def is_beyond(self, pictures: Encoded, labels: Labels) -> NDArray[np.bool_]:
        """Whether each has such a look of its label, and is out of its reach."""
        if not self._limited.any():
            return np.zeros(len(labels), bool)
        distances = 1 - dots(unit(self._space(pictures.features)), self._rows)
        same_features = ((self._labels == labels[:, None]) & (distances <= self._reach)).any(1)
        changed = self._scenes.has_changed(pictures.signatures, labels) | ~same_features
        return changed & self._scenes.has_look(pictures.signatures, labels, self._limited)
