"""The file of one camera's view.

Its tensor `keyframes` holds small grey pictures. Its metadata has a `checksum`, and JSON in `edgeunidg-view`. That has
`format_version`, the frames' `size`, and in `outlines` each crop's `box` in shares and `turn` in degrees clockwise.
`pose` says how far the scene has since moved: right and down in shares, after a turn about the centre. For each
keyframe, `uses` counts the frames that it has served, and `landmarks` marks the 16-pixel tiles that go back to a view
that was set up or accepted. An empty `view.accepted` beside it tells the stream to accept its next frame.
"""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from edgeunidg.errors import UserError, check_format, first_line
from edgeunidg.files import checksum, write_whole
from edgeunidg.streams.sources.crop import Outline

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_KEY, _NAME, _ACCEPTED = "edgeunidg-view", "view.safetensors", "view.accepted"


@dataclass(frozen=True)
class SavedView:
    size: tuple[int, int]
    """The frame's width and height."""
    outlines: dict[str, Outline]
    """Where each crop lies in the keyframes, by its text."""
    pose: tuple[float, float, float]
    keyframes: NDArray[np.uint8]
    landmarks: NDArray[np.bool_]
    """Of each keyframe, the tiles that may say that the camera has moved."""
    uses: list[int]


class ViewFile:
    def __init__(self, folder: Path) -> None:
        self.path, self._accepted = folder / _NAME, folder / _ACCEPTED

    def read(self) -> SavedView | None:
        """None if there is none, or if it is damaged."""
        try:
            with safe_open(self.path, "np") as file:
                metadata, keyframes = file.metadata() or {}, file.get_tensor("keyframes").copy()
            about = json.loads(metadata[_KEY])
            check_format(self.path, about["format_version"], FORMAT_VERSION)
            if checksum({metadata[_KEY]: keyframes}) != metadata["checksum"]:
                raise ValueError("its checksum does not match")
            outlines = {crop: Outline(tuple(x["box"]), x["turn"]) for crop, x in about["outlines"].items()}
            size, pose = tuple(about["size"]), tuple(about["pose"])
            return SavedView(size, outlines, pose, keyframes, np.array(about["landmarks"], bool), about["uses"])
        except FileNotFoundError:
            return None
        except (OSError, SafetensorError, ValueError, LookupError, TypeError) as error:
            log.warning("%s is damaged (%s), so the view is set up anew.", self.path, first_line(error))
            return None

    def write(self, view: SavedView) -> None:
        outlines = {crop: outline._asdict() for crop, outline in view.outlines.items()}
        fields = {"size": view.size, "outlines": outlines, "pose": view.pose, "uses": view.uses}
        landmarks = view.landmarks.astype(int).tolist()
        about = json.dumps({"format_version": FORMAT_VERSION, **fields, "landmarks": landmarks})
        metadata = {_KEY: about, "checksum": checksum({about: view.keyframes})}
        write_whole(self.path, safetensors.numpy.save({"keyframes": view.keyframes}, metadata))

    def accept(self) -> None:
        """Leave word for the camera's stream, which may be in another process, or start later."""
        if not self.path.exists():
            raise UserError(f"There is no {self.path}, so no view has been set up, and there is none to accept.")
        write_whole(self._accepted, b"")

    def take_acceptance(self) -> bool:
        with suppress(OSError):
            self._accepted.unlink()
            return True
        return False


def views_in(root: Path) -> dict[str | None, ViewFile]:
    """Those that a state holds, by camera."""
    folders = (path.parent for pattern in (_NAME, f"cameras/*/{_NAME}") for path in sorted(root.glob(pattern)))
    return {None if folder == root else folder.name: ViewFile(folder) for folder in folders}
