from unittest import mock

import numpy as np
import pytest
from helpers import write_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgeunidg.data.folders import find_images
from edgeunidg.errors import UnreadableImage
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.resize import Resize

FILTERS = ["nearest", "bilinear", "bicubic", "lanczos"]


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("red.JPG", Image.new("RGB", (8, 8), (255, 0, 0)), (255, 0, 0)),
        ("cmyk.jpg", Image.new("CMYK", (8, 8), (0, 255, 255, 0)), (255, 0, 0)),
        ("grey.tif", Image.new("L", (8, 8), 70), (70, 70, 70)),
        ("deep.png", Image.fromarray(np.full((8, 8), 257 * 100, np.uint16)), (100, 100, 100)),
        ("alpha.png", Image.new("RGBA", (8, 8), (0, 0, 255, 102)), (153, 153, 255)),
        ("palette.gif", Image.new("RGB", (8, 8), (0, 255, 0)).quantize(), (0, 255, 0)),
    ],
)
def test_decodes_to_rgb(tmp_path, name, image, expected):
    image.save(tmp_path / name)
    pixels = read_image(tmp_path / name)
    assert pixels.shape == (8, 8, 3) and pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels[4, 4], expected, atol=2)


def test_exif_rotation(tmp_path):
    image, exif = Image.new("RGB", (32, 16)), Image.Exif()
    image.paste("white", (0, 0, 16, 16))
    exif[0x0112] = 6  # the stored left edge is the top
    image.save(tmp_path / "a.jpg", exif=exif)
    pixels = read_image(tmp_path / "a.jpg")
    assert pixels.shape == (32, 16, 3) and pixels[2, 8, 0] > 240 > 15 > pixels[30, 8, 0]


def test_half_a_jpeg_is_refused(tmp_path):
    path = tmp_path / "half.jpg"
    Image.fromarray(np.random.default_rng(0).integers(255, size=(64, 64, 3), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnreadableImage, match=r"half\.jpg.*truncated"):
        read_image(path)


def test_listing_is_in_natural_order_without_strays_or_circles(tmp_path):
    for name in ("frame10.png", "frame2.png", "._frame3.png", ".hidden/a.png", "sub/é [1].png"):
        write_image(tmp_path / name)
    (tmp_path / "Thumbs.db").touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert [path.name for path in find_images(tmp_path)] == ["frame2.png", "frame10.png", "é [1].png"]


@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from(["squash", "center"]), st.floats(0.5, 1))
def test_resize_gives_the_size_and_keeps_the_colour(height, width, mode, crop):
    resized = Resize(16, 24, mode, crop)(np.full((height, width, 3), (200, 10, 50), np.uint8))
    assert resized.shape == (16, 24, 3) and (resized == (200, 10, 50)).all()


def test_center_cuts_the_sides_and_squash_keeps_them():
    image = np.zeros((40, 120, 3), np.uint8)
    image[:, :30] = 255
    assert Resize(10, 10, "center")(image).max() == 0
    assert Resize(10, 10)(image)[:, 0].min() == 255


@given(
    st.integers(0, 999), st.sampled_from(["squash", "center"]), st.sampled_from([1, 0.875]), st.sampled_from(FILTERS)
)
def test_resizing_in_strips_gives_pillow_s_pixels(seed, mode, crop, interpolation):
    rng = np.random.default_rng(seed)
    image, resize = (
        rng.integers(256, size=(*rng.integers(40, 200, 2), 3), dtype=np.uint8),
        Resize(16, 24, mode, crop, interpolation),
    )
    whole = resize(image)
    with mock.patch("edgeunidg.pictures.resize._STRIP_PIXELS", 1000):
        differences = abs(resize(image).astype(int) - whole)
    assert differences.mean() < 0.5 and differences.max() <= 8  # on pure noise, the order of clipping shows


@pytest.mark.parametrize(("shape", "side"), [((432, 768), 224), ((1081, 1919), 64), ((224, 901), 224)])
def test_a_large_picture_is_shrunk_to_pillow_s_pixels(shape, side):
    image = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    image[[0, -1]], image[:, [0, -1]] = 255, 0  # the edges are where filters differ
    for view in (image, image[::-1, 3:, ::-1]):
        expected = Image.fromarray(view).resize((side, side), Image.Resampling.BILINEAR)
        assert abs(Resize(side, side)(view).astype(int) - expected).max() <= 1
