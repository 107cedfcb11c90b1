"""Hearing from the operating system of the images that are written into a folder."""

import logging
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import watchfiles

from edgeunidg.data.folders import find_images, is_hidden, is_image
from edgeunidg.errors import UserError, first_line

log = logging.getLogger(__name__)

_Changes = set[tuple[watchfiles.Change, str]]


class Watch:
    """It misses what another machine writes to a share, so the folder must still be listed now and then."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._real = folder, folder.resolve()
        self._changes: Generator[_Changes, None, None] | None = watchfiles.watch(
            self._real,
            watch_filter=None,
            debounce=1,
            step=1,
            rust_timeout=1,
            yield_on_timeout=True,
            force_polling=False,
            ignore_permission_denied=True,
        )

    @property
    def ended(self) -> bool:
        return self._changes is None

    def written(self) -> list[Path]:
        """Since the last call. It does not wait."""
        images = []
        for change, name in self._next():
            if Path(name) == self._real and change == watchfiles.Change.deleted:
                self.close()
            with suppress(ValueError, OSError, UserError):  # it has gone again
                within = Path(name).relative_to(self._real)
                path = self._folder / within
                if change == watchfiles.Change.deleted or any(map(is_hidden, within.parts)):
                    continue
                if not path.is_dir():
                    images += [path] if is_image(path) else []
                elif change == watchfiles.Change.added:  # its first files are there before it is watched
                    images += find_images(path)
        return images

    def _next(self) -> _Changes:
        try:
            return next(self._changes) if self._changes else set()
        except (OSError, RuntimeError) as error:  # such as the system's limit on watched folders
            log.debug("%s cannot be watched: %s.", self._folder, first_line(error))
            self.close()
            return set()

    def close(self) -> None:
        if self._changes:
            self._changes.close()
        self._changes = None
