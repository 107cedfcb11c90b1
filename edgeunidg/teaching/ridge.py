"""Ridge regression in closed form. Each row has a noise of its own, and counts for less the greater that is."""

import numpy as np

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
    """What each row is given by a fit without its group."""
    whole, outputs = KernelFit(kernel, targets, noise), targets.copy()
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        outputs[own] -= whole.misses(own)
    return outputs


class KernelFit:
    """A fit from which rows can be left out afterwards. `kernel` has the rows' products with each other."""

    def __init__(self, kernel: Floats, targets: Floats, noise: Floats) -> None:
        self._inverse = np.linalg.inv(kernel + np.diag(noise))
        self.dual = self._inverse @ targets
        """[rows, outputs]: it turns a point's products with the rows into its outputs."""

    def misses(self, rows: Labels) -> Floats:
        """How far a fit without these rows falls short of their targets."""
        return np.linalg.solve(self._inverse[np.ix_(rows, rows)], self.dual[rows])

    def without(self, rows: Labels) -> Floats:
        """The `dual` of a fit without these rows."""
        return self.dual - np.einsum("ij,ik->jk", self._inverse[rows], self.misses(rows))
