"""Encoding a picture once, for as long as it is repeated."""

from collections.abc import Callable

import numpy as np

from edgeunidg.types import Floats, Pixels

Encode = Callable[[Pixels], Floats]
_KEPT_BYTES = 6_000_000  # of pictures: an encoder that only checks gets a few regions at a time, and should know all


class SkipRepeats:
    """A picture that is in this batch already, or in a recent one, keeps its features. Any thread may call it."""

    def __init__(self, encode: Encode) -> None:
        self._encode = encode
        self._recent: dict[bytes, tuple[Pixels, Floats]] = {}  # the oldest first

    def __call__(self, images: Pixels) -> Floats:
        keys = [image[::4, ::16].tobytes() for image in images]  # only to find a candidate
        known, fresh, sources = self._recent, dict[bytes, int](), []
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
        found = {row: (images[row].copy(), features) for row, features in zip(rows, encoded, strict=True)}
        entries = [known[key] if row < 0 else found[row] for key, row in zip(keys, sources, strict=True)]
        newest = dict(zip(keys, entries, strict=True))
        recent = [*(item for item in known.items() if item[0] not in newest), *newest.items()]
        self._recent = dict(recent[-max(len(newest), _KEPT_BYTES // images[0].nbytes) :])
        return np.stack([features for _, features in entries])
