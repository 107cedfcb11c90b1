import threading
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
from helpers import write_image, write_video

from edgeunidg.images import Resize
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
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("edgeunidg")]
