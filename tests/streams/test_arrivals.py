"""Cameras that give snapshots or HLS, and folders that a camera writes to."""

import errno
import logging
import os
import shutil
import time
from collections import deque
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import rig
from footage import film, items_of
from helpers import ROOT, labelled, wait_for, write_image
from PIL import Image
from secured import WebCamera, jpeg

import edgeunidg
from edgeunidg.config import SourceConfig
from edgeunidg.pictures.decoding import read_image
from edgeunidg.streams.sources import following, ledger
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.source import Sample, unchanged


def during(seconds, items):
    end, found = time.monotonic() + seconds, []
    while time.monotonic() < end:
        found.append(next(items))
    return list(filter(None, found))


def frame(items):
    return wait_for(lambda: next(items)).frame


def test_a_snapshot_address_is_asked_only_for_pictures_that_are_wanted(tmp_path):
    with WebCamera(tmp_path) as camera, items_of(f"{camera.url}/snap") as items:
        found = list(islice(filter(None, items), 3))
        assert all(isinstance(x, Sample) for x in found) and [x.frame.index for x in found] == [0, 1, 2]
        served = len(camera.requests)
        time.sleep(0.7)
        assert len(camera.requests) == served


def test_the_same_bytes_give_the_same_picture_from_a_file_a_snapshot_and_mjpeg(tmp_path):
    exif = Image.Exif()
    exif[274] = 6  # the camera lies on its side
    Image.fromarray(film()[0]).save(file := tmp_path / "a.jpg", exif=exif)
    shutil.copy(file, tmp_path / "of-no-known-type")
    expected = read_image(file)
    assert expected.shape[:2] == film()[0].shape[1::-1]
    with WebCamera(tmp_path) as camera, closing(rig.MjpegCamera(film()[:1])) as mjpeg:
        mjpeg.pictures = [file.read_bytes()]
        for url in (f"{camera.url}/a.jpg", f"{camera.url}/of-no-known-type", mjpeg.url):
            with items_of(url) as items:
                assert all(np.array_equal(frame(items).image, expected) for _ in range(2))


def test_pictures_that_have_waited_in_an_esp32_are_passed_over(tmp_path):
    scene, waiting = [0], deque([jpeg("black")] * 4)

    def take():
        waiting.append(jpeg((scene[0],) * 3))
        return waiting.popleft()

    with WebCamera(tmp_path) as camera, items_of(f"{camera.url}/snap") as items:
        camera.take = take
        for scene[0] in (100, 200):
            assert frame(items).image[0, 0, 0] == scene[0]
            time.sleep(1.1)


def test_so_are_those_with_which_its_stream_starts():
    with closing(rig.MjpegCamera([np.full((48, 64, 3), 200, np.uint8)], 0.05)) as camera:
        camera.pictures = [jpeg("black", comment=b" " * 4000)] * 4 + camera.pictures * 10_000
        with items_of(camera.url) as items:
            assert frame(items).image[0, 0, 0] == 200


def test_a_camera_that_refuses_quick_requests_still_gives_its_snapshots(tmp_path):
    with WebCamera(tmp_path) as camera, items_of(f"{camera.url}/snap") as items:
        requests = count()
        camera.take = lambda: b"" if next(requests) % 2 else jpeg("red")
        assert [frame(items).index for _ in range(3)] == [0, 1, 2]


def test_hls_comes_frame_by_frame_and_not_in_bursts(tmp_path):
    options = "-f lavfi -i testsrc=size=64x48:rate=10:duration=18 -pix_fmt yuv420p -g 60 -hls_time 6"
    rig.ffmpeg(*options.split(), "-hls_flags", "omit_endlist", tmp_path / "live.m3u8")
    with WebCamera(tmp_path) as camera, items_of(f"{camera.url}/live.m3u8") as items:
        found = list(islice(filter(None, items), 20))
    assert all(isinstance(x, Sample) for x in found) and found[-1].frame.time - found[0].frame.time > 1.5


def test_a_followed_folder_gives_each_image_once_it_is_whole(tmp_path, caplog):
    whole = write_image(tmp_path / "b.jpg", "green", size=(200, 200)).read_bytes()
    (tmp_path / "b.jpg").write_bytes(whole[:-200])
    (tmp_path / "never.jpg").write_bytes(whole[:100])
    write_image(tmp_path / "day 1/a.jpg")
    with items_of(tmp_path, follow=True, camera_timeout=1) as items:
        assert frame(items).source.endswith("a.jpg")
        assert wait_for(lambda: next(items) or "never.jpg" in caplog.text) is True
        (tmp_path / "b.jpg").write_bytes(whole)
        assert frame(items).source.endswith("b.jpg")
        write_image(tmp_path / "day 1/a.jpg", (0, 0, 250))
        again = frame(items)
        assert again.index == 2 and np.argmax(again.image[0, 0]) == 2
        assert caplog.text.count("never.jpg") == 1


