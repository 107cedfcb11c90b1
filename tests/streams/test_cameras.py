import re
import signal
import threading
import time
from contextlib import closing
from itertools import islice, pairwise
from urllib.parse import quote, unquote, urlsplit

import numpy as np
import psutil
import pytest
import rig
from footage import items_of
from helpers import labelled, our_threads, wait_for, write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edgeunidg
from edgeunidg.addresses import Address, as_address
from edgeunidg.secret import Secret, revealed
from edgeunidg.streams.sources import camera_plan, link
from edgeunidg.streams.sources.camera import Camera
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.source import Sample, unchanged

RED = [np.full((48, 64, 3), (200, 30, 30), np.uint8)] * 20


@pytest.fixture
def gstreamer():
    if not camera_plan.gstreamer_python():
        pytest.skip("no OpenCV here has GStreamer: install python3-opencv")


@pytest.fixture(scope="module")
def red_clips(tmp_path_factory):
    """A folder in which the clips for RTSP are encoded only once."""
    folder = tmp_path_factory.mktemp("red")
    return write_video(folder / "red.avi", RED), folder


@pytest.fixture
def camera(red_clips):
    with closing(rig.RtspCamera(*red_clips, keyframes=3)) as camera:
        yield camera


@pytest.fixture
def red_mjpeg():
    with closing(rig.MjpegCamera(RED[:1])) as camera:
        yield camera


def is_red(items):
    sample = wait_for(lambda: isinstance(item := next(items), Sample) and item)
    return np.allclose(sample.frame.image[20, 20], RED[0][0, 0], atol=10)


def following(items, kind=Sample):
    """The next item that is not a tick, which must be of this kind."""
    item = wait_for(lambda: next(items))
    assert isinstance(item, kind), item
    return item


def outage(items):
    event = wait_for(lambda: isinstance(item := next(items), edgeunidg.Event) and item)
    assert event.kind == "outage"
    return event


def grabbers(parent=None):
    return [p for p in (parent or psutil.Process()).children() if "grabber.py" in str(p.cmdline())]


def test_rtsp_down_at_the_start_then_dropped_resized_and_frozen(camera):
    with items_of(camera.url, camera_timeout=1.5) as items:
        first = following(items, edgeunidg.Event)
        assert (first.kind, first.frame, first.detail) == ("outage", -1, "the connection is refused")
        camera.start()
        assert following(items, edgeunidg.Event).kind == "reconnected"
        frame = following(items).frame
        assert (frame.index, frame.image.shape) == (0, (48, 64, 3))
        assert frame.source == f"rtsp://127.0.0.1:{camera.port}/live" and abs(frame.time - time.time()) < 30
        handles, threads = psutil.Process().num_fds(), threading.active_count()
        camera.stop()
        dropped = outage(items)
        camera.start("96x32")
        assert following(items, edgeunidg.Event).detail.startswith("96 x 32 after")
        frame = following(items).frame
        assert (frame.index, frame.image.shape) == (dropped.frame + 1, (32, 96, 3))
        camera.freeze()
        assert outage(items).detail == "there was no frame for 1.5 s"
        assert list(islice(items, 5)) == [None] * 5
        camera.thaw()
        assert following(items, edgeunidg.Event).kind == "reconnected"
        grabbers()[0].send_signal(signal.SIGSTOP)  # a reader that hangs beyond any timeout of its own
        outage(items)
        assert following(items, edgeunidg.Event).kind == "reconnected"
        assert (len(grabbers()), psutil.Process().num_fds(), threading.active_count()) == (1, handles, threads)
    assert not grabbers()


