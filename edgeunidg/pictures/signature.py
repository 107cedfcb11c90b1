"""How alike the pictures of a fixed camera are, going by their pixels alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.resize import thumbnail
from edgeunidg.types import Pixels

Look = NDArray[np.int16]
_SIDE = 24
_CELLS = 8  # the most changed: a small object must count, and a ticking clock must not
_NEAR_COPY = 20  # grey levels
_MOST_GROUPS = 12
_NOISE = 20.0  # the variance of a group that is not worth cutting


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
    """Their indices, clustered by pattern, colour and texture. The most scattered group is cut in two each time."""
    if not looks:
        return []
    cells = np.asarray(looks, np.float32)
    grey = cells.mean(2).reshape(-1, _SIDE, _SIDE)
    pattern = (grey - grey.mean((1, 2), keepdims=True)).reshape(len(cells), -1)
    tint = (cells - cells.mean(2, keepdims=True)).mean(1)
    texture = [3 * abs(np.diff(grey, axis=axis)).mean((1, 2)) for axis in (1, 2)]
    points = np.column_stack([pattern / _SIDE / 2, tint, grey.mean((1, 2)) / 3, pattern.std(1), *texture])
    found = [np.arange(len(points))]
    while len(found) < min(_MOST_GROUPS, len(points) ** 0.5):
        scatters = [points[rows].var(0).sum() for rows in found]
        widest = max(
            range(len(found)), key=lambda index: (scatters[index] > _NOISE) * scatters[index] * len(found[index])
        )
        if scatters[widest] <= _NOISE:
            break
        centred = points[rows := found.pop(widest)] - points[rows].mean(0)
        along = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
        rows, along = rows[along.argsort()], np.sort(along)  # so that neighbours are alike too
        found[widest:widest] = rows[along < 0], rows[along >= 0]
    return [rows.tolist() for rows in found]
