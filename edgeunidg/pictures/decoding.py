"""The one image decoder. Files, uploads and cameras' snapshots all come through here, in training as in streaming."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edgeunidg.errors import TooLarge, UnreadableImage, first_line
from edgeunidg.pictures.levels import Greys, Scale
from edgeunidg.pictures.resize import strips
from edgeunidg.types import Pixels

MAX_PIXELS = 100_000_000
MAX_RECEIVED_BYTES = 25_000_000
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
    | {".avif", ".heic", ".heif", ".hif"}
)
_ANIMATED = ("GIF", "PNG", "WEBP", "TIFF", "AVIF")  # a JPEG's or a HEIC's other pictures are previews and depth maps
_JPEG = ("JPEG", "MPO")
# What comes over the network may take about 300 MB to decode, and some decoders need far more a pixel than others.
_PLAIN_JPEG_PIXELS, _PHOTO_PIXELS, _OTHER_PIXELS = 36_000_000, 25_000_000, 13_000_000
_LONGEST_SIDE = 65_535
_TILE_SIDES = 322, 323  # TIFF's tags


def read_image(
    path: Path | str, content: bytes | None = None, scale: Scale | None = None, *, may_halve: bool = False
) -> Pixels:
    """Decode to upright 8-bit RGB, with any transparency laid over white.

    With `content`, `path` is only its name, and the limits for received pictures apply. If it `may_halve`, a JPEG that
    is over those is read at half its size.
    """
    with _reading(path, content) as image:
        if may_halve and _is_plain_jpeg(image) and image.width * image.height > _PLAIN_JPEG_PIXELS:
            image.draft(None, (image.width // 2, image.height // 2))
        if content is not None:
            _check_received(path, image)
        if _ends_in_grey(image):
            _decode_strictly(Path(path).read_bytes() if content is None else content)
        ImageOps.exif_transpose(image, in_place=True)
        return to_rgb(image, scale, str(path))


def read_greys(path: Path) -> Greys | None:
    """The values of a picture that has more than 8 bits. Any other is not decoded."""
    with _reading(path) as image:
        return np.asarray(image) if _is_deep(image) else None


def check_size(name: Path | str, image: Image.Image) -> None:
    if _pixels(image) > MAX_PIXELS:
        raise _over_the_most(name)


def check_received_file(path: Path) -> None:
    """Raises `TooLarge`. Any other fault is left for whoever decodes it."""
    try:
        with _reading(path) as image:
            _check_received(path, image)
    except UnreadableImage as error:
        if isinstance(error, TooLarge):
            raise


def _check_received(name: Path | str, image: Image.Image) -> None:
    """From its header. A file of a few kilobytes can ask for a gigabyte."""
    if _is_plain_jpeg(image):
        most = _PLAIN_JPEG_PIXELS
    else:
        most = _PHOTO_PIXELS if image.format in (*_JPEG, "PNG", "HEIF") and not _is_deep(image) else _OTHER_PIXELS
    if _pixels(image) > most or max(image.size) > _LONGEST_SIDE:
        raise TooLarge(
            f"Cannot read {name}: it is {image.width} x {image.height}, and such a {image.format} picture may have "
            f"{most // 10**6} megapixels, with no side over {_LONGEST_SIDE}. Scale it down."
        )


@contextmanager
def _reading(path: Path | str, content: bytes | None = None) -> Iterator[Image.Image]:
    pixels = MAX_PIXELS  # until its size is known: WebP's decoder takes its memory on opening
    try:
        with open_image(path if content is None else io.BytesIO(content)) as image:
            check_size(path, image)
            pixels = _pixels(image)
            yield image
    except UnreadableImage:
        raise
    except UnidentifiedImageError as error:
        raise UnreadableImage(f"Cannot read {path}: not an image in a known format.") from error
    except Image.DecompressionBombError as error:
        raise _over_the_most(path) from error
    except Exception as error:  # Pillow's plug-ins raise all sorts on damaged files
        if isinstance(error, MemoryError) or not (getattr(error, "errno", None) or has_room_for(pixels)):
            raise MemoryError(f"there is no room to decode {path}") from error
        raise UnreadableImage(f"Cannot read {path}: {first_line(error)}.") from error


def _over_the_most(name: Path | str) -> TooLarge:
    return TooLarge(f"Cannot read {name}: it is over {MAX_PIXELS // 10**6} megapixels.")


def _pixels(image: Image.Image) -> int:
    """That its decoder makes room for. A TIFF's tiles may be larger than the picture."""
    width, height = (int(getattr(image, "tag_v2", {}).get(tag, 0)) for tag in _TILE_SIDES)
    return max(image.width * image.height, width * height)


def _is_plain_jpeg(image: Image.Image) -> bool:
    """A progressive one is held whole while it is decoded, at any scale."""
    return image.format in _JPEG and not image.info.get("progressive")


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _ends_in_grey(image: Image.Image) -> bool:
    """A JPEG that is cut short but has its end marker gives no error in Pillow, which paints the rest mid-grey."""
    return image.format in _JPEG and image.getpixel((-1, -1)) in (128, (128, 128, 128))


def _decode_strictly(jpeg: bytes) -> None:
    import av  # not before it is needed, as it takes memory

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode", "lowres": "3"}  # an eighth of each side needs little memory
    try:
        decoder.decode(av.Packet(jpeg))
    except av.InvalidDataError as error:
        raise ValueError("it is damaged or cut short") from error
    except av.error.PatchWelcomeError:  # a rare kind of JPEG, which only Pillow reads
        pass


def open_image(file: Path | str | io.BytesIO) -> Image.Image:
    """Only its header is read yet."""
    return Image.open(file, formats=_formats())


def count_frames(path: Path) -> int:
    """More than 1 for an animation."""
    with suppress(Exception), open_image(path) as image:
        return getattr(image, "n_frames", 1) if image.format in _ANIMATED else 1
    return 1


@cache
def _formats() -> list[str]:
    """Not all of Pillow's: it would hand a PostScript program to Ghostscript, whatever the file is called."""
    from pillow_heif import register_heif_opener  # not before it is needed, as it takes memory

    register_heif_opener(thumbnails=False, depth_images=False)
    return sorted({name for suffix, name in Image.registered_extensions().items() if suffix in SUFFIXES})


def has_room_for(pixels: int) -> bool:
    """Decoders that run out of memory often blame the file. This asks for the room that one needs, and uses none."""
    try:
        np.empty((pixels, 12), np.uint8)
    except MemoryError:
        return False
    return True


def decoded_bytes(path: Path) -> int:
    """The size of what `read_image` would give, from the file's header. 0 if it would fail."""
    with suppress(Exception), open_image(path) as image:
        return 3 * image.width * image.height
    return 0


def to_rgb(image: Image.Image, scale: Scale | None = None, name: str = "A picture") -> Pixels:
    """A strip at a time: converting a large photo whole takes four more copies of it."""
    if _is_deep(image):
        grey = (scale or Scale())(values := np.asarray(image), name)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        del values
        return np.repeat(grey[..., None], 3, axis=2)
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for rows in strips(*pixels.shape[:2]):
        strip = image.crop((0, rows.start, image.width, rows.stop))
        if image.has_transparency_data:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
        pixels[rows] = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
    return pixels