def test_an_outage_is_an_event_and_the_password_is_nowhere(request, scene, tmp_path):
    request.addfinalizer((camera := rig.RtspCamera(scene.video, tmp_path)).close)  # nothing is learnt from plain red
    camera.start()
    options = ["--model", scene.model_file, "--out", "-", "--state", tmp_path / "state", "--method", "t3a"]
    url = camera.url.replace(f":{rig.PASSWORD}", "")
    loud = {"OPENCV_LOG_LEVEL": "INFO", "OPENCV_FFMPEG_DEBUG": "1"}
    with rig.Running("--source", url, *options, EDGEUNIDG_CAMERA_PASSWORD=rig.PASSWORD, **loud) as run:
        run.until(lambda: len(run.predictions) > 3)
        seen = [(p.cmdline(), p.environ()) for p in grabbers(run)]
        before = len(run.records)
        camera.stop()
        run.until(lambda: any(record.get("event") == "outage" for record in run.records[before:]))
        run.said("still down: the connection is refused")
        assert run.end() == 0 and run.records[-1]["event"] in ("outage", "state") and "label" not in run.records[-1]
    assert f"Adaptation steps: {len(run.predictions)}\n" in run.log
    (saved,) = (tmp_path / "state").glob("state-*")
    assert seen and "zq9" not in str([run.records, run.log, seen, saved.read_bytes()[:20_000]])


def test_a_percent_sign_may_be_an_escape_or_itself_and_a_wrong_password_is_named_and_not_shown(camera, capfd):
    camera.password = "a%40zq9"
    camera.start()
    for typed in ("a%40zq9", "a%2540zq9"):
        with items_of(camera.url.replace(rig.PASSWORD, typed)) as items:
            assert is_red(items)
    with items_of(camera.url) as items:
        assert outage(items).detail == "the camera refuses the user or the password"
    assert "zq9" not in str(capfd.readouterr())


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), st.sampled_from(["cam", "10.0.0.2:554"]))
def test_any_password_reaches_the_camera_and_not_the_name(password, host):
    for address in (
        Address.parse(f"rtsp://admin:{password}@{host}/a?channel=1"),
        Address.parse(f"rtsp://admin:{quote(password, safe='')}@{host}/a?channel=1"),
        Address.parse(f"rtsp://admin@{host}/a?channel=1", Secret(password)),
    ):
        assert str(address) == f"rtsp://{host}/a?channel=1"
        assert password in [unquote(urlsplit(revealed(url)).password) for url in address.urls()]


@pytest.mark.parametrize(
    "source",
    [
        "rtsp:/admin:zq9@127.0.0.1/live",
        "admin:zq9*@127.0.0.1/live",
        "rtps://admin:zq9@127.0.0.1/live",
        "rtsp://admin:zq9/live",
        "127.0.0.1/video?user=admin&pwd=a&zq9",
    ],
)
def test_a_mistyped_address_does_not_show_its_password(cli, source):
    assert "zq9" not in cli("stream", "--source", source, status=2).err


def test_passwords_in_parameters_and_pipelines_are_not_shown(monkeypatch):
    monkeypatch.setattr(camera_plan, "gstreamer_python", lambda: "python")
    monkeypatch.setattr(camera_plan, "has_element", lambda _: True)
    assert camera_plan.plan_camera("http://cam/v?user=a&password=b&zq9").name == "http://cam/v?user=***"
    assert camera_plan.plan_camera("rtsp://cam/v?channel=2&u=zq9&p=zq9").name == "rtsp://cam/v?channel=2&u=***"
    assert camera_plan.plan_camera("rtspsrc user-pw=zq9 ! decodebin").name == "rtspsrc pipeline"
    assert camera_plan.plan_camera("rtsp://10.0.0.2:554/live@2").targets == (Secret("rtsp://10.0.0.2:554/live@2"),)


@pytest.mark.parametrize("key", ["5nPr7RCmueGTKMP7", "123e4567-e89b-12d3-a456-426614174000", "live_" + "0f" * 16])
def test_a_key_in_the_path_is_not_shown_but_a_stream_s_usual_name_is(key):
    assert str(Address.parse(f"rtsp://nvr:7447/{key}/a.sdp")) == "rtsp://nvr:7447/***"
    assert (
        key not in str(as_address(f"rtps:/nvr/{key}")) and str(as_address(f"videos/{key}.mp4")) == f"videos/{key}.mp4"
    )
    for path in ("h264Preview_01_main", "Streaming/Channels/101", "axis-media/media.amp", "cgi-bin/videostream.cgi"):
        assert str(Address.parse(f"rtsp://averylongcamerahostname/{path}")) == f"rtsp://averylongcamerahostname/{path}"


