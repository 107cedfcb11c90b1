"""Ridge regression in closed form. Each row has a noise of its own, and counts for less the greater that is."""

import numpy as np

from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats, Labels


def fit(rows: Floats, targets: Floats, noise: Floats) -> Floats:
    """The weights, [width, outputs]. It solves the smaller of the two systems that give them."""
    count, width = rows.shape
    if count <= width:
        return rows.T @ np.linalg.solve(rows @ rows.T + np.diag(noise), targets)
    scale = noise[:, None] ** -0.5
    scaled = rows * scale
    return np.linalg.solve(scaled.T @ scaled + np.eye(width, dtype=np.float32), scaled.T @ (targets * scale))


def left_out(kernel: Floats, targets: Floats, noise: Floats, groups: Labels) -> Floats:
    """What each row is given by a fit without its group. `kernel` has the rows' products with each other."""
    return targets - _misses(np.linalg.inv(kernel + np.diag(noise)), targets, groups)


class Jackknife:
    """A fit, and beside it every fit that leaves one group of rows out."""

    def __init__(self, kernel: Floats, targets: Floats, noise: Floats, groups: Labels) -> None:
        self._inverse = np.linalg.inv(kernel + np.diag(noise))
        self._dual, self._misses = self._inverse @ targets, _misses(self._inverse, targets, groups)
        self._groups = np.unique(groups, return_inverse=True)[1]

    def __call__(self, products: Floats) -> tuple[Floats, Floats]:
        """From new points' products with the rows: their outputs, and [groups, points, outputs] without each group."""
        outputs = dots(products, self._dual.T)
        without_each = np.tile(outputs, (self._groups.max() + 1, 1, 1))
        np.subtract.at(without_each, self._groups, dots(self._inverse, products)[:, :, None] * self._misses[:, None])
        return outputs, without_each


def _misses(inverse: Floats, targets: Floats, groups: Labels) -> Floats:
    """By how much each row's target is missed without its group."""
    dual, misses = inverse @ targets, np.zeros_like(targets)
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        misses[own] = np.linalg.solve(inverse[np.ix_(own, own)], dual[own])
    return misses
