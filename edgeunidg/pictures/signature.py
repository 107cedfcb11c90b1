"""The one signature of a picture, which says whether two pictures of a fixed camera are the same."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgeunidg.types import Floats, Pixels

Signature = NDArray[np.int16]
"""The mean colour of each cell of a grid: [SIDE * SIDE, 3]."""
SIDE, COARSE = 32, 16
"""The first grid shows a small object. In the cells of the second, sensor noise has mostly cancelled."""
VISIBLE = 1.0
"""Grey levels, averaged over the cells."""
_LIGHT = 0.25  # in the brightness of the whole frame, noise has cancelled further
_NOISE = 6  # grey levels, in any one cell
_CELLS = 4  # the most changed: a small object must count, and a ticking clock must not
_NEAR_COPY = 20  # grey levels
_MOST_GROUPS = 12
_SCATTER = 20.0  # the variance of a group that is not worth cutting


def signature(image: Pixels) -> Signature:
    return np.asarray(Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BOX), np.int16).reshape(-1, 3)


def coarse(signatures: Signature) -> Floats:
    """On the coarser grid, for one or for many."""
    rows = signatures.reshape(-1, 2, COARSE, 6)
    rows = rows[:, 0] + rows[:, 1]
    return ((rows[..., :3] + rows[..., 3:]) / np.float32(4)).reshape(*signatures.shape[:-2], COARSE**2, 3)


def same_as(one: Signature, others: Signature) -> NDArray[np.int64]:
    """The indices of those that differ from it by no more than a sensor's noise."""
    step = 3 * SIDE + 5  # a few scattered cells rule out nearly all
    likely = np.flatnonzero(abs(others[:, ::step] - one[::step]).max((1, 2)) <= _NOISE)
    return likely[abs(others[likely] - one).max((1, 2)) <= _NOISE]


def has_changed(before: Any, after: Any) -> Any:
    """Whether the picture as a whole has visibly changed, on the coarse grid. It takes torch's tensors too."""
    change = after - before
    return (abs(change).mean() > VISIBLE) | (abs(change.mean()) > _LIGHT)


def differences(one: Floats, others: Sequence[Floats] | Floats) -> Floats:
    """From each of the others, on the coarse grid: the grey levels by which about 1.5% of the picture differs."""
    if not len(others):
        return np.zeros(0, np.float32)
    return np.partition(np.abs(np.asarray(others) - one).max(2), -_CELLS)[:, -_CELLS]


def near_copies(images: Sequence[Pixels]) -> NDArray[np.bool_]:
    """For each pair, whether they are the same picture but for noise and overall brightness."""
    cells = coarse(np.stack([signature(image) for image in images]))
    levelled = cells - cells.mean(1, keepdims=True)
    return np.stack([differences(one, levelled) < _NEAR_COPY for one in levelled])


def groups(signatures: Sequence[Signature]) -> list[list[int]]:
    """Their indices, clustered by pattern, colour and texture. The most scattered group is cut in two each time."""
    if not signatures:
        return []
    cells = coarse(np.stack(signatures))
    grey = cells.mean(2).reshape(-1, COARSE, COARSE)
    pattern = (grey - grey.mean((1, 2), keepdims=True)).reshape(len(cells), -1)
    tint = (cells - cells.mean(2, keepdims=True)).mean(1)
    texture = [3 * abs(np.diff(grey, axis=axis)).mean((1, 2)) for axis in (1, 2)]
    points = np.column_stack([pattern / COARSE / 2, tint, grey.mean((1, 2)) / 3, pattern.std(1), *texture])
    found = [np.arange(len(points))]
    while len(found) < min(_MOST_GROUPS, len(points) ** 0.5):
        scatters = [points[rows].var(0).sum() for rows in found]
        widest = max(
            range(len(found)), key=lambda index: (scatters[index] > _SCATTER) * scatters[index] * len(found[index])
        )
        if scatters[widest] <= _SCATTER:
            break
        centred = points[rows := found.pop(widest)] - points[rows].mean(0)
        along = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
        rows, along = rows[along.argsort()], np.sort(along)  # so that neighbours are alike too
        found[widest:widest] = rows[along < 0], rows[along >= 0]
    return [rows.tolist() for rows in found]
