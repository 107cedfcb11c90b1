"""From what the user typed to a source."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PIL import Image

from edgeunidg.config import SourceConfig
from edgeunidg.errors import UserError
from edgeunidg.images import SUFFIXES, find_images, in_natural_order, is_image
from edgeunidg.streams.passwords import hide
from edgeunidg.streams.sources.arrays import Arrays
from edgeunidg.streams.sources.camera import Camera
from edgeunidg.streams.sources.camera_plan import plan_camera
from edgeunidg.streams.sources.source import Source
from edgeunidg.streams.sources.stills import Stills
from edgeunidg.streams.sources.video import Video
from edgeunidg.streams.text import listed_path, read_lines

_KINDS = "Give `camera`, a camera's index, device or URL, a video, an image, a folder, a glob, or a .txt of paths."


def open_source(source: Any, config: SourceConfig | None = None, *, patient: bool = False) -> Source:
    """Open a name, a path or an iterable of images, or say why it has no frames. See `Camera` for `patient`."""
    if isinstance(source, Source):
        return source
    if isinstance(source, Iterable | Image.Image) and not isinstance(source, str | bytes | os.PathLike):
        return Arrays(source)  # type: ignore[arg-type]
    name, config = str(source), config or SourceConfig()
    if not name.strip():
        raise UserError(f"The source is empty. {_KINDS}")
    may_be_camera = not isinstance(source, os.PathLike) or name.startswith("/dev/")
    if may_be_camera and (plan := plan_camera(name, config.camera_password, config.decoder)):
        return Camera(plan, config.camera_timeout, patient=patient)
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        return Stills(name, find_images(path))
    if os.path.exists(path):  # noqa: PTH110
        if path.suffix.lower() == ".txt":
            return Stills(name, _read_list(path))
        return Stills(name, [path]) if path.suffix.lower() in SUFFIXES else Video(path)
    if glob.escape(name) != name:
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207 (the pattern may be absolute)
        return Stills(hide(name), in_natural_order(filter(is_image, matches)))
    raise UserError(f"The source {hide(name)} does not exist. {_KINDS}")


def _read_list(listing: Path) -> list[Path]:
    paths = [(line, listed_path(line, listing)) for line in read_lines(listing)]
    return [path for line, path in paths if not line.startswith("#") or path.is_file()]
