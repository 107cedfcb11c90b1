"""Keeping large pictures on disk while their batch fills."""

import tempfile
from collections.abc import Callable
from typing import IO

import numpy as np

from edgeunidg.files import cache_folder, cannot_write
from edgeunidg.types import Pixels


class Spool:
    """The file has no name, and is in the cache folder because the usual temporary one may be in memory."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None

    def put(self, image: Pixels) -> Callable[[], Pixels]:
        """Returns the call that reads it back."""
        try:
            cache_folder().mkdir(parents=True, exist_ok=True)
            file = self._file = self._file or tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
            start, shape, size = file.seek(0, 2), image.shape, image.size
            file.write(np.ascontiguousarray(image).data)
            file.flush()
        except OSError as error:
            raise cannot_write(f"a batch's pictures to {cache_folder()} (EDGEUNIDG_CACHE)", error) from error

        def read() -> Pixels:
            file.seek(start)
            return np.fromfile(file, np.uint8, size).reshape(shape)

        return read

    def close(self) -> None:
        """Forget every picture. It can be used again."""
        if self._file:
            self._file.close()
        self._file = None
