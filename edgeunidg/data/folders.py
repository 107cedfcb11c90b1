"""Finding the images in a folder, and saying what else is there."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from natsort import natsorted, ns

from edgeunidg.errors import UserError, first_line
from edgeunidg.pictures.decoding import SUFFIXES

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".ts", ".mts", ".mpg", ".mpeg", ".h264", ".h265", ".mjpeg"}
)
_SYSTEM = {
    *("__macosx", "$recycle.bin", "system volume information", "lost+found", "thumbs.db", "desktop.ini"),
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "@__thumb"),  # Synology and QNAP
}
_HIDDEN = "hidden or system file(s) or folder(s)"


@dataclass
class Listing:
    images: list[Path] = field(default_factory=list)
    """In natural order."""
    passed_over: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    """By reason."""
    empty: list[Path] = field(default_factory=list)
    """The folders that hold no image and no folder."""

    def add(self, path: Path) -> None:
        if is_image(path):
            self.images.append(path)
        elif is_hidden(path.name):
            self.passed_over[_HIDDEN].append(path)
        else:
            self.passed_over["video(s)" if path.suffix.lower() in VIDEO_SUFFIXES else "other file(s)"].append(path)

    def others(self) -> list[Path]:
        """The files that are neither images nor hidden."""
        return [path for reason, paths in self.passed_over.items() if reason != _HIDDEN for path in paths]

    def remarks(self) -> str:
        """A sentence on what was passed over, after a space, or nothing."""
        parts = [f"{len(paths)} {reason}, such as {min(paths)}" for reason, paths in self.passed_over.items() if paths]
        return f" Passed over {'; '.join(parts)}." if parts else ""


def is_hidden(name: str) -> bool:
    """As macOS's `._x.jpg` is, and the thumbnails and bins of a NAS."""
    return name.startswith(".") or name.casefold() in _SYSTEM


def is_image(path: Path) -> bool:
    """By its name alone."""
    return path.suffix.lower() in SUFFIXES and not is_hidden(path.name)


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """`frame2` before `frame10`, and the same on every machine."""
    return natsorted(sorted(paths), alg=ns.PATH)


def scan(folder: Path) -> Listing:
    """Everything below a folder. Links are followed, but not in circles."""

    def refuse(error: OSError) -> None:
        raise UserError(f"Cannot list {error.filename}: {first_line(error)}. Check its permissions.")

    found = Listing()
    for root, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here, before = Path(root), len(found.images)
        above = {path.resolve() for path in (here, *here.parents)}
        for name in [*names, *filter(is_hidden, folders)]:
            found.add(here / name)
        folders[:] = [name for name in folders if not is_hidden(name) and (here / name).resolve() not in above]
        if not folders and len(found.images) == before:
            found.empty.append(here)
    found.images = in_natural_order(found.images)
    return found


def match(pattern: Path) -> Listing:
    """What a glob finds. Brackets are a set of characters only where they are not part of a real folder's name."""
    root = next((folder for folder in pattern.parents if os.path.isdir(folder)), Path())  # noqa: PTH112 (long names)
    rest, found = str(pattern.relative_to(root)), Listing()
    spellings = (glob.glob(x, root_dir=root, recursive=True) for x in (rest.replace("[", "[[]"), rest))  # noqa: PTH207
    for name in map(Path, next(filter(None, spellings), ())):
        if any(map(is_hidden, name.parts[:-1])):
            found.passed_over[_HIDDEN].append(root / name)
        elif not (root / name).is_dir():
            found.add(root / name)
    found.images = in_natural_order(found.images)
    return found


def find_images(folder: Path) -> list[Path]:
    return scan(folder).images
