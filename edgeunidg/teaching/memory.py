"""What the examples change in a prediction: a Gaussian process on its error. docs/teaching.md has the formulas."""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.types import Floats

_WIDTH = 0.5  # of the kernel, in cosine distance
_NOISE = 0.1
_NEAR = 0.05  # within about this distance of an example, its label holds whatever the model now says


def directions(features: Floats, centre: Floats | float = 0.0) -> Floats:
    """Less the centre, at unit length."""
    centred = np.nan_to_num(features - centre, posinf=0, neginf=0)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)


def kernel(cosines: Floats) -> Floats:
    return np.exp((cosines - 1) / _WIDTH)


def widened(probabilities: Floats, classes: int) -> Floats:
    """With nothing for the classes that the model lacks."""
    return np.pad(probabilities, ((0, 0), (0, classes - probabilities.shape[1])))


class Memory:
    """It never changes: other examples make another. So withdrawing one undoes it exactly."""

    def __init__(self, z: Floats, predicted: Floats, labels: NDArray[np.int64], classes: int) -> None:
        """A row for each example: its direction, the model's probabilities for it, and its class."""
        self._z, self._classes = z, classes
        self._targets = np.eye(classes, dtype=np.float32)[labels]
        self._inverse = np.linalg.inv(kernel(z @ z.T) + _NOISE * np.eye(len(z))).astype(np.float32)
        self._weights = self._inverse @ (self._targets - widened(predicted, classes))

    def correct(self, z: Floats, probabilities: Floats) -> Floats:
        cosines = z @ self._z.T
        corrected = (widened(probabilities, self._classes) + kernel(cosines) @ self._weights).clip(min=1e-4)
        near = np.exp((cosines.max(1, keepdims=True).clip(max=1) - 1) / _NEAR)
        corrected *= (1 - near) / corrected.sum(1, keepdims=True)
        return corrected + near * self._targets[cosines.argmax(1)]

    def variance(self, z: Floats) -> Floats:
        """From 0 at the examples to 1 far from them all."""
        alike = kernel(z @ self._z.T)
        return 1 - ((alike @ self._inverse) * alike).sum(1)

    def closeness(self, z: Floats) -> Floats:
        """The cosine to the nearest example."""
        return (z @ self._z.T).max(1)
