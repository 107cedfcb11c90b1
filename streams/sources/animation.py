"""Frames from an animated GIF, PNG or WebP, or from the pages of a TIFF."""

import logging
from collections.abc import Generator
from pathlib import Path

from PIL import Image, ImageOps, ImageSequence

from edgeunidg.errors import TooLarge, first_line
from edgeunidg.pictures.decoding import check_size, open_image, read_image, to_rgb
from edgeunidg.streams.sources.source import Prepare, Sample, Source
from edgeunidg.types import Frame

log = logging.getLogger(__name__)


class Animation(Source):
    """A frame that does not say how long it lasts is taken to last a second, as a still image is."""

    fps: float

    def __init__(self, path: Path, length: int) -> None:
        self.name, self.files, self.length = str(path), [path], length
        read_image(path)  # which refuses one that is damaged or too large
        with open_image(path) as image:
            image.load()
            self.fps = 1000 / (image.info.get("duration") or 1000)

    def read(self, resize: Prepare) -> Generator[Sample, None, None]:
        index, milliseconds = -1, 0.0
        with open_image(self.files[0]) as image:
            try:
                for index, page in enumerate(ImageSequence.Iterator(image)):
                    check_size(f"its frame {index}", page)  # a TIFF's pages differ in size
                    pixels = to_rgb(ImageOps.exif_transpose(page), self.scale, self.name)
                    yield Sample(Frame(pixels, index, milliseconds / 1000, self.name), resize(pixels))
                    milliseconds += page.info.get("duration") or 1000 / self.fps
            except (OSError, ValueError, TooLarge, Image.DecompressionBombError) as error:
                log.warning("%s ended at frame %d of %d: %s.", self.name, index, self.length, first_line(error))
