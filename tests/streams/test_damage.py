"""A picture that has lost a part on its way gets no `ok`, and a whole one is never called damaged."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice
from types import SimpleNamespace

import av
import numpy as np
import pytest
import rig
from footage import (
    all_whole_or_marked,
    altered,
    cut,
    damaged,
    encode,
    film,
    gone,
    holed,
    items_of,
    samples_of,
    until,
)
from helpers import labelled, read_video, wait_for
from PIL import Image

from edgeunidg.errors import UnreadableImage
from edgeunidg.pictures.decoding import read_image
from edgeunidg.streams.sources import decoder, losses
from edgeunidg.streams.sources.nal import Bits
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.replay import Replay
from edgeunidg.streams.sources.source import unchanged

X264 = "libx264 scenecut=0:keyint=10:crf=16"
X265 = "libx265 scenecut=0:keyint=10:crf=16:log-level=none:info=0:pools=1:frame-threads=1"
CAMERAS = {"h264": f"{X264}:bframes=0", "hevc": f"{X265}:bframes=0:open-gop=0:wpp=0:repeat-headers=1"}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """40 frames, with a keyframe every 10."""
    folder = tmp_path_factory.mktemp("clips")
    return {codec: encode(folder / f"whole.{codec}", settings) for codec, settings in CAMERAS.items()}


def jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


NOISE = np.random.default_rng(0).integers(0, 100, (96, 128, 3), np.uint8)
WHOLE = jpeg(NOISE)
HALVES = {"open": cut(WHOLE), "with its end marker": cut(WHOLE) + b"\xff\xd9"}
halves = pytest.mark.parametrize("half", HALVES.values(), ids=HALVES)


@pytest.mark.parametrize("codec", CAMERAS)
@pytest.mark.parametrize(("suffix", "cores", "losses"), [(None, 1, (cut, holed)), ("mp4", 8, (holed, cut))])
def test_a_lost_part_spoils_the_frames_up_to_a_keyframe(
    clips, tmp_path, caplog, monkeypatch, codec, suffix, cores, losses
):
    monkeypatch.setattr("os.cpu_count", lambda: cores)
    changes = {10: losses[0], 24: losses[1], 39: losses[0]}
    samples = samples_of(altered(clips[codec], tmp_path / f"a.{suffix or codec}", changes))
    assert len(samples) == 40 and damaged(samples) == [*range(10, 20), *range(24, 30), 39]
    assert "17 frame(s) had lost a part" in caplog.text


@pytest.mark.parametrize(
    ("size", "slices", "loss"), [("192x128", 1, holed), ("192x192", 3, holed), ("192x192", 3, None)]
)
def test_a_hole_in_any_h265_frame_is_found(tmp_path, size, slices, loss):
    def without_a_slice(packet):
        units = packet.split(b"\0\0\1")
        return b"\0\0\1".join(units[:-2] + units[-1:])

    clip = encode(
        tmp_path / "whole.hevc", f"{CAMERAS['hevc']}:keyint=2:wpp={int(slices > 1)}:slices={slices}", 12, film(size)
    )
    spoilt = range(1, 12, 2)
    path = altered(clip, tmp_path / "a.hevc", dict.fromkeys(spoilt, loss or without_a_slice))
    assert damaged(samples_of(path)) == list(spoilt)


def test_a_camera_that_leaves_no_time_for_trials_has_only_its_keyframes_tried(clips, tmp_path, monkeypatch):
    monkeypatch.setattr(decoder, "time", SimpleNamespace(monotonic=lambda: 0, thread_time=count().__next__))
    with av.open(altered(clips["hevc"], tmp_path / "a.hevc", {4: holed, 10: holed})) as file:
        with closing(decoder.Decoder(file.streams.video[0], 10**6, live=True)) as live:
            pictures = [picture for packet in islice(file.demux(), 12) for picture in live.decode(packet)]
            pictures += live.finish()
        assert [picture.damaged for picture in pictures] == [False] * 10 + [True] * 2


def test_of_a_large_h265_video_the_frames_that_look_wrong_are_tried(tmp_path):
    clip = encode(tmp_path / "whole.hevc", f"{CAMERAS['hevc']}:crf=28", 20, film.__wrapped__("704x448", "null"))
    assert damaged(samples_of(altered(clip, tmp_path / "a.hevc", {7: holed, 18: cut}))) == [7, 8, 9, 18, 19]


@pytest.mark.parametrize("suffix", ["h264", "mp4"])
@pytest.mark.parametrize(
    ("parameters", "lost"),
    [("cqm=jvt:keyint=30", [5]), ("keyint=30", [15]), ("keyint=30:slices=3", range(3, 18)), ("tff=1:keyint=30", [28])],
    ids=["scaling lists", "where the count wraps", "one less than a round of the count", "interlaced"],
)
def test_a_missing_h264_frame_spoils_those_up_to_a_keyframe(tmp_path, suffix, parameters, lost):
    clip = encode(tmp_path / "whole.h264", f"{CAMERAS['h264']}:{parameters}", 32, film("64x64"))
    samples = samples_of(altered(clip, tmp_path / f"a.{suffix}", dict.fromkeys(lost, gone)))
    assert damaged(samples) == list(range(lost[0], 30 - len(lost))) and len(samples) == 32 - len(lost)


def test_a_gap_does_no_harm_only_if_no_frame_needs_what_is_missing(tmp_path):
    """In the order of decoding, each P frame is followed by a B frame and by two that need it."""
    clip = encode(tmp_path / "whole.h264", f"{X264}:keyint=20:ref=1:bframes=3:b-adapt=0:b-pyramid=normal:weightp=0", 13)
    with av.open(clip) as whole:
        usual = next(unit for unit in bytes(next(whole.demux())).split(b"\0\0\1") if unit[:1] == b"\x67")
    bits = Bits(usual[1:])
    for read in (
        partial(bits.take, 24),
        partial(bits.skip_golombs, 4),
        partial(bits.take, 2),
        partial(bits.skip_golombs, 4),
    ):
        read()
    lenient = (int.from_bytes(usual, "big") | 1 << 8 * len(usual) - 9 - bits._place).to_bytes(len(usual), "big")
    allow_gaps = {0: lambda packet: packet.replace(usual, lenient)}
    b_frames = [number for number in range(2, 13) if number % 4 != 1]
    for lost, harm in [([3], False), (b_frames, False), ([2, 3, 4], True), ([*b_frames, 5], True)]:
        samples = samples_of(altered(clip, tmp_path / "a.h264", allow_gaps | dict.fromkeys(lost, gone)))
        assert all_whole_or_marked(samples, clip) and bool(damaged(samples)) == harm


@pytest.mark.parametrize(("codec", "settings"), [("h264", X264), ("hevc", f"{X265}:open-gop=0")], ids=CAMERAS)
def test_b_frames_that_are_shown_before_the_cut_frame_are_spoilt_too(tmp_path, codec, settings):
    clip = encode(tmp_path / f"whole.{codec}", f"{settings}:bframes=3:b-adapt=0", 12)
    assert damaged(samples_of(altered(clip, tmp_path / f"a.{codec}", {1: cut}))) == list(range(1, 10))


def test_one_video_s_damage_is_not_blamed_on_another(clips, tmp_path):
    broken = altered(clips["hevc"], tmp_path / "a.hevc", dict.fromkeys(range(1, 40, 2), cut))
    with ThreadPoolExecutor() as pool:
        spoilt, whole = pool.map(samples_of, [broken, clips["hevc"]])
    assert damaged(spoilt) and not damaged(whole)


def test_a_gap_in_a_transport_stream_spoils_what_follows(clips, tmp_path):
    path = altered(clips["hevc"], tmp_path / "a.ts", {})
    with av.open(path) as whole:
        place = [packet.pos for packet in whole.demux()][13] + 5 * 188
    path.write_bytes(path.read_bytes()[:place] + path.read_bytes()[place + 188 :])
    assert set(range(14, 20)) <= set(damaged(samples_of(path))) <= set(range(13, 20))


def test_damage_is_in_the_records_even_if_its_frame_is_passed_over(cli, clips, scene, tmp_path):
    path = altered(clips["hevc"], tmp_path / "a.hevc", {10: cut})
    found = labelled(cli("stream", "--source", path, "--model", scene.model_file, "--max-fps", 6.25, "--out", "-").out)
    assert [record["frame"] for record in found if record["status"] == "damaged"] == [12, 16]


def test_damaged_frames_are_not_learnt_from(cli, scene, tmp_path):
    whole = encode(tmp_path / "whole.hevc", f"{CAMERAS['hevc']}:crf=6", 40, read_video(scene.video))
    broken = altered(whole, tmp_path / "a.hevc", dict.fromkeys(range(0, 40, 10), cut))
    command = ["stream", "--model", scene.model_file, "--gradients", "none", "--learn-batch", 8]
    reports = [cli(*command, "--source", path).err for path in (whole, broken)]
    assert ["Adaptation steps: none" in report for report in reports] == [False, True], reports
    assert "40 damaged" in reports[1]


def test_a_video_that_plays_as_a_camera_keeps_its_damage(clips, tmp_path):
    with closing(Replay(open_source(altered(clips["hevc"], tmp_path / "a.hevc", {3: cut})))) as source:
        assert not until(source.items(unchanged), lambda sample: sample.damaged)[0].damaged


@pytest.mark.parametrize("codec", CAMERAS)
def test_frames_that_lack_their_keyframe_are_counted_and_none_passes_for_whole(clips, tmp_path, caplog, codec):
    with closing(open_source(altered(clips[codec], tmp_path / f"a.{codec}", {10: gone}))) as source:
        samples = list(source.read(unchanged))
    assert source.skipped == 39 - len(samples) > 0 and f"{source.skipped} frame(s) could not be decoded" in caplog.text
    assert all_whole_or_marked(samples, clips[codec]) and len(samples) - len(damaged(samples)) == 30


WHOLE_VIDEOS = {
    "b-frames.mp4": (f"{X264}:bframes=8:b-adapt=0:open-gop=1:slices=3", {}),
    "b-frames.avi": (X264, {}),
    "uneven.mkv": (f"{X264}:keyint=30", {"stamps": [n * n for n in range(25)], "pixels": "yuv444p"}),
    "interlaced.ts": (f"{X264}:tff=1", {}),
    "stripes.h264": (f"{X264}:intra-refresh=1:bframes=0", {}),
    "stripes.hevc": (f"{X265}:intra-refresh=1:bframes=0", {}),
    "open.mkv": (f"{X265}:bframes=4:hash=1:aud=1", {}),
    "slices.ts": (f"{X265}:slices=2:ctu=16", {}),
    "deep.mp4": (X265, {"pixels": "yuv420p10le", "look": ["186x122"]}),
    "fade.mp4": (f"{X265}:weightp=1:weightb=1:ref=3:keyint=30", {"look": ["192x128", "fade=in:0:25"]}),
    "b-frames.mpg": ("mpeg2video", {"bf": "2"}),
}


@pytest.mark.parametrize("name", WHOLE_VIDEOS)
def test_a_whole_video_is_not_called_damaged(tmp_path, caplog, name):
    settings, options = WHOLE_VIDEOS[name][0], dict(WHOLE_VIDEOS[name][1])
    samples = samples_of(encode(tmp_path / name, settings, 25, film(*options.pop("look", [])), **options))
    assert len(samples) == 25 and not damaged(samples) and not caplog.text


def test_nor_is_one_that_is_trimmed_or_joined_or_has_a_faulty_remark(clips, tmp_path, caplog):
    rig.ffmpeg("-ss", 0.2, "-i", altered(clips["hevc"], tmp_path / "a.mp4", {}), "-c", "copy", tmp_path / "trimmed.mp4")
    (tmp_path / "joined.ts").write_bytes(altered(clips["h264"], tmp_path / "a.ts", {}).read_bytes() * 2)
    too_short = b"\0\0\0\1\x4e\1\5\x70abc\x80"  # an SEI message that claims 112 bytes
    altered(clips["hevc"], tmp_path / "remark.hevc", {13: lambda packet: too_short + packet})
    altered(clips["hevc"], tmp_path / "zeros.hevc", dict.fromkeys(range(40), lambda packet: packet + b"\0\0\3" * 99))
    for name, length in {"trimmed.mp4": 35, "joined.ts": 80, "remark.hevc": 40, "zeros.hevc": 40}.items():
        samples = samples_of(tmp_path / name)
        assert (len(samples), damaged(samples)) == (length, []), name
    assert "frame(s)" not in caplog.text


def test_a_camera_that_pads_every_slice_is_believed_from_its_second_keyframe(clips, tmp_path):
    padded = altered(clips["hevc"], tmp_path / "a.hevc", dict.fromkeys(range(40), lambda packet: packet + b"pad" * 99))
    assert damaged(samples_of(padded)) == list(range(10))


@pytest.mark.parametrize(
    ("name", "options"), [("a.ts", f"{X264}:open-gop=1:repeat-headers=1"), ("a.hevc", X265)], ids=CAMERAS
)
def test_a_video_may_start_at_a_keyframe_whose_b_frames_need_earlier_ones(tmp_path, caplog, name, options):
    clip = encode(tmp_path / "whole.mkv", f"{options}:bframes=3:b-adapt=0", 30)
    rig.ffmpeg("-i", clip, "-ss", 0.2, "-c", "copy", tmp_path / name)
    samples = samples_of(tmp_path / name)
    assert len(samples) == 20 and not damaged(samples) and not caplog.text


def test_a_stream_without_keyframes_is_whole_after_a_round_of_stripes(tmp_path, caplog):
    clip = encode(tmp_path / "whole.h264", f"{X264}:intra-refresh=1:bframes=0")
    joined = samples_of(altered(clip, tmp_path / "late.h264", dict.fromkeys(range(10), gone)))
    assert joined and not damaged(joined) and not caplog.text
    assert damaged(samples_of(altered(clip, tmp_path / "a.h264", {14: cut}))) == list(range(14, 30))
    assert damaged(samples_of(altered(clip, tmp_path / "a.h264", {14: gone}))) == list(range(14, 29))


@pytest.mark.parametrize(("codec", "changes"), [("h264", {14: gone}), ("hevc", {14: holed, 20: cut})], ids=CAMERAS)
def test_a_loss_before_an_rtsp_server_which_numbers_its_packets_anew(clips, tmp_path, codec, changes):
    with closing(rig.RtspCamera(altered(clips[codec], tmp_path / "a.mp4", changes), tmp_path)) as camera:
        camera.start(size=None)
        with items_of(camera.url) as items:
            samples = until(items, lambda sample: sample.damaged) + until(items, lambda sample: not sample.damaged)
    assert all_whole_or_marked(samples, clips[codec])


def test_a_frame_lost_over_rtsp_in_a_codec_that_shows_nothing_of_it(tmp_path):
    """MPEG-4 also paints over the keyframe that came before we joined."""
    clip = encode(tmp_path / "a.mp4", "mpeg4", 20, film("64x48"), g="10", qmin="12")
    with closing(rig.RtspCamera(clip, tmp_path)) as camera, closing(rig.LossyRelay(camera)) as relay:
        camera.start(size=None)
        with items_of(relay.url) as items:
            samples = until(items, lambda sample: not sample.damaged)
            relay.lose = lambda payload: payload[3] == 0xB6 and payload[4] >> 6 == 1  # a P frame
            samples += until(items, lambda sample: sample.damaged) + until(items, lambda sample: not sample.damaged)
    assert all_whole_or_marked(samples, clip)


@halves
def test_half_a_jpeg_in_a_video_is_counted(tmp_path, caplog, half):
    (tmp_path / "a.mjpeg").write_bytes(WHOLE * 3 + half + WHOLE * 2)
    samples = samples_of(tmp_path / "a.mjpeg")
    assert len(samples) == 5 and not damaged(samples) and "1 frame(s) could not be decoded" in caplog.text


@halves
def test_half_a_jpeg_in_a_followed_folder_is_named(tmp_path, caplog, half):
    (tmp_path / "half.jpg").write_bytes(half)
    with items_of(tmp_path, follow=True, camera_timeout=0.1) as items:
        assert wait_for(lambda: next(items) or "half.jpg" in caplog.text) is True


def test_a_jpeg_that_really_ends_in_grey_is_read():
    content = jpeg(np.vstack([NOISE, np.full_like(NOISE, 128)]))
    assert (read_image("grey.jpg", content)[-1] == 128).all()
    with pytest.raises(UnreadableImage, match="damaged or cut short"):
        read_image("grey.jpg", cut(content) + b"\xff\xd9")


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def test_half_a_snapshot_is_named_and_the_next_is_asked_for(tmp_path, caplog):
    (tmp_path / "snap.jpg").write_bytes(HALVES["open"])
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        with items_of(f"http://127.0.0.1:{server.server_port}/snap.jpg", camera_timeout=1) as items:
            assert wait_for(lambda: next(items) or "damaged or cut short" in caplog.text) is True
            (tmp_path / "snap.jpg").write_bytes(WHOLE)
            assert not wait_for(lambda: next(items)).damaged
            (tmp_path / "snap.jpg").write_bytes(HALVES["with its end marker"])
            assert "damaged or cut short" in wait_for(lambda: getattr(next(items), "detail", None))
        server.shutdown()


def test_mjpeg_gives_only_its_whole_pictures_and_one_warning(caplog):
    with closing(rig.MjpegCamera([NOISE])) as camera:
        camera.pictures += HALVES.values()
        with closing(open_source(camera.url)) as source:
            samples = until(source.items(unchanged), lambda sample: source.skipped > 20 and sample.frame.index > 10)
            assert caplog.text.count("could not be decoded") == 1
    assert len({sample.frame.image.tobytes() for sample in samples}) == 1 and not damaged(samples)


def test_a_day_of_losses_gives_a_warning_an_hour_and_none_goes_uncounted(monkeypatch, caplog):
    clock, tally = count(1), losses.Losses("camera")
    with monkeypatch.context() as patch:
        patch.setattr(losses, "time", type("Clock", (), {"monotonic": staticmethod(lambda: now)}))
        while (now := next(clock)) <= 86_400:
            tally.add(undecoded=1)
            tally.warn_if_due()
        tally.warn()
    assert 24 <= len(caplog.messages) <= 28 and sum(int(text.split()[1]) for text in caplog.messages) == 86_400
