import subprocess
from contextlib import closing
from itertools import islice

import numpy as np
import pillow_heif
import pytest
import rig
from helpers import our_threads, write_image, write_video
from PIL import Image

from edgeunidg.pictures.resize import Resize
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.source import Sample, read_ahead
from edgeunidg.types import Frame

RESIZE = Resize(8, 8)


def frames_of(name):
    with closing(open_source(name)) as source:
        return [sample.frame for sample in source.read(RESIZE)]


def reddening(count):
    return [np.full((32, 48, 3), (20 + 2 * i, 0, 0), np.uint8) for i in range(count)]


def test_video_gives_every_frame_in_order_as_rgb(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "a.avi", reddening(101)).rename("12:30 [é].avi")
    frames = frames_of("12:30 [é].avi")
    assert [frame.index for frame in frames] == list(range(101))
    assert [frame.time for frame in frames] == pytest.approx([i / 10 for i in range(101)])
    np.testing.assert_allclose([f.image[9, 9] for f in frames], [f[9, 9] for f in reddening(101)], atol=4)


def test_a_video_cut_short_gives_its_good_frames_and_a_warning(tmp_path, caplog):
    path = write_video(tmp_path / "a.avi", reddening(100))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 10 < len(frames_of(path)) < 60
    assert "cut short" in caplog.text


def test_image_folder_glob_and_list(tmp_path):
    a, b, c = (write_image(tmp_path / name) for name in ("d [1]/2.png", "d [1]/10.png", "e/1.jpg"))
    (tmp_path / "list.txt").write_bytes(f"\ufeff# order\r\ne\\1.jpg\r\n\r\n {a} \r\ne/1.jpg".encode())
    for name, expected in {
        b: [b],
        a.parent: [a, b],
        tmp_path / "**/*.png": [a, b],
        tmp_path / "list.txt": [c, a, c],
    }.items():
        assert [frame.source for frame in frames_of(str(name))] == list(map(str, expected))


def test_an_unreadable_image_is_named_counted_and_skipped(tmp_path, caplog):
    write_image(tmp_path / "1.png"), write_image(tmp_path / "3.png")
    (tmp_path / "2.png").write_text("not a picture")
    source = open_source(tmp_path)
    assert [sample.frame.index for sample in source.read(RESIZE)] == [0, 2]
    assert source.skipped == 1 and "2.png" in caplog.text


@pytest.mark.parametrize(("side", "most"), [(8, 66), (3000, 6)])
def test_reading_ahead_is_bounded_and_stops_with_its_reader(side, most):
    image, started = np.zeros((side, side, 3), np.uint8), []
    sample = Sample(Frame(image, 0, 0.0, ""), image)
    tasks = (started.append(1) or (image.nbytes, lambda: sample) for _ in range(10_000))
    with closing(read_ahead(tasks, threads=2)) as samples:
        for taken, _ in enumerate(islice(samples, 200)):
            assert len(started) - taken <= most
    assert not our_threads()


def test_a_heic_photo_is_read_whole_and_upright(tmp_path):
    pixels = np.zeros((64, 128, 3), np.uint8)
    pixels[:, 64:] = 250
    (exif := Image.Exif())[274] = 6
    pillow_heif.register_heif_opener()
    Image.fromarray(pixels).save(tmp_path / "IMG_1.HEIC", exif=exif.tobytes())
    for name in (tmp_path, tmp_path / "IMG_1.HEIC"):
        (frame,) = frames_of(name)
        assert np.abs(frame.image - np.rot90(pixels, -1).astype(int)).mean() < 3


def test_a_tiled_heic_is_not_taken_for_one_tile(shared):
    (tiled,), (plain,) = (frames_of(shared / "cases" / name) for name in ("tiled.HEIC", "tiled.jpg"))
    small = Resize(32, 32)
    assert np.abs(small(tiled.image) - small(plain.image).astype(int)).mean() < 5


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp"])
def test_an_animation_gives_every_frame_at_its_time(tmp_path, suffix, caplog):
    first, *rest = (Image.new("RGB", (16, 16), (80 * i, 0, 0)) for i in range(3))
    first.save(tmp_path / f"a{suffix}", save_all=True, append_images=rest, duration=[100, 300, 100], lossless=True)
    frames = frames_of(tmp_path / f"a{suffix}")
    assert [(x.time, x.image[0, 0, 0]) for x in frames] == [(0, 0), (0.1, 80), (0.4, 160)]
    assert len(frames_of(tmp_path)) == 1 and "only the first is used" in caplog.text


@pytest.mark.parametrize("suffix", [".h264", ".hevc"])
def test_a_raw_stream_has_its_own_frame_rate(tmp_path, suffix):
    options = "-v error -f lavfi -i testsrc=size=64x64:rate=10:duration=1 -pix_fmt yuv420p"
    subprocess.run([rig.program("ffmpeg"), *options.split(), tmp_path / f"raw{suffix}"], check=True)
    assert [x.time for x in frames_of(tmp_path / f"raw{suffix}")] == pytest.approx(np.arange(10) / 10)


def test_a_glob_s_folders_may_have_brackets_and_what_is_passed_over_is_said(tmp_path, caplog):
    for name in ("été [2024]/犬 [1]/a.png", "été [2024]/犬 [1]/b.png", "été [2024]/犬 [1]/@eaDir/a.png"):
        write_image(tmp_path / name)
    (tmp_path / "été [2024]/clip.mp4").touch()
    counts = {"été [2024]/**/*.png": 2, "*/犬 [1]/*.png": 2, "été [2024]/*/[ax].png": 1}
    with caplog.at_level("INFO", "edgeunidg"):
        assert {pattern: len(frames_of(str(tmp_path / pattern))) for pattern in counts} == counts
        assert len(frames_of(tmp_path)) == 2 and "1 video(s), such as" in caplog.text