def test_a_slow_consumer_gets_the_newest_frame():
    ramp = [np.full((16, 16, 3), level, np.uint8) for level in range(250)]
    with closing(rig.MjpegCamera(ramp, 0.02)) as camera, closing(open_source(camera.url)) as source:
        camera.pictures += camera.pictures[-1:] * 10_000
        samples = source.read(unchanged)
        next(samples)
        start = camera.sent
        wait_for(lambda: camera.sent > start + 50)
        frame = next(samples).frame
        assert frame.index == 1 and frame.image[0, 0, 0] > start + 25 and source.dropped > 25


def test_leaving_the_loop_releases_the_camera_and_max_fps_paces_it(mjpeg, scene):
    live = edgeunidg.stream(mjpeg.url, scene.model, max_fps=10, crop="0.5,0,0.5,1")
    frames = [prediction.frame for prediction in islice(live, 6)]
    assert frames[-1].time - frames[1].time > 0.25 and live._feed.runners[0].backend.batch_size == 1
    assert frames[0].image.shape[1] * 2 == next(open_source(scene.video).read(unchanged)).pixels.shape[1]
    assert not grabbers() and not our_threads()
    with pytest.raises(edgeunidg.UserError, match="has ended"):
        iter(live)


def test_an_outage_ends_a_batch_and_stop_ends_an_outage(mjpeg, scene):
    order = []

    def on_event(event):
        if event.kind not in ("status", "state", "unlearnt"):
            order.append(event.kind)
            threading.Timer(0.3, live.stop).start()

    live = edgeunidg.stream(mjpeg.url, scene.model, method="tent", batch_size=50, on_event=on_event)
    for prediction in live:
        order.append(prediction.frame.index)
        mjpeg.on = False
    assert order == [*range(len(order) - 1), "outage"] and live.summary().outages == 1


def test_a_killed_stream_lets_go_of_its_camera(mjpeg, scene):
    with rig.Running("--source", mjpeg.url, "--model", scene.model_file, "--out", "-", "--method", "tent") as run:
        run.until(lambda: run.records)
        (grabber,) = grabbers(run)
    wait_for(lambda: not grabber.is_running() or grabber.status() == psutil.STATUS_ZOMBIE)


def test_a_local_camera_is_checked_at_once_and_then_reconnected(red_mjpeg):
    plan = link.Plan("camera", (red_mjpeg.url,), "ANY", local=True)
    with closing(Camera(plan, 5)) as source, closing(source.items(unchanged)) as items:
        assert is_red(items)
        red_mjpeg.on = False
        outage(items)
        with pytest.raises(edgeunidg.UserError, match="No camera opens"):
            Camera(plan, 5)
        red_mjpeg.on = True
        assert following(items, edgeunidg.Event).kind == "reconnected"


def test_frames_over_the_limit_are_refused(red_mjpeg, monkeypatch):
    monkeypatch.setattr(link, "MAX_PIXELS", 100)
    with items_of(red_mjpeg.url) as items:
        assert "megapixels" in following(items, edgeunidg.Event).detail


@pytest.mark.parametrize("kind", ["http", "http-gstreamer", "pipeline"])
def test_red_stays_red(request, red_mjpeg, kind):
    decoder = "auto" if kind == "http" else request.getfixturevalue("gstreamer") or "gstreamer"
    pipeline = "videotestsrc is-live=true pattern=solid-color foreground-color=0xffc81e1e ! video/x-raw,format=RGB"
    with items_of(pipeline if kind == "pipeline" else red_mjpeg.url, decoder=decoder) as items:
        assert is_red(items)


def test_gstreamer_also_waits_for_a_camera_and_reconnects(gstreamer, camera):
    with items_of(camera.url, decoder="gstreamer", camera_timeout=1.5) as items:
        for size in ("64x48", "96x32"):
            outage(items)
            camera.start(size)
            assert following(items, edgeunidg.Event).detail.startswith(size.replace("x", " x ")) and is_red(items)
            camera.stop()


