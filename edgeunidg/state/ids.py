"""Every id that a site has had, so that nothing new takes over the past of something deleted.

The file has `format_version` and the `ids`, each as a camera's id with a region's, a value's or an empty one.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError, check_format
from edgeunidg.files import write_whole

FORMAT_VERSION = 1
_FILE = "ids.json"
Id = tuple[str, str]
"""A camera's, and that of a region or a value. The second is empty for the camera itself."""


def ids_in(site: SiteConfig) -> set[Id]:
    cameras = site.all_cameras().items()
    return {(id or "", own) for id, camera in cameras for own in ("", *camera.regions, *camera.values)}


def read_ids(root: Path) -> set[Id]:
    """The history and the cameras' folders stand in for a file that is missing or damaged."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        about = json.loads((root / _FILE).read_bytes())
        check_format(root / _FILE, about["format_version"], FORMAT_VERSION)
        return {(str(camera), str(id)) for camera, id in about["ids"]}
    return set()


def note_ids(root: Path, ids: Iterable[Id]) -> None:
    with suppress(UserError):  # whoever else writes here says that the disk is full
        known = read_ids(root)
        if fresh := set(ids) - known:
            write_whole(root / _FILE, json.dumps({"format_version": FORMAT_VERSION, "ids": sorted(known | fresh)}))
