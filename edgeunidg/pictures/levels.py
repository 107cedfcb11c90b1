"""Bringing greys of 16 bits, or floats, to 8 bits. A thermal or a depth camera uses only a narrow part of them.

The same value always gives the same grey. Stretching each picture by itself would make a warm one look like a cold one.
"""

import logging
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

log = logging.getLogger(__name__)

Levels = tuple[float, float]
"""The values that become black and white."""
Greys = NDArray[Any]
"""[height, width], as the camera gave them."""

_UNIT, _BYTE, _SIXTEEN_BITS = (0.0, 1.0), (0.0, 255.0), (0.0, 65535.0)
_WIDE, _NARROW = 1 / 2, 1 / 8  # of the full range
_SAMPLES, _PART_PIXELS = 64, 2_000_000  # along a side; and converted at a time
_warning = threading.Lock()  # a folder is read by several threads


@dataclass
class Scale:
    """Without `levels`, it takes the full range. One that `warns` says once if that, or its levels, hide a picture."""

    levels: Levels | None = None
    warns: bool = field(default=False, kw_only=True)

    def __call__(self, values: Greys, name: str) -> NDArray[np.uint8]:
        with _warning:
            if self.warns and (misfit := self.misfit(values)):
                self.warns = False
                log.warning("%s %s", name, misfit)
        black, white = self.levels or _full_range(values)
        whole = np.floor if not self.levels and (black, white) == _BYTE else np.rint  # as Pillow converts these
        grey = np.empty(values.shape, np.uint8)
        parts = 1 + values.size // _PART_PIXELS
        for part, out in zip(np.array_split(values, parts), np.array_split(grey, parts), strict=True):
            within = np.nan_to_num(part.astype(np.float32), nan=black).clip(black, white)
            out[:] = whole((within - black) * (255 / (white - black)))
        return grey

    def misfit(self, values: Greys) -> str:
        """The rest of a sentence about the picture, and a cure. It is empty if the picture comes through."""
        sample = values[:: 1 + values.shape[0] // _SAMPLES, :: 1 + values.shape[1] // _SAMPLES]
        if not (sample := sample[np.isfinite(sample)].astype(float)).size:
            return ""
        low, middle, high = np.quantile(sample, (0.002, 0.5, 0.998), method="nearest")
        black, white = self.levels or _full_range(values)
        narrow = not self.levels and 0 < high - low < _NARROW * (white - black)
        if black <= middle <= white and not narrow:
            return ""
        return (
            f"has values from {low:g} to {high:g}, and is read with {black:g} as black and {white:g} as white, so "
            f"little of it can be seen. Give the lowest and the highest value that matter, as in --levels "
            f"{low:g},{high:g}, or `levels` in the site file."
        )


def fitting_levels(pictures: Iterable[Greys]) -> Levels | None:
    """For all of these together: the full range if they use most of it, or else what they use."""
    ranges = [(*found, _full_range(values)[1]) for values in pictures if (found := _used_range(values))]
    if not ranges:
        return None
    lows, highs, whites = zip(*ranges, strict=True)
    low, high, white = min(lows), max(highs), max(whites)
    if low >= 0 and high <= white and high - low >= _WIDE * white:
        return 0.0, white
    return (low, high) if low < high else None


def _full_range(values: Greys) -> Levels:
    if values.dtype.kind != "f":
        return _SIXTEEN_BITS
    return _UNIT if np.fmax.reduce(values, axis=None) <= 1 else _BYTE


def _used_range(values: Greys) -> Levels | None:
    """Each value counts as the middle one of itself and its two neighbours, which leaves out a dead pixel."""
    if values.shape[1] > 2:
        left, own, right = values[:, :-2], values[:, 1:-1], values[:, 2:]
        values = np.clip(own, np.minimum(left, right), np.maximum(left, right))
    known = values[np.isfinite(values)]
    return (float(known.min()), float(known.max())) if known.size else None
