"""The work that a video is spared, and what must be seen all the same."""

import math
import time
from contextlib import closing
from itertools import islice, pairwise

import av
import numpy as np
import pytest
from footage import altered, cut, encode, film, items_of, samples_of, until

import edgeunidg
from edgeunidg.bench.cameras.footage import Server
from edgeunidg.config import SourceConfig
from edgeunidg.streams.sources import network, stillness
from edgeunidg.streams.sources.arrivals import Arrival, Clock
from edgeunidg.streams.sources.decoder import Decoder
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.pacing import paced
from edgeunidg.streams.sources.source import Sample, unchanged
from edgeunidg.streams.sources.timing import Timed

LIVE = "libx264 bframes=0:scenecut=0"


def still(frames):
    rng = np.random.default_rng(0)
    scene = np.linspace(60, 160, 192)[:, None] + np.zeros((128, 1, 3))
    return [(scene + rng.normal(0, 1.5, scene.shape)).astype(np.uint8) for _ in range(frames)]


def read(video, interval=0.0):
    """What a camera's reader finds in it, if the packets come 25 a second."""
    with av.open(video) as file, closing(Decoder(stream := file.streams.video[0], 10**8, live=True)) as decoder:
        packets = [Arrival(x, False, number / 25, None) for number, x in enumerate(file.demux(stream)) if x.size]
        found = [x for x in network._Reader(stream, decoder, interval, segmented=False).run(packets) if "rgb" in x]
    return found, decoder


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize(
    ("place", "change"),
    [(np.s_[47:49, 95:97], (70, 70, 70)), (np.s_[40:72, 8:40], (7, 7, 7)), (np.s_[120:, 184:], (50, -35, 50))],
    ids=["a tiny lamp", "a faint patch", "only a colour"],
)
def test_noise_is_repeated_and_a_change_of_one_frame_is_not(tmp_path, monkeypatch, pixels, place, change):
    monkeypatch.setattr(stillness, "_LONGEST_S", math.inf)
    pictures = still(24)
    pictures[7][place] = pictures[7][place] + change
    video = encode(tmp_path / "a.mp4", f"{LIVE}:keyint=16:qp=22", pictures=pictures, pixels=pixels)
    new = [number for number, x in enumerate(read(video)[0]) if not x["repeats"](True)]
    assert {0, 7, 8, 16} <= set(new) and len(new) < 8


@pytest.mark.parametrize("skip_still", [True, False])
def test_a_still_camera_s_picture_is_given_again_and_a_change_gets_its_label(tmp_path, scene, exported, skip_still):
    shown = [sample.frame.image for sample in samples_of(scene.video)[:200]]
    labels = [p.label for p in edgeunidg.stream(shown, exported, freeze=False, smooth=False)]
    other = next(number for number, label in enumerate(labels) if label != labels[0])
    pictures = [np.rot90(shown[number], 2).copy() for number in ([0] * 15 + [other] * 15) * 30]
    with closing(Server(encode(tmp_path / "a.ts", f"{LIVE}:keyint=100:qp=10", 900, pictures))) as camera:
        live, found = edgeunidg.stream(camera.url, exported, turn=180, skip_still=skip_still), []
        for prediction in live:
            found.append(prediction)
            if len(found) > 30 and {labels[0], labels[other]} <= {p.label for p in found[-30:]}:
                break
    repeats = [(a, b) for a, b in pairwise(found) if a.frame.image is b.frame.image]
    assert bool(repeats) == skip_still and all(a.frame.time <= b.frame.time for a, b in repeats)
    assert [p.frame.index for p in found] == list(range(len(found)))
    assert all(min(abs(p.frame.image - shown[x].astype(int)).mean() for x in (0, other)) < 8 for p in found)


@pytest.mark.parametrize(
    "settings",
    [LIVE, "libx264 bframes=2:scenecut=0:open-gop=1", "libx265 bframes=2:b-adapt=0:scenecut=0:log-level=none"],
)
def test_keyframes_are_decoded_alone_where_they_come_as_often_as_a_frame_is_wanted(tmp_path, settings):
    video = encode(tmp_path / "a.mp4", f"{settings}:keyint=30:min-keyint=30", 150, film() * 4)
    whole = [sample.frame.image.tobytes() for sample in samples_of(video)]
    found, decoder = read(video, interval=2.4)
    numbers = [whole.index(x["rgb"]().tobytes()) for x in found]
    # With B-frames, the second keyframe is sent early, so only the third shows their true rate.
    assert [number for number in numbers if 60 <= number <= 120] == [60, 90, 120]
    assert not decoder.undecoded and not any(x["damaged"] for x in found)
    assert sum(1 + x["dropped"] for x in found if x["taken"]) + 1 >= 120
    assert len(read(video, interval=1.5)[0]) > 130  # they would come too late


