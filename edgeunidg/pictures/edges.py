"""Matching small pictures by the directions of their edges, whatever their light, their colours and a shift."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeunidg.pictures.opencv import opencv
from edgeunidg.types import Floats, Pixels

_HEIGHT, _WIDTH = 20, 12  # cells, of two pixels each
_DOWN, _ACROSS = 7, 2  # the greatest shift, in cells. A wheel rolls, and its region may be drawn a little aside
_WINDOW = np.outer(np.hanning(_HEIGHT + 2)[1:-1], np.hanning(_WIDTH + 2)[1:-1]).astype(np.float32)
LENGTH = 2 * _HEIGHT * _WIDTH


def template(image: Pixels) -> Floats:
    """[LENGTH]: the level and upright edges in its first half, and the slanting ones in its second."""
    return _unit_rows(_cells(image).transpose(2, 0, 1))[0]


def templates(image: Pixels) -> Floats:
    """[shifts, LENGTH], with the picture as it is in the middle row. The product of two rows is their correlation."""
    padded = np.pad(_cells(image), ((_DOWN, _DOWN), (_ACROSS, _ACROSS), (0, 0)))
    return _unit_rows(sliding_window_view(padded, _WINDOW.shape, (0, 1)))


def _cells(image: Pixels) -> Floats:
    cv2 = opencv()
    grey = cv2.resize(image, (2 * _WIDTH, 2 * _HEIGHT), interpolation=cv2.INTER_AREA).mean(2, dtype=np.float32)
    down, across = np.gradient(cv2.GaussianBlur(grey, (0, 0), 0.7))
    # With its angle doubled, an edge from dark to light is the same as one from light to dark.
    doubled = np.dstack([across**2 - down**2, 2 * across * down]) / (np.hypot(across, down)[..., None] + 1e-6) ** 1.5
    return cv2.resize(cv2.GaussianBlur(doubled, (0, 0), 1.3), (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA)


def _unit_rows(cells: Floats) -> Floats:
    rows = (cells * _WINDOW).reshape(-1, LENGTH)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-6)
