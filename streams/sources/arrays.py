"""Frames that a program hands over."""

from collections.abc import Generator, Iterable, Sized
from typing import Any

from edgeunidg.errors import UserError
from edgeunidg.pictures.arrays import as_pixels, is_one_picture
from edgeunidg.streams.sources.source import Prepare, Sample, Source
from edgeunidg.types import Frame


class Arrays(Source):
    """Like still images, they are one second apart, and none is dropped."""

    name = "arrays"

    def __init__(self, images: Iterable[Any]) -> None:
        if is_one_picture(images):
            raise UserError("The source is a single image. Pass a list or a generator of them, or use a Predictor.")
        self._images = images
        self.length = len(images) if isinstance(images, Sized) else None

    @property
    def immediate(self) -> bool:
        """A generator may be reading a camera."""
        return self.length is None

    def read(self, resize: Prepare) -> Generator[Sample, None, None]:
        for index, given in enumerate(self._images):
            try:
                image = as_pixels(given, self.scale).copy()  # the caller may fill the same array again
            except UserError as error:
                raise UserError(f"Frame {index}: {error}") from error
            yield Sample(Frame(image, index, float(index), self.name), resize(image))
