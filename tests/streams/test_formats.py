"""Files as people have them."""

import struct
import zlib
from contextlib import closing
from copy import deepcopy

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import tiny_model, write_image, write_video
from PIL import Image
from rig import ffmpeg

import edgeunidg
from edgeunidg.data.layout import read_folder
from edgeunidg.errors import UnreadableImage
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.resize import Resize
from edgeunidg.streams.sources import video as video_module
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.training.loader import batches

RED = (200, 30, 30)


def frames_of(path):
    with closing(open_source(path)) as source:
        return [sample.frame for sample in source.read(Resize(8, 8))]


@pytest.fixture
def clean(tmp_path):
    """30 frames, red on the left and black on the right."""
    frame = np.zeros((64, 96, 3), np.uint8)
    frame[:, :48] = RED
    return write_video(tmp_path / "clean.avi", [frame] * 30)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("h265.mp4", "-c:v libx265 -x265-params log-level=none -pix_fmt yuv420p"),
        ("ten-bit.MKV", "-c:v libx265 -x265-params log-level=none -pix_fmt yuv420p10le"),
        ("ten-bit.mov", "-c:v libx264 -pix_fmt yuv422p10le"),
        ("bt709.mp4", "-c:v libx264 -vf scale=out_color_matrix=bt709:out_range=tv -colorspace bt709 -pix_fmt yuv420p"),
        ("reserved.mkv", "-c:v libx264 -pix_fmt yuv420p -bsf:v h264_metadata=transfer_characteristics=3"),
        ("latin-1.mkv", "-c:v libx264 -pix_fmt yuv420p -metadata title=caf\udce9"),
        ("no-count.h264", "-c:v libx264 -pix_fmt yuv420p"),
        ("no-count.webm", "-c:v libvpx -live 1"),
        ("offset.ts", "-c:v libx264 -pix_fmt yuv420p -output_ts_offset 500"),
    ],
)
def test_video_codecs_and_containers(clean, tmp_path, caplog, name, options):
    ffmpeg("-i", clean, *options.split(), tmp_path / name)
    frames = frames_of(tmp_path / name)
    assert len(frames) == 30 and not caplog.text and 0 == frames[0].time < frames[1].time < frames[-1].time < 3
    np.testing.assert_allclose(frames[-1].image[32, [10, 80]], [RED, (0, 0, 0)], atol=8)


def test_rotation_metadata(clean, tmp_path):
    ffmpeg("-i", clean, "-c:v", "libx264", "-pix_fmt", "yuv420p", tmp_path / "a.mp4")
    content = bytearray((tmp_path / "a.mp4").read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = struct.pack(">5i", 0, 65536, 0, -65536, 0)  # a quarter turn clockwise
    (tmp_path / "a.mp4").write_bytes(content)
    np.testing.assert_allclose(frames_of(tmp_path / "a.mp4")[0].image[[10, 80], 32], [RED, (0, 0, 0)], atol=8)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_variable_frame_rate_gives_real_times(clean, tmp_path, caplog, suffix):
    ffmpeg("-i", clean, "-vf", r"select=lt(n\,5)+not(mod(n\,7))", "-vsync", "vfr", "-bf", 0, tmp_path / f"a.{suffix}")
    times = [frame.time for frame in frames_of(tmp_path / f"a.{suffix}")]
    assert times == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.7, 1.4, 2.1, 2.8], abs=2e-3) and not caplog.text


@pytest.mark.parametrize("claimed", [0, 5, 2**31 - 1])
def test_a_wrong_frame_count_loses_no_frame(clean, claimed):
    content = bytearray(clean.read_bytes())
    for place in (content.index(b"avih") + 24, content.index(b"strh") + 40):
        content[place : place + 4] = struct.pack("<I", claimed)
    clean.write_bytes(content)
    assert len(frames_of(clean)) == 30


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_truncated_video(tmp_path, caplog, name):
    ffmpeg("-f", "lavfi", "-i", "testsrc=d=6:r=10", "-g", 1, "-movflags", "faststart", path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 20 < len(frames_of(path)) < 40 and "cut short" in caplog.text


def test_what_cannot_be_decoded_is_named(clean, tmp_path, monkeypatch):
    (tmp_path / "odd.avi").write_bytes(clean.read_bytes().replace(b"MJPG", b"IV50"))
    (tmp_path / "unknown.avi").write_bytes(clean.read_bytes().replace(b"MJPG", b"ZZZZ"))
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / "sound.mp4")
    for name, message in {"odd.avi": "indeo5", "unknown.avi": "ZZZZ", "sound.mp4": "no video track"}.items():
        with pytest.raises(edgeunidg.UserError, match=message):
            open_source(tmp_path / name)
    monkeypatch.setattr(video_module, "MAX_PIXELS", 1000)
    with pytest.raises(edgeunidg.UserError, match="96 x 64, over"):
        open_source(clean)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_001, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    content = bytearray(write_image(tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(UnreadableImage, match="over 100 megapixels"):
        read_image(tmp_path / "a.png")


def test_training_streaming_and_onnx_see_the_same_red(tmp_path):
    names = ["a.webp", "b.TIFF", "é (1) [2].JPG", "frame2.png", "frame10.bmp"]
    for name in names:
        write_image(tmp_path / "data/red" / name, RED)
    for name in (".DS_Store", "._x.jpg", "Thumbs.db"):
        (tmp_path / "data/red" / name).write_text("stray")
    model = deepcopy(tiny_model())
    ((images, _),) = batches(read_folder(tmp_path / "data"), ["red"], model.resize)
    np.testing.assert_allclose(images[:, 9, 9], [RED] * 5, atol=3)
    predictions = list(edgeunidg.stream(tmp_path / "data", model, method="none", smooth=False))
    assert np.array_equal(images, [model.resize(p.frame.image) for p in predictions])
    edgeunidg.export(model, tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / "reference.onnx", providers=["CPUExecutionProvider"])
    mean, std = (torch.tensor(x)[:, None, None] for x in (model.blueprint.mean, model.blueprint.std))
    expected = model.encoder((images.permute(0, 3, 1, 2) / 255 - mean) / std).detach()
    np.testing.assert_allclose(session.run(None, {"images": images.numpy()})[0], expected, atol=1e-3)


@pytest.mark.parametrize("mode", ["I;16", "I;16B", "F"])
def test_deep_tiffs_are_scaled(tmp_path, mode):
    values = (
        np.full((4, 4), 100 / 255, np.float32)
        if mode == "F"
        else np.full((4, 4), 25_700, ">u2" if "B" in mode else "<u2")
    )
    Image.frombytes(mode, (4, 4), values.tobytes()).save(tmp_path / "a.tif")
    assert (read_image(tmp_path / "a.tif") == 100).all()
