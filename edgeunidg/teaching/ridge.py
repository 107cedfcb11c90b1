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
    inverse = np.linalg.inv(kernel + np.diag(noise))
    dual, misses = inverse @ targets, np.zeros_like(targets)
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        misses[own] = np.linalg.solve(inverse[np.ix_(own, own)], dual[own])
    return targets - misses


class Refit:
    """A fit that can be done again for each new point, without some of the rows."""

    def __init__(self, kernel: Floats, targets: Floats, noise: Floats) -> None:
        self._inverse = np.linalg.inv(kernel + np.diag(noise))
        self._dual = self._inverse @ targets

    def __call__(self, products: Floats, without: Labels) -> tuple[Floats, Floats]:
        """From new points' products with the rows: their outputs, and those `without` some rows, [points, rows]."""
        outputs = dots(products, self._dual.T)
        misses = np.linalg.solve(self._inverse[without[:, :, None], without[:, None]], self._dual[without])
        shares = np.take_along_axis(dots(products, self._inverse), without, axis=1)
        return outputs, outputs - (shares[:, :, None] * misses).sum(1)
