"""The one resize, shared by training and streaming."""

import io
import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from edgeunidg.pictures.levels import Levels, Scale
from edgeunidg.types import Pixels

_STRIP_PIXELS = 2_100_000
_LARGE_PIXELS = 150_000  # from here on FFmpeg is the faster
_MOST_FACTOR = 64  # far beyond it, FFmpeg scales in two steps, which is another filter
_FILTERS = {name.lower(): member for name, member in Image.Resampling.__members__.items()}


@dataclass(frozen=True)
class Resize:
    """How a picture of any size becomes a model's input."""

    height: int
    width: int
    mode: str = "squash"
    """`squash` ignores the aspect ratio; `center` keeps it and cuts off the rest."""
    crop: float = 1.0
    """The central share of each side that is kept."""
    interpolation: str = "bilinear"
    levels: Levels | None = field(default=None, repr=False)
    """For pictures of more than 8 bits, which are brought to 8 as they are decoded."""

    def __post_init__(self) -> None:
        if self.levels is not None:
            black, white = map(float, self.levels)
            if not -math.inf < black < white < math.inf:
                raise ValueError(f"invalid levels {self.levels}")
            object.__setattr__(self, "levels", (black, white))  # a file gives a list
        sides = all(isinstance(side, int) and 0 < side <= 4096 for side in (self.height, self.width))
        known = self.mode in ("squash", "center") and self.interpolation in _FILTERS
        if not (sides and known and 0 < self.crop <= 1):
            raise ValueError(f"invalid resize rule {self}")

    @property
    def scale(self) -> Scale:
        return Scale(self.levels)

    def stored(self) -> dict[str, Any]:
        """As files hold it. Without levels it is as it always was, and so are the models' fingerprints."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def __call__(self, image: Pixels) -> Pixels:
        height, width = image.shape[:2]
        if (height, width) == (self.height, self.width) and self.crop == 1:
            return image
        if self._shrinks_plainly(height, width):
            from edgeunidg.pictures.shrinking import shrunk  # small pictures need no FFmpeg

            return shrunk(image, self.height, self.width)
        kept_height, kept_width = height * self.crop, width * self.crop
        if self.mode == "center":
            scale = min(kept_height / self.height, kept_width / self.width)
            kept_height, kept_width = self.height * scale, self.width * scale
        left, top = max(0.0, (width - kept_width) / 2), max(0.0, (height - kept_height) / 2)
        right, method = width - left, _FILTERS[self.interpolation]
        if len(bands := strips(height, width)) > 1:
            # The rows first, which spares Pillow's copy of the whole picture. Only the rounding can differ.
            parts = (Image.fromarray(image[rows]) for rows in bands)
            image = np.concatenate(
                [x.resize((self.width, x.height), method, (left, 0, right, x.height)) for x in parts]
            )
            left, right = 0, self.width
        box = (left, top, right, height - top)
        return np.asarray(Image.fromarray(image).resize((self.width, self.height), method, box))

    def _shrinks_plainly(self, height: int, width: int) -> bool:
        plain = (self.mode, self.crop, self.interpolation) == ("squash", 1, "bilinear")
        factors = height / self.height, width / self.width
        return plain and height * width >= _LARGE_PIXELS and all(1 <= factor <= _MOST_FACTOR for factor in factors)


def strips(height: int, width: int) -> list[slice]:
    step = max(1, _STRIP_PIXELS // max(1, width))
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def jpeg(image: Pixels, side: int, quality: int = 80, comment: bytes = b"") -> bytes:
    """Shrunk to fit that side."""
    picture, file = Image.fromarray(image), io.BytesIO()
    picture.thumbnail((side, side), Image.Resampling.BILINEAR)
    picture.save(file, "JPEG", quality=quality, comment=comment)
    return file.getvalue()
