"""How alike the pictures of a fixed camera are, going by their pixels alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgeunidg.images import thumbnail
from edgeunidg.types import Pixels

Look = NDArray[np.int16]
_SIDE = 24
_CELLS = 8  # the most changed: a small object must count, and a ticking clock must not
_NEAR_COPY = 20  # grey levels
_MOST_GROUPS = 8


def look(image: Pixels) -> Look:
    return thumbnail(image, _SIDE)


def differences(one: Look, others: Sequence[Look] | Look) -> NDArray[np.int16]:
    """From each of the others: the grey levels by which about 1.5% of the picture differs."""
    if not len(others):
        return np.zeros(0, np.int16)
    return np.partition(np.abs(np.asarray(others) - one).max(2), -_CELLS)[:, -_CELLS]


def near_copies(images: Sequence[Pixels]) -> NDArray[np.bool_]:
    """For each pair, whether they are the same picture but for noise and overall brightness."""
    looks = np.stack([small - small.mean(0).astype(np.int16) for small in map(look, images)])
    return np.stack([differences(one, looks) < _NEAR_COPY for one in looks])


def groups(looks: Sequence[Look]) -> list[list[int]]:
    """Their indices, clustered by k-means on pattern, colour and contrast. The largest group comes first."""
    if not looks:
        return []
    cells = np.asarray(looks, np.float32)
    pattern = cells.mean(2) - cells.mean((1, 2))[:, None]
    points = np.hstack([pattern / _SIDE, cells.mean(1) / 3, pattern.std(1, keepdims=True)])

    def distances(centres: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
        return np.stack([((points - centre) ** 2).sum(1) for centre in centres], 1)

    centres = [points[0]]
    while len(centres) < min(_MOST_GROUPS, len(points) ** 0.5):
        farthest = (apart := distances(centres).min(1)).argmax()
        if apart[farthest] < _CELLS**2:  # what is left is noise
            break
        centres.append(points[farthest])
    for _ in range(10):
        nearest = distances(centres).argmin(1)
        centres = [points[nearest == index].mean(0) for index in np.unique(nearest)]
    return sorted((np.flatnonzero(nearest == index).tolist() for index in np.unique(nearest)), key=len, reverse=True)
