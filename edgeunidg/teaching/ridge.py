"""Ridge regression in closed form. Each row has a noise of its own, and counts for less the greater that is."""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats


def fit(rows: Floats, targets: Floats, noise: Floats) -> Floats:
    """The weights, [width, outputs]. It solves the smaller of the two systems that give them."""
    count, width = rows.shape
    if count <= width:
        return rows.T @ np.linalg.solve(rows @ rows.T + np.diag(noise), targets)
    scale = noise[:, None] ** -0.5
    scaled = rows * scale
    return np.linalg.solve(scaled.T @ scaled + np.eye(width, dtype=np.float32), scaled.T @ (targets * scale))


def left_out(kernel: Floats, targets: Floats, noise: Floats, groups: NDArray[np.int64]) -> Floats:
    """What each row is given by a fit without its group. `kernel` has the rows' products with each other."""
    inverse = np.linalg.inv(kernel + np.diag(noise))
    dual, predicted = inverse @ targets, targets.copy()
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        predicted[own] -= np.linalg.solve(inverse[np.ix_(own, own)], dual[own])
    return predicted


class Jackknife:
    """A fit, and beside it every fit that leaves one row out."""

    def __init__(self, kernel: Floats, targets: Floats, noise: Floats) -> None:
        self._inverse = np.linalg.inv(kernel + np.diag(noise))
        self._dual = self._inverse @ targets

    def __call__(self, products: Floats) -> tuple[Floats, Floats]:
        """From new points' products with the rows: their outputs, and [rows, points, outputs] without each row."""
        outputs, misses = dots(products, self._dual.T), self._dual / np.diag(self._inverse)[:, None]
        return outputs, outputs - dots(self._inverse, products)[:, :, None] * misses[:, None]
