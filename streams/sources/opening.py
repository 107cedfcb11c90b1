"""From what the user typed to a source."""

import glob
import logging
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from edgeunidg.addresses import as_address
from edgeunidg.config import SourceConfig
from edgeunidg.data.folders import Listing, match, scan
from edgeunidg.errors import UserError
from edgeunidg.pictures.decoding import SUFFIXES, count_frames
from edgeunidg.secret import Secret, revealed
from edgeunidg.streams.sources.animation import Animation
from edgeunidg.streams.sources.arrays import Arrays
from edgeunidg.streams.sources.camera import Camera
from edgeunidg.streams.sources.camera_plan import plan_camera
from edgeunidg.streams.sources.following import Following
from edgeunidg.streams.sources.source import Source
from edgeunidg.streams.sources.stills import Stills
from edgeunidg.streams.sources.video import Video
from edgeunidg.streams.text import listed_path, read_lines

log = logging.getLogger(__name__)

_KINDS = "Give `camera`, a camera's index, device or URL, a video, an image, a folder, a glob, or a .txt of paths."


def open_source(
    source: Any, config: SourceConfig | None = None, *, patient: bool = False, state: Path | None = None
) -> Source:
    """Open a name, a path or an iterable of images, or say why it has no frames.

    See `Camera` for `patient`, and `Following` for `state`.
    """
    if isinstance(source, Source):
        return source
    if isinstance(source, Iterable | Image.Image) and not isinstance(source, str | bytes | os.PathLike):
        return Arrays(source)  # type: ignore[arg-type]
    address = as_address(source if isinstance(source, Secret) else str(source))
    name, config = revealed(address), config or SourceConfig()
    if not name.strip():
        raise UserError(f"The source is empty. {_KINDS}")
    may_be_camera = not isinstance(source, os.PathLike) or name.startswith("/dev/")
    if may_be_camera and (
        plan := plan_camera(address, config.camera_password, config.decoder, config.camera_fingerprint)
    ):
        return Camera(plan, config.camera_timeout, patient=patient or config.wait_for_camera)
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        return _listed(name, path, partial(scan, path), config, state)
    if os.path.exists(path):  # noqa: PTH110
        return _file(name, path, config, state)
    if glob.escape(name) != name:
        return _listed(str(address), path, partial(match, path), config, state)
    raise UserError(f"The source {address} does not exist. {_KINDS}")


def _listed(name: str, path: Path, look: Callable[[], Listing], config: SourceConfig, state: Path | None) -> Source:
    found = look()
    if not (found.images or config.follow):
        videos = " Give one video at a time." * ("video(s)" in found.passed_over)
        raise UserError(f"There are no images in {name}.{found.remarks()}{videos or ' ' + _KINDS}")
    source = Following(name, path, look, config.camera_timeout, state) if config.follow else Stills(name, found.images)
    log.info("Found %d image(s) in %s.%s", len(found.images), name, found.remarks())
    return source


def _file(name: str, path: Path, config: SourceConfig, state: Path | None) -> Source:
    suffix = path.suffix.lower()
    if config.follow:
        if suffix not in SUFFIXES:
            raise UserError(f"--follow is for a folder, a glob or an image, and {name} is none of those.")
        return Following(name, path, partial(Listing, [path]), config.camera_timeout, state)
    if suffix == ".txt":
        return Stills(name, _read_list(path))
    if suffix not in SUFFIXES:
        return Video(path)
    return Animation(path, length) if (length := count_frames(path)) > 1 else Stills(name, [path])


def _read_list(listing: Path) -> list[Path]:
    lines = read_lines(listing)
    if any("://" in line and not line.startswith("#") for line in lines):
        raise UserError(f"{listing} lists an address, and can list only images. Put several cameras in a site file.")
    paths = [(line, listed_path(line, listing)) for line in lines]
    return [path for line, path in paths if not line.startswith("#") or path.is_file()]
