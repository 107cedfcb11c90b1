"""How a site's pictures vary, which tells a sensor without a model that a picture is none of them.

A head would give any picture some class, and often with a wide margin. So a picture's *residual* is measured too: what
is left of its features outside the main directions in which the examples vary, over what is usually left.
"""

from collections.abc import Sequence

import numpy as np

from edgeunidg.teaching.looks import newest_of_each
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats, Labels

_ROWS, _VIEWS = 240, 3  # that are used: in all, and of one example
_DIRECTIONS, _ROWS_EACH = 8, 4
_NEAR = 4.0  # times the median residual, up to which a picture of the pool counts as the site's


class Spread:
    def __init__(self, rows: Floats, blocks: Sequence[int]) -> None:
        """Each block of the features gets the same say."""
        self._centre = rows.mean(0)
        parts = np.split((rows - self._centre) ** 2, np.cumsum(blocks)[:-1], axis=1)
        self._scale = np.repeat([part.sum(1).mean() ** 0.5 for part in parts], blocks).clip(min=1e-6)
        scaled = (rows - self._centre) / self._scale
        variances, mixes = np.linalg.eigh(scaled @ scaled.T)
        main = np.argsort(-variances)[: min(_DIRECTIONS, len(rows) // _ROWS_EACH)]
        self._directions = mixes[:, main].T @ scaled / np.sqrt(variances[main, None].clip(min=1e-3))
        self._usual = max(1e-3, float(variances.sum() - variances[main].sum()) / len(rows))

    def residuals(self, features: Floats) -> Floats:
        """About 1 for the pictures that it was fitted to."""
        scaled = (features - self._centre) / self._scale
        inside = dots(scaled, self._directions)
        return ((scaled**2).sum(1) - (inside**2).sum(1)) / self._usual


def fit_spread(features: Floats, views: Floats, labels: Labels, pool: Floats | None, blocks: Sequence[int]) -> Spread:
    """To the newest examples of each class, and the pool's pictures near them. So an odd card does not become usual."""
    chosen = newest_of_each(labels, _ROWS // (1 + min(_VIEWS, views.shape[1])))
    rows = np.vstack([features[chosen], *views[chosen, :_VIEWS]])
    taught = Spread(rows, blocks)
    if pool is None:
        return taught
    residuals = taught.residuals(np.vstack([rows, pool]))
    near = residuals[len(rows) :] < _NEAR * np.median(residuals)
    return Spread(np.vstack([rows, pool[near]]), blocks)
