"""A picture that has lost a part on its way gets no `ok`, and a whole one is never called damaged."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import av
import numpy as np
import pytest
import rig
from helpers import labelled, wait_for
from PIL import Image

from edgeunidg.config import SourceConfig
from edgeunidg.errors import UnreadableImage
from edgeunidg.pictures.decoding import read_image
from edgeunidg.streams.sources import losses
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.replay import Replay
from edgeunidg.streams.sources.source import Sample, unchanged

SCENE = "testsrc2=size=256x192:rate=25,noise=alls=12:allf=t"
X264 = "-c:v libx264 -preset veryfast -x264-params scenecut=0:keyint=10"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:scenecut=0:keyint=10"
CAMERAS = {"h264": f"{X264}:bframes=0", "hevc": f"{X265}:bframes=0:open-gop=0:wpp=0:repeat-headers=1"}


def encode(path, options, frames=40):
    rig.ffmpeg("-f", "lavfi", "-i", SCENE, "-frames:v", frames, "-pix_fmt", "yuv420p", *options.split(), path)
    return path


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """40 frames, with a keyframe every 10."""
    folder = tmp_path_factory.mktemp("clips")
    return {codec: encode(folder / f"whole.{codec}", f"{options} -crf 16") for codec, options in CAMERAS.items()}


def altered(clip, path, changes):
    """A copy in which each numbered packet has been through its function."""
    with av.open(clip) as whole:
        packets = [bytes(packet) for packet in whole.demux() if packet.size]
    raw = path.with_suffix(clip.suffix)
    raw.write_bytes(b"".join(changes.get(number, bytes)(packet) for number, packet in enumerate(packets)))
    if raw != path:
        rig.ffmpeg("-fflags", "+genpts", "-r", 25, "-i", raw, "-c", "copy", path)
    return path


def cut(packet):
    return packet[: len(packet) * 6 // 10]


def gone(packet):
    return b""


def samples_of(path):
    with closing(open_source(path)) as source:
        return list(source.read(unchanged))


def damaged(samples):
    return [sample.frame.index for sample in samples if sample.damaged]


@contextmanager
def items_of(name, **options):
    with closing(open_source(name, SourceConfig(**options))) as source, closing(source.items(unchanged)) as items:
        yield items


def until(items, condition):
    """The samples up to the first for which this holds."""
    found = []

    def arrived():
        if isinstance(item := next(items), Sample):
            found.append(item)
            return condition(item)

    wait_for(arrived)
    return found


def jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


NOISE = np.random.default_rng(0).integers(0, 100, (96, 128, 3), np.uint8)
WHOLE = jpeg(NOISE)
HALVES = {"open": cut(WHOLE), "with its end marker": cut(WHOLE) + b"\xff\xd9"}
halves = pytest.mark.parametrize("half", HALVES.values(), ids=HALVES)


@pytest.mark.parametrize("codec", CAMERAS)
@pytest.mark.parametrize(("suffix", "at", "cores"), [(None, 10, 1), (None, 14, 1), ("mp4", 10, 8), ("mp4", 19, 8)])
def test_a_cut_frame_spoils_those_up_to_a_keyframe(clips, tmp_path, caplog, monkeypatch, codec, suffix, at, cores):
    monkeypatch.setattr("os.cpu_count", lambda: cores)
    samples = samples_of(altered(clips[codec], tmp_path / f"a.{suffix or codec}", {at: cut}))
    assert len(samples) == 40 and damaged(samples) == list(range(at, 20))
    assert f"{20 - at} frame(s) had lost a part" in caplog.text


@pytest.mark.parametrize(("codec", "options"), [("h264", X264), ("hevc", f"{X265}:open-gop=0")])
def test_b_frames_that_are_shown_before_the_cut_frame_are_spoilt_too(tmp_path, codec, options):
    clip = encode(tmp_path / f"whole.{codec}", f"{options}:bframes=3:b-adapt=0 -crf 16", 20)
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
    whole = tmp_path / "whole.hevc"
    options = f"-frames:v 60 -s 256x192 {CAMERAS['hevc']}:info=0 -crf 16 -pix_fmt yuv420p"
    rig.ffmpeg("-i", scene.video, *options.split(), whole)
    broken = altered(whole, tmp_path / "a.hevc", dict.fromkeys(range(0, 60, 10), cut))
    command = ["stream", "--model", scene.model_file, "--gradients", "none", "--learn-batch", 8]
    reports = [cli(*command, "--source", path).err for path in (whole, broken)]
    assert ["Adaptation steps: none" in report for report in reports] == [False, True], reports
    assert "60 damaged" in reports[1]


def test_a_video_that_plays_as_a_camera_keeps_its_damage(clips, tmp_path):
    with closing(Replay(open_source(altered(clips["hevc"], tmp_path / "a.hevc", {10: cut})))) as source:
        assert not until(source.items(unchanged), lambda sample: sample.damaged)[0].damaged


@pytest.mark.parametrize("codec", CAMERAS)
def test_frames_that_lack_their_keyframe_are_counted_and_none_passes_for_whole(clips, tmp_path, caplog, codec):
    whole = {sample.frame.image.tobytes() for sample in samples_of(clips[codec])}
    with closing(open_source(altered(clips[codec], tmp_path / f"a.{codec}", {10: gone}))) as source:
        samples = list(source.read(unchanged))
    assert source.skipped == 39 - len(samples) > 0 and f"{source.skipped} frame(s) could not be decoded" in caplog.text
    assert [s.frame.image.tobytes() in whole for s in samples if not s.damaged] == [True] * 30


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b-frames.mp4", f"{X264}:bframes=8:b-adapt=0:open-gop=1:slices=3"),
        ("b-frames.avi", X264),
        ("interlaced.ts", f"{X264}:tff=1"),
        ("stripes.h264", f"{X264}:intra-refresh=1:bframes=0"),
        ("open.mkv", f"{X265}:bframes=4:hash=1:aud=1"),
        ("slices.ts", f"{X265}:slices=2:ctu=16"),
        ("deep.mp4", f"{X265} -pix_fmt yuv420p10le -s 250x186"),
        ("b-frames.mpg", "-c:v mpeg2video -bf 2"),
    ],
)
def test_a_whole_video_is_not_called_damaged(tmp_path, caplog, name, options):
    samples = samples_of(encode(tmp_path / name, options, 25))
    assert len(samples) == 25 and not damaged(samples) and not caplog.text


def test_nor_is_one_that_is_trimmed_or_joined_or_has_a_faulty_remark(clips, tmp_path, caplog):
    rig.ffmpeg("-ss", 0.2, "-i", altered(clips["hevc"], tmp_path / "a.mp4", {}), "-c", "copy", tmp_path / "trimmed.mp4")
    (tmp_path / "joined.ts").write_bytes(altered(clips["h264"], tmp_path / "a.ts", {}).read_bytes() * 2)
    too_short = b"\0\0\0\1\x4e\1\5\x70abc\x80"  # an SEI message that claims 112 bytes
    altered(clips["hevc"], tmp_path / "remark.hevc", {13: lambda packet: too_short + packet})
    for name, length in {"trimmed.mp4": 35, "joined.ts": 80, "remark.hevc": 40}.items():
        samples = samples_of(tmp_path / name)
        assert (len(samples), damaged(samples)) == (length, []), name
    assert "frame(s)" not in caplog.text


@pytest.mark.parametrize(("name", "options"), [("a.ts", f"{X264}:open-gop=1:repeat-headers=1"), ("a.hevc", X265)])
def test_nor_one_that_starts_at_a_keyframe_whose_b_frames_need_earlier_ones(tmp_path, caplog, name, options):
    clip = encode(tmp_path / "whole.mkv", f"{options}:bframes=3:b-adapt=0", 30)
    rig.ffmpeg("-i", clip, "-ss", 0.2, "-c", "copy", tmp_path / name)
    samples = samples_of(tmp_path / name)
    assert len(samples) == 20 and not damaged(samples) and not caplog.text


def test_a_stream_without_keyframes_is_whole_after_a_round_of_stripes(tmp_path, caplog):
    clip = encode(tmp_path / "whole.h264", f"{X264}:intra-refresh=1:bframes=0")
    joined = samples_of(altered(clip, tmp_path / "late.h264", dict.fromkeys(range(10), gone)))
    assert joined and not damaged(joined) and not caplog.text
    assert damaged(samples_of(altered(clip, tmp_path / "a.h264", {14: cut}))) == list(range(14, 30))


@pytest.mark.parametrize("at", [10, 14])
def test_a_frame_that_reaches_an_rtsp_server_cut_short(clips, tmp_path, at):
    whole = {sample.frame.image.tobytes() for sample in samples_of(clips["hevc"])}
    with closing(rig.RtspCamera(altered(clips["hevc"], tmp_path / "a.mp4", {at: cut}), tmp_path)) as camera:
        camera.start(size=None)
        with items_of(camera.url) as items:
            samples = until(items, lambda sample: sample.damaged) + until(items, lambda sample: not sample.damaged)
    assert all(sample.damaged or sample.frame.image.tobytes() in whole for sample in samples)


def test_a_packet_lost_over_rtsp_though_the_decoder_sees_nothing_wrong(clips, tmp_path):
    whole = {sample.frame.image.tobytes() for sample in samples_of(clips["hevc"])}
    camera = rig.RtspCamera(altered(clips["hevc"], tmp_path / "a.mp4", {}), tmp_path)
    with closing(camera), closing(rig.LossyRelay(camera)) as relay:
        camera.start(size=None)
        with items_of(relay.url) as items:
            before = until(items, lambda sample: sample.frame.index == 10)
            relay.lose = lambda payload: payload[0] >> 1 == 49 and payload[2] == 1  # the middle of a P frame
            after = until(items, lambda sample: sample.damaged)
            after += until(items, lambda sample: not sample.damaged)
    assert not damaged(before) and all(s.damaged or s.frame.image.tobytes() in whole for s in before + after)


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
            assert "too damaged to decode" in wait_for(lambda: getattr(next(items), "detail", None))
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
