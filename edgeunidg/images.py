"""The one image decoder and the one resize, shared by training and streaming."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from natsort import natsorted, ns
from PIL import Image, ImageOps, UnidentifiedImageError

from edgeunidg.errors import UnreadableImage, UserError, first_line
from edgeunidg.types import Pixels

MAX_PIXELS = 100_000_000
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".avif"}
)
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

    def __post_init__(self) -> None:
        sides = all(isinstance(side, int) and 0 < side <= 4096 for side in (self.height, self.width))
        known = self.mode in ("squash", "center") and self.interpolation in _FILTERS
        if not (sides and known and 0 < self.crop <= 1):
            raise ValueError(f"invalid resize rule {self}")

    def __call__(self, image: Pixels) -> Pixels:
        height, width = image.shape[:2]
        if (height, width) == (self.height, self.width) and self.crop == 1:
            return image
        kept_height, kept_width = height * self.crop, width * self.crop
        if self.mode == "center":
            scale = min(kept_height / self.height, kept_width / self.width)
            kept_height, kept_width = self.height * scale, self.width * scale
        left, top = max(0.0, (width - kept_width) / 2), max(0.0, (height - kept_height) / 2)
        box = (left, top, width - left, height - top)
        size = (self.width, self.height)
        return np.asarray(Image.fromarray(image).resize(size, _FILTERS[self.interpolation], box))


def read_image(path: Path) -> Pixels:
    """Decode to upright 8-bit RGB, with any transparency laid over white."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width} x {image.height} is over {MAX_PIXELS // 10**6} megapixels")
            return _to_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError as error:
        raise UnreadableImage(f"Cannot read {path}: not an image in a known format.") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"Cannot read {path}: it is over {MAX_PIXELS // 10**6} megapixels.") from error
    except Exception as error:  # Pillow's plug-ins raise all sorts on damaged files
        raise UnreadableImage(f"Cannot read {path}: {first_line(error)}.") from error


def _to_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255
        deep = np.asarray(image)
        grey = np.rint(deep.clip(0, 65535) / 257).astype(np.uint8)
        if "transparency" in image.info:
            grey[deep == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    elif image.mode == "F" and np.nanmax(deep := np.asarray(image)) <= 1:  # else it is taken to run to 255
        image = Image.fromarray(np.rint(255 * np.nan_to_num(deep).clip(0, 1)).astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image.convert("RGB"))


def is_image(path: Path) -> bool:
    """By its name alone. Hidden files, such as macOS's `._x.jpg`, are not images."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """`frame2` before `frame10`, and the same on every machine."""
    return natsorted(sorted(paths), alg=ns.PATH)


def find_images(folder: Path) -> list[Path]:
    """Every image below a folder, in natural order. Links are followed, but not in circles."""

    def refuse(error: OSError) -> None:
        raise UserError(f"Cannot list {error.filename}: {first_line(error)}. Check its permissions.")

    found: list[Path] = []
    for root, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(root)
        above = {path.resolve() for path in (here, *here.parents)}
        folders[:] = [
            name for name in folders if not name.startswith((".", "__MACOSX")) and (here / name).resolve() not in above
        ]
        found += filter(is_image, (here / name for name in names))
    return in_natural_order(found)
