"""Frames from image files."""

import logging
import os
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from edgeunidg.errors import UnreadableImage, UserError
from edgeunidg.pictures.decoding import count_frames, decoded_bytes, read_image
from edgeunidg.streams.sources.source import Prepare, Sample, Source, read_ahead
from edgeunidg.types import Frame

log = logging.getLogger(__name__)


class Stills(Source):
    """A frame's index and time are its place in the list, so a skipped image does not shift the rest."""

    def __init__(self, name: str, paths: Sequence[Path]) -> None:
        if not paths:
            raise UserError(
                f"There are no images in {name}. Give JPEG, PNG, HEIC, WebP, BMP or TIFF files, or a video."
            )
        self.name, self.paths, self.files, self.length = name, paths, [Path(name), *paths], len(paths)
        for path in paths:
            try:
                read_image(path)
                return
            except UnreadableImage as error:
                reason = error
        raise UserError(f"{reason} {name} has no readable image: check that its files exist and are whole.")

    def read(self, resize: Prepare) -> Generator[Sample, None, None]:
        tasks = ((decoded_bytes(path), partial(self._load, index, resize)) for index, path in enumerate(self.paths))
        with closing(read_ahead(tasks, threads=min(4, os.cpu_count() or 1))) as samples:
            for sample in samples:
                if sample is None:
                    self.skipped += 1
                else:
                    yield sample
                del sample

    def _load(self, index: int, resize: Prepare) -> Sample | None:
        try:
            image = read_image(self.paths[index], scale=self.scale)
        except UnreadableImage as error:
            log.warning("%s Skipped.", error)
            return None
        if (frames := count_frames(self.paths[index])) > 1:
            log.warning(
                "%s has %d frames, and only the first is used. Give it alone for all.", self.paths[index], frames
            )
        return Sample(Frame(image, index, float(index), str(self.paths[index])), resize(image))
