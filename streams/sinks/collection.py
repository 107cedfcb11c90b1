"""Saving the frames that differ from all those saved before, to build a training set."""

import io
import time
import uuid
from contextlib import suppress
from pathlib import Path

from PIL import Image

from edgeunidg.data.folders import find_images
from edgeunidg.errors import UnreadableImage
from edgeunidg.files import write_whole
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.signature import coarse, differences, signature
from edgeunidg.types import Floats, Pixels

_FEWEST, _EVERY_S = 10, 1.0  # a still scene must give enough to train on


class Collection:
    """A class's folder. Names start with the run's own mark, so that `train --group` can keep a run together."""

    def __init__(self, folder: Path, difference: float) -> None:
        self._folder, self._difference = folder, difference
        self._run = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        self._seen: list[Floats] = []
        self.saved = 0
        self._saved_at: float | None = None
        for path in find_images(folder) if folder.is_dir() else ():
            with suppress(UnreadableImage):
                self._seen.append(coarse(signature(read_image(path))))

    def offer(self, image: Pixels, time: float) -> None:
        small, self._saved_at = coarse(signature(image)), time if self._saved_at is None else self._saved_at
        wanted = len(self._seen) < _FEWEST and time - self._saved_at >= _EVERY_S
        if not wanted and (differences(small, self._seen) < self._difference).any():
            return
        self._saved_at = time
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=95, subsampling=0)
        write_whole(self._folder / f"{self._run}_{self.saved:05d}.jpg", file.getvalue())
        self._seen.append(small)
        self.saved += 1
