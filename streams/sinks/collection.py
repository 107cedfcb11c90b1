"""Saving the frames that differ from all those saved before, to build a training set."""

import io
import time
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgeunidg.errors import UnreadableImage
from edgeunidg.files import write_whole
from edgeunidg.images import find_images, read_image, thumbnail
from edgeunidg.types import Pixels

_SIDE = 24
_CELLS = 8  # the most changed: a small object must count, and a ticking clock must not


class Collection:
    """A class's folder. Names start with the run's own mark, so that `train --group` can keep a run together."""

    def __init__(self, folder: Path, difference: float) -> None:
        self._folder, self._difference = folder, difference
        self._run = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        self._seen: list[NDArray[np.int16]] = []
        self.saved = 0
        for path in find_images(folder) if folder.is_dir() else ():
            with suppress(UnreadableImage):
                self._seen.append(thumbnail(read_image(path), _SIDE))

    def offer(self, image: Pixels) -> None:
        small = thumbnail(image, _SIDE)
        if self._seen:
            changes = np.abs(np.stack(self._seen) - small).max(2)
            if np.partition(changes, -_CELLS)[:, -_CELLS].min() < self._difference:
                return
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=95, subsampling=0)
        write_whole(self._folder / f"{self._run}_{self.saved:05d}.jpg", file.getvalue())
        self._seen.append(small)
        self.saved += 1
