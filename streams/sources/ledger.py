"""Which pictures of a followed folder have been labelled.

Its file is JSON lines. The first is `{"format_version": 1}`. Each other is a list: an image's absolute path, its time
in nanoseconds, its size, and the first 32 digits of the SHA-256 of its RGB pixels.
"""

import json
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edgeunidg.errors import UserError, check_format, first_line
from edgeunidg.files import write_whole

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
NAME = "followed.jsonl"
_COPY_NS = 10 * 10**9  # the same picture, written later than this, has been sent again, as a frozen camera does
_SPARE = 1000  # entries of files that have gone


class Stamp(NamedTuple):
    """A file as it is at one moment."""

    path: str
    written_ns: int
    size: int

    @classmethod
    def of(cls, path: Path) -> "Stamp | None":
        with suppress(OSError):  # the camera has deleted it
            found = path.stat()
            return cls(os.path.abspath(path), found.st_mtime_ns, found.st_size)  # noqa: PTH100 (links stay)
        return None


class Ledger:
    """It knows a file by its stamp, and one that has been renamed or copied by the digest of its pixels."""

    def __init__(self, folder: Path | None) -> None:
        """Without a folder, it lasts only for this run."""
        self._file = folder / NAME if folder else None
        self._digests: dict[Stamp, str] = {}
        self._unsaved: set[Stamp] = set()  # handed out, and not yet labelled
        self._may_append = self._failing = False
        if self._file and os.path.exists(self._file):  # noqa: PTH110 (Path's raises for an odd name)
            self._read(self._file)
        self._written = self._latest()

    def __contains__(self, stamp: Stamp) -> bool:
        return stamp in self._digests

    def add(self, stamp: Stamp, digest: str) -> bool:
        """Returns whether it is a new picture. Call `save` once that has its label."""
        self._digests[stamp] = digest
        self._unsaved.add(stamp)
        if digest in self._written and stamp.written_ns <= self._written[digest] + _COPY_NS:
            self.save(stamp)
            return False
        self._written[digest] = stamp.written_ns
        return True

    def save(self, stamp: Stamp) -> None:
        self._unsaved.discard(stamp)
        if self._file is None:
            return
        try:
            if self._may_append and self._file.exists():
                with self._file.open("a") as file:
                    file.write(self._lines([stamp]))
            else:
                saved = (other for other in self._digests if other not in self._unsaved)
                write_whole(self._file, json.dumps({"format_version": FORMAT_VERSION}) + "\n" + self._lines(saved))
            self._may_append, self._failing = True, False
        except (OSError, UserError) as error:
            if not self._failing:
                log.warning("A restart may label the newest pictures again: %s.", first_line(error))
            self._may_append, self._failing = False, True

    def others(self, present: Iterable[Stamp]) -> set[Stamp]:
        return self._digests.keys() - present - self._unsaved

    def forget(self, gone: set[Stamp]) -> None:
        """Once there are many, so that the file is seldom written anew."""
        if len(gone) > _SPARE:
            self._digests = {stamp: digest for stamp, digest in self._digests.items() if stamp not in gone}
            self._written, self._may_append = self._latest(), False

    def _latest(self) -> dict[str, int]:
        in_order = sorted(self._digests, key=lambda stamp: stamp.written_ns)
        return {self._digests[stamp]: stamp.written_ns for stamp in in_order}

    def _lines(self, stamps: Iterable[Stamp]) -> str:
        return "".join(json.dumps([*stamp, self._digests[stamp]]) + "\n" for stamp in stamps)

    def _read(self, file: Path) -> None:
        try:
            lines, damaged = file.read_bytes().splitlines(), 0
        except OSError as error:
            raise UserError(f"Cannot read {file}: {first_line(error)}. Check its permissions.") from error
        for line in lines:
            try:
                entry = json.loads(line)
                if isinstance(entry, dict):
                    check_format(file, entry["format_version"], FORMAT_VERSION)
                else:
                    path, written_ns, size, digest = entry
                    self._digests[Stamp(str(path), int(written_ns), int(size))] = str(digest)
            except (ValueError, LookupError, TypeError):  # as a power cut leaves the last
                damaged += 1
        if damaged:
            log.warning("%s has %d damaged line(s), whose pictures are labelled again.", file, damaged)
