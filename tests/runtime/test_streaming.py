"""`stream()` on pictures that a program hands over, and on large ones."""

import sys
import tracemalloc
import weakref
from itertools import count, islice

import numpy as np
import psutil
import pytest
from forked import Forked
from helpers import read_video, write_image, write_video
from PIL import Image

import edgeunidg
from edgeunidg.pictures.resize import Resize
from edgeunidg.runtime import feed
from edgeunidg.streams.sources import source


def test_a_list_an_array_and_a_generator_give_the_labels_of_the_video(scene):
    frames = read_video(scene.video)[:200]

    def refilled():
        buffer = np.empty_like(frames[0])
        for buffer[:] in frames:
            yield buffer

    expected = [p.label for p in edgeunidg.stream(scene.video, scene.model, max_frames=200, device="cpu")]
    for given in (frames, np.stack(frames), refilled(), map(Image.fromarray, frames)):
        predictions = list(edgeunidg.stream(given, scene.model, device="cpu"))
        assert [p.label for p in predictions] == expected
        assert np.array_equal([p.frame.image for p in predictions], frames)


def test_a_generator_s_frame_is_labelled_before_the_next_is_asked_for(scene):
    numbers = count()
    endless = (np.zeros((8, 8, 3), np.uint8) for _ in numbers)
    assert len(list(islice(edgeunidg.stream(endless, scene.model), 3))) == next(numbers) == 3


def test_a_wrong_array_is_named_after_the_good_ones_are_labelled(scene):
    good, seen = np.zeros((8, 8, 3), np.uint8), []
    with pytest.raises(edgeunidg.UserError, match="Frame 2: The image is float"):
        seen.extend(edgeunidg.stream([good, good, good / 2], scene.model, method="none"))
    assert len(seen) == 2
    with pytest.raises(edgeunidg.UserError, match="single image"):
        edgeunidg.stream(good, scene.model)


def _traced(image):
    return image if image.flags.owndata else image.copy()


@pytest.mark.parametrize("method", ["unidg-live", "tent"])
@pytest.mark.parametrize("kind", ["photos", "video"])
def test_large_pictures_do_not_gather_and_give_the_same_labels(scene, tmp_path, monkeypatch, method, kind):
    """With the limits scaled down. docs/speed.md has the memory at real sizes."""
    frames = [np.asarray(Image.fromarray(x).resize((960, 720))) for x in read_video(scene.video)[::30]]
    given = write_video(tmp_path / "a.avi", frames) if kind == "video" else tmp_path
    for number, frame in enumerate(frames * (kind == "photos")):
        Image.fromarray(frame).save(tmp_path / f"{number}.jpg")

    if kind == "video":  # tracemalloc does not see FFmpeg's buffers
        plain = source.Frame.__init__
        monkeypatch.setattr(source.Frame, "__init__", lambda x, image, *a, **k: plain(x, _traced(image), *a, **k))

    def run():
        stream = edgeunidg.stream(given, scene.model, method=method, device="cpu")
        tracemalloc.start()
        try:
            seen = [(p.label, p.frame.image.shape, p.frame.image[::99, ::99].tolist()) for p in stream]
            return seen, tracemalloc.get_traced_memory()[1] / frames[0].nbytes
        finally:
            tracemalloc.stop()

    expected, gathered = run()
    monkeypatch.setattr(feed, "_BATCH_BYTES", 10_000_000)
    monkeypatch.setattr(source, "_AHEAD_BYTES", 5_000_000)
    seen, held = run()
    assert seen == expected and seen[0][1] == (720, 960, 3) and held < 14 and gathered > 32


@pytest.mark.parametrize("kind", ["photos", "video"])
def test_a_huge_picture_is_let_go_before_the_next_is_decoded(cli, scene, tmp_path, monkeypatch, kind):
    video = write_video(tmp_path / "v.avi", [np.full((48, 64, 3), 40 * n, np.uint8) for n in range(5)])
    for number in range(5):
        write_image(tmp_path / f"{number}.png", size=(64, 48))
    pictures, alive, resize = [], [], Resize.__call__

    def watched(self, image):
        alive.append(sum(picture() is not None for picture in pictures))
        pictures.append(weakref.ref(image))
        return resize(self, image)

    monkeypatch.setattr(Resize, "__call__", watched)
    monkeypatch.setattr(feed, "_BATCH_BYTES", 1)
    monkeypatch.setattr(source, "_AHEAD_BYTES", 1)
    given = video if kind == "video" else tmp_path
    cli("stream", "--source", given, "--model", scene.model_file, "--out", "-", "--device", "cpu")
    assert alive == [0] * 5


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.parametrize("suffix", ["jpg", "webp"])
def test_running_out_of_memory_is_not_blamed_on_a_photo(scene, tmp_path, suffix):
    """The first photos fill the pipe, which holds the stream until its memory has been capped."""
    small, large = write_image(tmp_path / "a.png"), write_image(tmp_path / f"b.{suffix}", size=(5000, 5000))
    (tmp_path / "list.txt").write_text(f"{small}\n" * 1500 + str(large))
    arguments = ["--source", tmp_path / "list.txt", "--model", scene.model_file, "--method", "none", "--out", "-"]
    with Forked("stream", *arguments) as process:
        for _ in range(200):
            process.stdout.readline()
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 120_000_000,) * 2)
        process.stdout.read()
        report = process.stderr.read()
        assert process.wait() == 1, report
    assert "Error: Out of memory" in report and "Skipped" not in report and "Traceback" not in report
