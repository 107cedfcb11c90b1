"""The one image decoder, shared by training and streaming."""

import io
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edgeunidg.errors import UnreadableImage, first_line
from edgeunidg.pictures.resize import strips
from edgeunidg.types import Pixels

MAX_PIXELS = 100_000_000
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
    | {".avif", ".heic", ".heif", ".hif"}
)
_ANIMATED = ("GIF", "PNG", "WEBP", "TIFF", "AVIF")  # a JPEG's or a HEIC's other pictures are previews and depth maps


def read_image(path: Path | str, content: bytes | None = None) -> Pixels:
    """Decode to upright 8-bit RGB, with any transparency laid over white. With `content`, `path` is only its name."""
    pixels = MAX_PIXELS  # until its size is known: WebP's decoder takes its memory on opening
    try:
        with open_image(path if content is None else io.BytesIO(content)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            pixels = image.width * image.height
            if _ends_in_grey(image):
                _decode_strictly(Path(path).read_bytes() if content is None else content)
            ImageOps.exif_transpose(image, in_place=True)
            return to_rgb(image)
    except UnidentifiedImageError as error:
        raise UnreadableImage(f"Cannot read {path}: not an image in a known format.") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"Cannot read {path}: it is over {MAX_PIXELS // 10**6} megapixels.") from error
    except Exception as error:  # Pillow's plug-ins raise all sorts on damaged files
        if isinstance(error, MemoryError) or not (getattr(error, "errno", None) or has_room_for(pixels)):
            raise MemoryError(f"there is no room to decode {path}") from error
        raise UnreadableImage(f"Cannot read {path}: {first_line(error)}.") from error


def _ends_in_grey(image: Image.Image) -> bool:
    """A JPEG that is cut short but has its end marker gives no error in Pillow, which paints the rest mid-grey."""
    return image.format in ("JPEG", "MPO") and image.getpixel((-1, -1)) in (128, (128, 128, 128))


def _decode_strictly(jpeg: bytes) -> None:
    import av  # not before it is needed, as it takes memory

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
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


def to_rgb(image: Image.Image) -> Pixels:
    """A strip at a time: converting a large photo whole takes four more copies of it."""
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    in_unit_range = image.mode == "F" and np.nanmax(np.asarray(image)) <= 1  # else it is taken to run to 255
    for rows in strips(*pixels.shape[:2]):
        strip = image.crop((0, rows.start, image.width, rows.stop))
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255
            deep = np.asarray(strip)
            grey = np.rint(deep.clip(0, 65535) / 257).astype(np.uint8)
            if "transparency" in image.info:
                grey[deep == image.info["transparency"]] = 255
            strip = Image.fromarray(grey)
        elif in_unit_range:
            strip = Image.fromarray(np.rint(255 * np.nan_to_num(np.asarray(strip)).clip(0, 1)).astype(np.uint8))
        elif image.has_transparency_data:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
        pixels[rows] = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
    return pixels