def test_a_bad_pipeline_says_why(gstreamer):
    rig.program("gst-inspect-1.0")
    with pytest.raises(edgeunidg.UserError, match="no element called videoconvrt"):
        open_source('videotestsrc name="a ! zq9 b" ! video/x-raw,width=64 ! videoconvrt')


def test_a_jetson_decodes_in_hardware_if_told_to(monkeypatch):
    """Only what is asked for: NVIDIA's elements are not here to run."""
    with pytest.raises(edgeunidg.UserError, match="needs a Jetson"):
        camera_plan.plan_camera("csi://1")
    for name, value in {"is_jetson": True, "has_element": True, "gstreamer_python": "python"}.items():
        monkeypatch.setattr(camera_plan, name, lambda *_, value=value: value)
    csi, rtsp = (
        revealed(*camera_plan.plan_camera(name, decoder="gstreamer").targets)
        for name in ("csi://1", 'rtsp://a:b" ! c@cam/live')
    )
    assert re.fullmatch(r"nvarguscamerasrc sensor-id=1 .*NVMM.* ! nvvidconv .* ! appsink drop=true.*", csi)
    assert re.match(r'rtspsrc protocols=tcp .*user-pw="b\\" ! c" ! .* ! nvv4l2decoder ! nvvidconv', rtsp)
    assert camera_plan.plan_camera("rtsp://cam/live").backend == "FFMPEG"


def test_max_fps_thins_a_video_by_its_times_and_keeps_the_numbers(cli, scene, tmp_path):
    video = write_video(tmp_path / "a.avi", RED * 3, fps=30)
    found = labelled(cli("stream", "--source", video, "--model", scene.model_file, "--max-fps", 4, "--out", "-").out)
    assert len(found) == 8 and {b["frame"] - a["frame"] for a, b in pairwise(found)} == {7, 8}


def test_a_crop_in_pixels_follows_the_resolution(scene, tmp_path):
    for number, side in enumerate((40, 80)):
        image = Image.new("RGB", (side, side))
        image.paste("red", (side // 2, side // 4, side, side // 2))
        image.save(tmp_path / f"{number}.png")
    images = [p.frame.image for p in edgeunidg.stream(tmp_path, scene.model, method="none", crop=(20, 10, 20, 10))]
    assert [image.shape[:2] for image in images] == [(10, 20), (20, 40)]
    assert all((image == (255, 0, 0)).all() for image in images)
    with pytest.raises(edgeunidg.UserError, match="outside the frame, which is 40 x 40"):
        list(edgeunidg.stream(tmp_path, scene.model, method="none", crop="0,0,41,40"))


def test_capture_saves_only_what_is_new_and_adds_to_the_folder(cli, tmp_path):
    rng, frames = np.random.default_rng(0), []
    for place in (0, 0, 20, 20, 0, 40):  # a small object on a noisy background
        frames.append(rng.normal(100, 4, (96, 96, 3)).astype(np.uint8))
        frames[-1][place : place + 16, :16] = (250, 0, 0)
    arguments = ["capture", "--source", write_video(tmp_path / "a.avi", frames), "--out", tmp_path / "data/thing"]
    assert "Saved 2 of 3" in cli(*arguments, "--count", 2).err
    assert "Saved 1 of 6" in cli(*arguments).err
    assert len({path.name.split("_")[0] for path in (tmp_path / "data/thing").iterdir()}) == 2
    assert all(s.frame.image[..., 0].max() > 230 for s in open_source(tmp_path / "data").read(unchanged))


def test_a_still_scene_gives_a_class_to_train_on(cli, tmp_path):
    video = write_video(tmp_path / "a.avi", [np.full((32, 32, 3), 90, np.uint8)] * 150)
    assert "Saved 10 of 150" in cli("capture", "--source", video, "--out", tmp_path / "empty").err


def test_capture_from_a_camera(cli, mjpeg, tmp_path):
    assert "Saved 3 of" in cli("capture", "--source", mjpeg.url, "--out", tmp_path, "--count", 3).err
