"""Frames for timing, with no data."""

import time
from collections.abc import Generator
from itertools import count

import numpy as np

from edgeunidg.pictures.resize import Resize
from edgeunidg.streams.sources.source import Prepare, Sample, Source
from edgeunidg.types import Frame, Pixels

HOLD = 4
"""Frames that show the same picture."""
PICTURES = 64


class Synthetic(Source):
    """Patches of colour without end. As a `live` source, each frame arrives when it is asked for."""

    name = "synthetic"

    def __init__(self, *, hold: int = HOLD, live: bool = False) -> None:
        self._hold, self.live = hold, live

    def read(self, resize: Prepare) -> Generator[Sample, None, None]:
        shown = pictures(PICTURES, Resize(*resize(np.zeros((8, 8, 3), np.uint8)).shape[:2]))
        for index in count():
            turn, number = divmod(index // self._hold, PICTURES)
            pixels = shown[number].copy()
            pixels[0, 0] = turn >> 16 & 255, turn >> 8 & 255, turn & 255  # so that no earlier features can be reused
            yield Sample(Frame(pixels, index, float(index), self.name), pixels, time.perf_counter())


def pictures(number: int, size: Resize) -> Pixels:
    enlarge = Resize(size.height, size.width, interpolation="nearest")
    return np.stack(
        [enlarge(x) for x in np.random.default_rng(number).integers(256, size=(number, 6, 6, 3), dtype=np.uint8)]
    )
