"""Whether a frame shows nothing, as through a covered lens."""

import numpy as np

from edgeunidg.sensing.captions import without_captions
from edgeunidg.types import Pixels

_SAMPLES, _CELL = 256, 4  # pixels read along the longer side, and along a cell
_SMALLEST = 120  # pixels on the shorter side: less is a cut-out, with no room for a caption
_REACH = 3  # cells: shading that is straight over this distance, such as a lens's vignette, is no detail
_FAINT = 2.5  # grey levels
_CHANCE, _NOISIEST = 5.0, 4.0  # times the mean, which is taken for noise up to so many grey levels


def is_blank(image: Pixels) -> bool:
    """Whether no spot stands out from its surroundings by more than the sensor's noise explains. A small lamp does."""
    if min(image.shape[:2]) < _SMALLEST:
        return False
    step = max(1, round(max(image.shape) / _SAMPLES))
    samples = without_captions(image)[::step, ::step]
    rows, columns = samples.shape[0] // _CELL, samples.shape[1] // _CELL
    if min(rows, columns) <= 2 * _REACH:
        return False
    return all(_is_flat(samples[: rows * _CELL, : columns * _CELL, channel]) for channel in range(3))


def _is_flat(samples: Pixels) -> bool:
    cells = np.array([samples[y::_CELL, x::_CELL] for y in range(_CELL) for x in range(_CELL)], np.float32).mean(0)
    across = [abs(x[_REACH:-_REACH] - (x[: -2 * _REACH] + x[2 * _REACH :]) / 2) for x in (cells, cells.T)]
    bends = np.concatenate(across, None)
    return bool(bends.max() <= _FAINT + _CHANCE * min(bends.mean(), _NOISIEST))
