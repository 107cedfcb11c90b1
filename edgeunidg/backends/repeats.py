"""Encoding a picture once, for as long as it is repeated."""

from collections.abc import Callable

import numpy as np

from edgeunidg.types import Floats, Pixels

Encode = Callable[[Pixels], Floats]


class SkipRepeats:
    """A picture that is in this batch already, or was in the last, keeps its features."""

    def __init__(self, encode: Encode) -> None:
        self._encode = encode
        self._last: dict[bytes, tuple[Pixels, Floats]] = {}

    def __call__(self, images: Pixels) -> Floats:
        """`images` must not change afterwards."""
        keys = [image[::4, ::16].tobytes() for image in images]  # only to find a candidate
        known, fresh, sources = self._last, dict[bytes, int](), []
        for row, (key, image) in enumerate(zip(keys, images, strict=True)):
            if key in fresh and np.array_equal(image, images[fresh[key]]):
                sources.append(fresh[key])
            elif key in known and np.array_equal(image, known[key][0]):
                sources.append(-1)
            else:
                fresh[key] = row
                sources.append(row)
        rows = [row for row, source in enumerate(sources) if source == row]
        encoded = self._encode(images if len(rows) == len(images) else images[rows]) if rows else ()
        found = dict(zip(rows, encoded, strict=True))
        features = np.stack([known[key][1] if row < 0 else found[row] for key, row in zip(keys, sources, strict=True)])
        self._last = dict(zip(keys, zip(images, features.copy(), strict=True), strict=True))
        return features