def test_if_a_keyframe_fails_to_come_the_frames_since_the_last_are_decoded_with_their_damage(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as file:
        stream = file.add_stream("libx264", 25, {"x264-params": "bframes=0:scenecut=0"}, width=192, height=128)
        for number, picture in enumerate(film() * 3):
            frame = av.VideoFrame.from_ndarray(picture)
            frame.pts, frame.pict_type = number, number in (30, 60)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    last = read(tmp_path / "a.mp4", interval=1.2)[0][-1]
    assert np.array_equal(last["rgb"](), samples_of(tmp_path / "a.mp4")[-1].frame.image) and not last["damaged"]
    assert read(altered(tmp_path / "a.mp4", tmp_path / "b.mp4", {80: cut}), interval=1.2)[0][-1]["damaged"]


def test_a_stream_that_is_renewed_in_stripes_is_decoded_whole(tmp_path):
    video = encode(tmp_path / "a.mp4", f"{LIVE}:keyint=20:intra-refresh=1", 120, film() * 3)
    assert sum(1 + x["dropped"] for x in read(video, interval=0.8)[0]) == 120


def test_waiting_for_a_keyframe_is_no_outage_and_gives_a_fresh_one(tmp_path):
    pictures = [np.full((48, 64, 3), 200 if number % 30 else 50, np.uint8) for number in range(900)]
    with closing(Server(encode(tmp_path / "a.ts", f"{LIVE}:keyint=30", 900, pictures))) as camera:
        source = open_source(camera.url, SourceConfig(camera_timeout=1.5))
        with closing(source), closing(paced(source, unchanged, max_fps=0.5)) as items:
            found = list(islice(filter(None, items), 4))
    assert all(isinstance(x, Sample) for x in found) and source.dropped
    assert any(x.frame.image.max() < 100 for x in found[1:])


def test_video_that_was_held_up_leaves_no_lag(tmp_path):
    pictures = [np.zeros((48, 64, 3), np.uint8) for _ in range(1000)]
    for number, picture in enumerate(pictures):
        picture[:, :32], picture[:, 32:] = 8 * (number // 32), 8 * (number % 32)

    def number_of(sample):
        return 32 * round(sample.frame.image[24, 8, 1] / 8) + round(sample.frame.image[24, 56, 1] / 8)

    with closing(Server(encode(tmp_path / "a.ts", f"{LIVE}:keyint=25:qp=5", 1000, pictures))) as camera:
        camera.frames[:250], visits = [b"".join(camera.frames[:250])], []  # ten seconds come at once
        camera.verify_request = lambda *_: not visits.append(time.time())
        with items_of(camera.url) as items:
            *_, last = until(items, lambda sample: number_of(sample) > 270)
    assert last.frame.time - visits[0] < 8 and time.time() - last.frame.time < 8


def test_packets_that_were_held_up_keep_their_own_times():
    clock = Clock()
    for stamp in np.arange(250) / 25:
        clock.note(stamp, 100, waited=not stamp)
    assert clock.ours(0) == pytest.approx(90.04)


@pytest.mark.parametrize("speed", [0, 0.5, 1, 3])
def test_a_camera_s_clock_may_run_at_any_speed(speed):
    clock = Clock()
    for now in np.arange(1000) / 10:
        clock.note(speed * now, now, waited=True)
        assert now - 0.21 < clock.ours(speed * now) <= now + 1e-9


@pytest.mark.parametrize("start", [None, "2025-03-30 08:00"])
def test_a_file_s_frames_that_are_passed_over_are_not_prepared(tmp_path, start):
    source, prepared = open_source(encode(tmp_path / "a.mp4", LIVE, 120, film() * 3)), []
    with closing(Timed(source, start, None) if start else source) as source:
        found = list(paced(source, lambda image: prepared.append(image) or image, max_fps=25 / 3))
    assert [x.frame.index for x in found] == list(range(0, 120, 3)) and len(prepared) == 40