@pytest.mark.parametrize("watched", [True, False], ids=["a local folder", "a share, of which the system tells nothing"])
def test_an_upload_folder_gives_each_picture_once(tmp_path, monkeypatch, caplog, watched):
    if watched:
        monkeypatch.setattr(following, "_LISTING_SHARE", 1e-9)
    else:
        monkeypatch.setattr(following.Watch, "written", lambda _: [])
    caplog.set_level(logging.INFO)
    shades = count(20, 20)

    def upload(name):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(jpeg((next(shades),) * 3))
        return path

    def comes_next(name):
        return frame(items).source == str(tmp_path / name)

    with items_of(tmp_path, follow=True) as items:
        next(items)
        first = upload("2026/03/30/08.00.00[M][0@0][0].jpg")
        assert comes_next(first)
        shutil.copy(first, tmp_path / "latest.jpg")
        (tmp_path / "lastsnap.jpg").symlink_to(first)
        os.utime(first, (1e9, 1e9))  # as an FTP client does after the upload
        for name in ("a_thumb.jpg", "thumbs/a.jpg", "@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg", ".a.jpg", "b.jpg.part"):
            upload(name)
        upload("temp.jpg")
        assert comes_next("temp.jpg") and caplog.text.count("Thumbnails, such as") == 1
        (tmp_path / "temp.jpg").rename(tmp_path / "thumbs_up.jpg")
        (tmp_path / "2026").rename(tmp_path / "archive")
        (tmp_path / "b.jpg.part").rename(tmp_path / "b.jpg")
        assert comes_next("b.jpg")
        upload("latest.jpg")
        assert comes_next("latest.jpg")
        os.utime(tmp_path / "latest.jpg", (time.time() + 60,) * 2)  # a frozen camera has sent it again
        assert comes_next("latest.jpg") and not during(0.5, items)


def test_a_name_that_is_overwritten_all_the_time_still_gives_frames(tmp_path):
    with items_of(write_image(tmp_path / "cam.jpg"), follow=True) as items:
        for number in range(20):  # between any two looks
            (tmp_path / "cam.jpg").write_bytes(jpeg("blue", comment=b" " * (number + 1)))
            if next(items):
                return
    pytest.fail("it waited for the file to rest")


def test_a_restart_goes_on_with_the_pictures_that_have_no_label_yet(cli, scene, tmp_path):
    def run(frames):
        options = "--model", scene.model_file, "--state", tmp_path / "state", "--max-frames", frames, "--out", "-"
        found = labelled(cli("stream", "--source", tmp_path / "up", "--follow", "--method", "t3a", *options).out)
        return [Path(record["source"]).name for record in found]

    for number in range(3):
        write_image(tmp_path / f"up/{number}.png", (80 * number, 0, 0))
    assert run(2) == ["0.png", "1.png"]
    (tmp_path / "up/0.png").rename(tmp_path / "up/renamed.png")
    os.utime(write_image(tmp_path / "up/late.png", "blue"), (1e9, 1e9))
    assert run(2) == ["late.png", "2.png"]


def test_a_picture_that_was_read_but_not_labelled_comes_again(tmp_path):
    write_image(tmp_path / "up/a.png")
    for _ in range(2):
        with closing(open_source(tmp_path / "up", SourceConfig(follow=True), state=tmp_path)) as source:
            assert frame(source.items(unchanged)).source.endswith("a.png")


def test_the_ledger_survives_a_power_cut_and_a_full_disk_and_does_not_grow(tmp_path, caplog, monkeypatch):
    file = tmp_path / ledger.NAME
    file.write_bytes((ROOT / "tests/fixtures/followed-v1.jsonl").read_bytes() + b'["/uploads/b.jpg", 17')
    stamps = [ledger.Stamp(f"/uploads/{number}.jpg", number, 1) for number in range(1100)]
    book = ledger.Ledger(tmp_path)
    assert ledger.Stamp("/uploads/a.jpg", 1774857600000000000, 48213) in book and "1 damaged" in caplog.text
    for number, stamp in enumerate(stamps):
        if number == 5:
            monkeypatch.setattr(Path, "open", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
        elif number == 8:
            monkeypatch.undo()
        assert book.add(stamp, str(number))
        book.save(stamp)
    reopened = ledger.Ledger(tmp_path)
    assert caplog.text.count("No space left") == 1 and all(stamp in reopened for stamp in stamps)
    book.forget(book.others(stamps[-3:]))
    book.save(stamps[-1])
    assert len(file.read_text().splitlines()) == 4
    file.write_text('{"format_version": 2}')
    with pytest.raises(edgeunidg.UserError, match="Upgrade"):
        ledger.Ledger(tmp_path)


def test_a_followed_folder_may_be_empty_go_and_come_back(scene, tmp_path):
    (folder := tmp_path / "share").mkdir()
    with items_of(folder, follow=True) as items:
        next(items)
        write_image(folder / "a.png")
        frame(items)
        shutil.rmtree(folder)
        assert wait_for(lambda: next(items), 30).kind == "outage"
        write_image(folder / "b.png", "blue")
        assert wait_for(lambda: next(items)).kind == "reconnected" and frame(items).source.endswith("b.png")
    with edgeunidg.stream(folder, scene.model, follow=True, max_frames=1) as stream:
        assert [p.frame.source for p in stream] == [str(folder / "b.png")]


def test_a_missing_local_camera_can_be_waited_for():
    with items_of("/dev/video97", wait_for_camera=True) as items:
        assert wait_for(lambda: next(items)).kind == "outage"
