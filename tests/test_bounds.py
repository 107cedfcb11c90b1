"""A small file can ask for a great deal of memory. What comes over the network is judged by its header."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile

from edgeunidg.errors import TooLarge
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.levels import Scale
from edgeunidg.teaching.pictures import Picture, kept

pytestmark = pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")


def encoded(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def png(width, height, mode="1"):
    """Only its header has that size."""
    small = encoded(Image.new(mode, (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + small[24:29]
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


def jpeg(width, height, **options):
    small = encoded(Image.new("RGB", (17, 19)), "JPEG", **options)
    return small.replace(struct.pack(">HH", 19, 17), struct.pack(">HH", height, width))


def webp(width, height):
    small = encoded(Image.new("RGB", (17, 19)), "WEBP")
    return small.replace(struct.pack("<HH", 17, 19), struct.pack("<HH", width, height))


def tiled(side):
    """Pillow writes no tiles, so two private tags are renamed."""
    small = encoded(Image.new("L", (8, 8)), "TIFF", tiffinfo={65000: side, 65001: side})
    for private, tag in ((65000, 322), (65001, 323)):
        small = small.replace(struct.pack("<H", private), struct.pack("<H", tag))
    return small


CLAIMS = {
    "PNG": (png(10_000, 10_000), "10000 x 10000.* 25 megapixels"),
    "PNG just over": (png(5001, 5000), "25 megapixels"),
    "PNG far over": (png(60_000, 60_000), "over 100 megapixels"),
    "one long row": (png(20_000_000, 1), "no side over 65535"),
    "16 bits": (png(4000, 4000, "I;16"), "13 megapixels"),
    "JPEG": (jpeg(10_000, 10_001), "over 100 megapixels"),
    "progressive JPEG": (jpeg(8000, 6000, progressive=True), "25 megapixels"),
    "WebP": (webp(4000, 4000), "13 megapixels"),
    "TIFF's tiles": (tiled(8192), "13 megapixels"),
}


@pytest.mark.parametrize("name", CLAIMS)
def test_an_upload_over_its_limit_is_refused_before_it_is_decoded(name, monkeypatch):
    monkeypatch.delattr(ImageFile.ImageFile, "load")
    monkeypatch.delattr(Image.Image, "load")
    with pytest.raises(TooLarge, match=CLAIMS[name][1]):
        Picture.uploaded("a", CLAIMS[name][0], Scale(), 0)


def test_a_snapshot_is_never_halved():
    with pytest.raises(TooLarge, match="36 megapixels"):
        read_image("a", jpeg(8000, 6000))


def test_a_large_photo_is_taught_alike_from_a_file_and_from_an_upload(tmp_path):
    Image.linear_gradient("L").resize((7000, 5600), Image.Resampling.NEAREST).save(file := tmp_path / "a.jpg")
    assert read_image("a", file.read_bytes(), may_halve=True).shape == (2800, 3500, 3)
    assert Picture.uploaded("a", file.read_bytes(), Scale(), 0).id == Picture.read(file).id


def test_a_long_strip_is_kept_small():
    assert kept(np.zeros((2, 60_000, 3), np.uint8)).shape == (1, 8192, 3)
