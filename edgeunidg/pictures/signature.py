"""The one signature of a picture, which says whether two pictures of a fixed camera are the same."""

from collections.abc import Sequence
from itertools import pairwise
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
NOISE = 6
"""Grey levels, in any one cell."""
_LIGHT = 0.25  # in the brightness of the whole frame, noise has cancelled further
_CELLS = 4  # the most changed: a small object must count, and a ticking clock must not
_NEAR_COPY = 20  # grey levels


def signature(image: Pixels) -> Signature:
    return np.asarray(Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BOX), np.int16).reshape(-1, 3)


def coarse(signatures: Signature) -> Floats:
    """On the coarser grid, for one or for many."""
    rows = signatures.reshape(-1, 2, COARSE, 6)
    rows = rows[:, 0] + rows[:, 1]
    return ((rows[..., :3] + rows[..., 3:]) / np.float32(4)).reshape(*signatures.shape[:-2], COARSE**2, 3)


def patterns(signatures: Signature) -> Floats:
    """Of light and dark, at unit length whatever the picture's contrast. A blank picture has none."""
    grey = coarse(signatures) @ np.ones(3, np.float32)
    grey -= grey.mean(1, keepdims=True)
    return grey / np.linalg.norm(grey, axis=1, keepdims=True).clip(min=3 * VISIBLE * COARSE)


def same_as(one: Signature, others: Signature) -> NDArray[np.int64]:
    """The indices of those that differ from it by no more than a sensor's noise."""
    step = 3 * SIDE + 5  # a few scattered cells rule out nearly all
    likely = np.flatnonzero(abs(others[:, ::step] - one[::step]).max((1, 2)) <= NOISE)
    return likely[abs(others[likely] - one).max((1, 2)) <= NOISE]


def same_scene(one: Signature, others: Signature) -> NDArray[np.int64]:
    """The indices of those that probably show the same. It allows for compression, which `same_as` does not."""
    return np.flatnonzero(abs(coarse(others) - coarse(one)).max((1, 2)) < _NEAR_COPY)


def unchanged(before: Signature, after: Signature, lately: Sequence[Signature]) -> bool:
    """Whether the two differ no more than this camera's pictures have `lately` done from one to the next.

    It allows for compression as `same_scene` does, but a clean camera's faint change still counts.
    """
    steps = [abs(coarse(second) - coarse(first)).max() for first, second in pairwise(lately)]
    usual = float(np.median(steps)) if steps else 0.0
    return bool(abs(coarse(after) - coarse(before)).max() <= np.clip(2 * usual, NOISE, _NEAR_COPY))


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
