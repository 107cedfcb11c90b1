"""A picture that can be labelled, and its file: a PNG that says where it came from.

The id is a hash of the pixels, and the shorter side is at most 448. The text chunk `edgeunidg` holds JSON with
`format_version` and the fields of `Origin`, of which `frozen` and `model_label` may be missing.
"""

import hashlib
import io
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from pydantic import TypeAdapter

from edgeunidg.errors import check_format
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.levels import Scale
from edgeunidg.types import Origin, Pixels, Prediction

FORMAT_VERSION = 1
ID = re.compile(r"[0-9a-f]{16}")
_KEY = "edgeunidg"
_SIDE, _LONGER_SIDE = 448, 8192
_DECODING = threading.Lock()  # one upload at a time, so that their memory does not add up
_ORIGIN = TypeAdapter(Origin)


@dataclass(frozen=True, eq=False)
class Picture:
    image: Pixels = field(repr=False)
    origin: Origin

    @classmethod
    def of(cls, prediction: Prediction, now: float) -> "Picture":
        frame = prediction.frame
        origin = Origin(now, frame.source, frame.index, prediction.camera, prediction.region)
        return cls(
            kept(frame.image), replace(origin, predicted=prediction.label or None, frozen=prediction.frozen_label)
        )

    @classmethod
    def read(cls, path: Path, scale: Scale | None = None) -> "Picture":
        return cls(kept(read_image(path, scale=scale, may_halve=True)), read_origin(path))

    @classmethod
    def uploaded(cls, name: str, content: bytes, scale: Scale, now: float) -> "Picture":
        """It has the pixels that `read` gives for a file of these bytes."""
        with _DECODING:
            return cls(kept(read_image(name, content, scale, may_halve=True)), Origin(now, source=name))

    @classmethod
    def from_png(cls, content: bytes) -> "Picture":
        """What `png` gave."""
        return cls(read_image("a picture", content), _origin("a picture", io.BytesIO(content)))

    @cached_property
    def id(self) -> str:
        """The same pixels have the same one, so a picture can have only one label."""
        return make_id(repr(self.image.shape).encode() + self.image.tobytes())

    def png(self) -> bytes:
        text, file = PngInfo(), io.BytesIO()
        text.add_text(_KEY, json.dumps({"format_version": FORMAT_VERSION, **vars(self.origin)}))
        Image.fromarray(self.image).save(file, "PNG", pnginfo=text, compress_level=3)
        return file.getvalue()


def make_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def kept(image: Pixels) -> Pixels:
    """A copy that is large enough to train on. Its shorter side is at most 448 pixels, and its longer 8192."""
    height, width = image.shape[:2]
    if (scale := min(_SIDE / min(height, width), _LONGER_SIDE / max(height, width))) >= 1:
        return image.copy()
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR, reducing_gap=2))


def read_origin(path: Path) -> Origin:
    """Any other image has only its file's time."""
    with suppress(OSError, KeyError, TypeError, ValueError):
        return _origin(path, path)
    return Origin(path.stat().st_mtime)


def _origin(name: object, file: Path | io.BytesIO) -> Origin:
    with Image.open(file, formats=["PNG"]) as image:
        about = json.loads(image.info[_KEY])
    check_format(name, about["format_version"], FORMAT_VERSION)
    return _ORIGIN.validate_python(about)
