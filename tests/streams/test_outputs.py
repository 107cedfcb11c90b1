import csv
import fcntl
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, closing
from copy import deepcopy
from itertools import groupby, pairwise

import numpy as np
import pytest
import rig
from helpers import command, labelled, read_video, wait_for
from prometheus_client.parser import text_string_to_metric_families

import edgeunidg
from edgeunidg.config import RegionConfig
from edgeunidg.streams.sinks.filters import Filter
from edgeunidg.streams.sinks.records import RecordWriter
from edgeunidg.streams.sinks.rotation import Rotation
from edgeunidg.streams.sinks.video import AnnotatedVideo
from edgeunidg.types import Scene

EVERYTHING = Filter({(None, None): RegionConfig()})
NAMES = [f'<img src=x onerror=alert({i})>"\\é/+#' for i in range(10)]


def scene_at(index):
    image = np.random.default_rng(index).integers(255, size=(48, 64, 3), dtype=np.uint8)
    frame = edgeunidg.Frame(image, index, index / 10, "camera")
    return Scene(None, frame, (edgeunidg.Prediction(frame, "a", 0.5, (), 1.0),))


@pytest.fixture
def odd_model(scene, tmp_path):
    model = deepcopy(scene.model)
    model.classes = tuple(NAMES)
    edgeunidg.save_model(model, tmp_path / "odd")
    return tmp_path / "odd"


def test_changes_only_and_min_confidence(cli, scene):
    def run(*options):
        common = ["--source", scene.video, "--model", scene.model_file, "--method", "none", "--out", "-"]
        return [(r["frame"], r["label"], r["confidence"]) for r in labelled(cli("stream", *common, *options).out)]

    every = run()
    sure = [r for r in every if r[2] >= 0.87654]
    assert run("--min-confidence", 0.87655) == sure and 0 < len(sure) < len(every)
    assert run("--changes-only", "--min-confidence", 0.87655) == [next(g) for _, g in groupby(sure, lambda r: r[1])]


def test_logs_rotate_and_a_restart_loses_nothing(tmp_path):
    path, rotation = tmp_path / "r.csv", Rotation(0.001, keep=3)
    (tmp_path / "r.1.csv").write_text("someone else's")

    def write(numbers):
        with closing(RecordWriter(path, EVERYTHING, rotation)) as writer:
            for number in numbers:
                writer.write(scene_at(number))
        files = [*sorted(tmp_path.glob("r.??????.csv")), path]
        return files, [int(row["frame"]) for file in files for row in csv.DictReader(file.read_text().splitlines())]

    files, frames = write(range(500))
    assert len(files) == 4 and frames == list(range(frames[0], 500)) and all(f.stat().st_size < 1100 for f in files)
    for number in range(500, 510):
        files, frames = write([number])
    assert frames == list(range(frames[0], 510)) and len(frames) > 40 and (tmp_path / "r.1.csv").exists()


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi"])
def test_a_video_plays_at_any_moment_and_rotates(tmp_path, suffix):
    path = tmp_path / f"v{suffix}"
    with closing(AnnotatedVideo(path, lambda: 10, Rotation())) as video:
        for index in range(50):
            video.write(scene_at(index))
        (tmp_path / f"killed{suffix}").write_bytes(path.read_bytes()[:-100])
    assert len(read_video(tmp_path / f"killed{suffix}")) >= 35 and len(read_video(path)) == 50
    with closing(AnnotatedVideo(path, lambda: 10, Rotation(path.stat().st_size / 3e6, keep=9))) as video:
        for index in range(50):
            video.write(scene_at(index))
    lengths = [len(read_video(file)) for file in tmp_path.glob("v.*")]
    assert sum(lengths) == 100 and len(lengths) > 3


def test_the_live_page_metrics_and_health(mjpeg, odd_model, page, tmp_path):
    url, token = mjpeg.url.replace("//", "//admin:zq9@"), "a+b/c="
    options = ["--out", "-", "--video", tmp_path / "v.mp4", "--serve", 0, "--max-frame-age", 2, "--max-fps", 30]
    with (
        rig.Running("--source", url, "--model", odd_model, *options, EDGEUNIDG_TOKEN=token) as run,
        ExitStack() as stack,
    ):
        port = run.port
        for path in ("/", "/status", "/frame.jpg", "/metrics", "/healthz", "/?token=wrong"):
            assert run.get(path)[0] == 401
        for _ in range(5):  # viewers that ask and never read, or never finish asking
            for request in (f"GET /frame.jpg?token={token} HTTP/1.0\r\n\r\n", "GET /sta"):
                stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(request.encode())
        page.goto(f"http://127.0.0.1:{port}/?token={token}")
        page.wait_for_selector(".state:text-is('Live')")
        page.wait_for_selector("canvas[data-ready=true]")
        assert page.text_content(".region .label") in NAMES and page.locator("main img, nav, button").count() == 0
        page.click(".region")
        wait_for(lambda: page.evaluate("document.querySelector('.tile img')?.naturalWidth"))
        assert "ms to a label, shift" in page.inner_text("dd.figures") and page.locator("button:enabled").count() == 0
        page.go_back()
        run.until(lambda: len(run.records) > 90)
        bearer = {"Authorization": f"Bearer {token}"}
        assert run.get("/healthz", **bearer) == (200, b"ok\n")
        mjpeg.on = False
        page.wait_for_selector("#events li:has-text('outage')")
        run.until(lambda: run.get("/healthz", **bearer)[0] == 503)
        assert page.inner_text(".state") == "No picture"
        text = run.get("/metrics", **bearer)[1].decode()
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        counts = {s.labels["label"]: s.value for s in samples if s.name == "edgeunidg_predictions_total"}
        labels = [record["label"] for record in run.predictions]
        assert counts == {label: labels.count(label) for label in labels}
        assert 'edgeunidg_events_total{kind="outage"} 1' in text and "edgeunidg_healthy 0" in text
        assert "zq9" not in text + page.content() + str(run.log) and token not in str(run.log)
        run.end(signal.SIGKILL)
        page.wait_for_selector("#connection:has-text('does not answer')")
    assert len(read_video(tmp_path / "v.mp4")) > len(labels) - 40


def test_mqtt_through_a_dead_restarted_and_frozen_broker(mjpeg, odd_model, tmp_path):
    broker = rig.Broker(tmp_path)
    listener, mqtt = rig.Listener(broker), ["--mqtt", broker.url, "--mqtt-topic", "home/gate"]
    messages = listener.messages

    def heard(name):
        return listener.heard(f"home/gate/{name}")

    def goes_on():
        count = len(run.records)
        run.until(lambda: len(run.records) > count + 50)

    try:
        with rig.Running("--source", mjpeg.url, "--model", odd_model, "--out", "-", "--method", "none", *mqtt) as run:
            run.said("cannot be reached")
            for _ in range(2):
                goes_on()
                messages.clear()
                broker.start()
                run.until(lambda: len(heard("label")) > 5 and heard("availability") == ["online"])
                assert set(heard("label")) <= set(NAMES) and json.loads(heard("record")[0])["label"] in NAMES
                assert sum(a == b for a, b in pairwise(heard("label"))) <= 1  # it is repeated once, on connecting
                broker.freeze()
                goes_on()
                broker.stop()
            messages.clear()
            broker.start()
            for mjpeg.on, state in [(True, "online"), (False, "offline"), (True, "online")]:
                run.until(lambda state=state: heard("availability")[-1:] == [state])
            kinds = [json.loads(text)["event"] for text in heard("event")]
            assert [kind for kind in kinds if kind not in ("status", "state")] == ["outage", "reconnected"]
        wait_for(lambda: heard("availability")[-1] == "offline")  # its last will
        assert all(topic.count("/") == 2 for topic, _ in messages) and "zq9" not in str(run.log)
    finally:
        broker.close()
        listener.close()


@pytest.mark.parametrize("how", ["move", "create", "copytruncate"])
def test_a_file_that_logrotate_takes_is_started_again(tmp_path, how):
    path, old = tmp_path / "r.csv", tmp_path / "r.csv.1"
    with closing(RecordWriter(path, EVERYTHING, Rotation())) as writer:
        writer.write(scene_at(0))
        shutil.copy(path, old) if how == "copytruncate" else path.rename(old)
        if how != "move":
            path.write_text("")
        writer.write(scene_at(1))
    assert [[row["frame"] for row in csv.DictReader(x.read_text().splitlines())] for x in (old, path)] == [["0"], ["1"]]


def test_a_stalled_reader_costs_a_camera_records_and_nothing_else(mjpeg, scene):
    mjpeg.interval = 0.002
    options = ["--model", scene.model_file, "--method", "none", "--out", "-", "--serve", 0]
    with rig.Running("--source", mjpeg.url, *options) as run:

        def lost():
            return float(re.search(rb'lost_records_total{output="standard output"} (.+)', run.get("/metrics")[1])[1])

        def events():
            return [x["event"] for x in json.loads(run.get("/status")[1])["events"] if x["event"] != "status"]

        run.until(lambda: run.records)
        assert not lost()
        run.reading.clear()
        run.until(lambda: lost() > 50)
        assert events() == ["records-lost"] and run.get("/healthz")[0] == 200
        run.reading.set()
        run.until(lambda: any(record.get("event") == "records-resumed" for record in run.records))
        numbers, missing = [record["frame"] for record in run.predictions], lost()
        changes = int(float(re.search(rb'events_total{kind="status"} (.+)|$', run.get("/metrics")[1])[1] or 0))
        assert 0 <= missing - (numbers[-1] + 1 - len(numbers)) <= changes  # events can be lost too
        run.reading.clear()
        run.until(lambda: lost() > missing)
        assert run.end() == 0
    assert any("record(s) are missing from standard output" in line for line in run.log)


def test_a_file_waits_for_a_stalled_reader(scene):
    options = ["--model", scene.model_file, "--method", "none", "--out", "-", "--serve", 0]
    with rig.Running("--source", scene.video, *options) as run:
        run.reading.clear()
        run.until(lambda: (status := json.loads(run.get("/status")[1]))["prediction"] and status["frame_age"] > 4)
        run.reading.set()
        assert run.end(None) == 0 and [r["frame"] for r in run.predictions] == list(range(1210))


def test_sigterm_ends_it_while_its_output_is_stalled(scene, tmp_path):
    """Not forked, as that skips the interpreter's last flush, which a writer that is stuck can block."""
    unread, full = os.pipe()
    os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
    outputs = ["--out", "-", "--video", video := tmp_path / "video.mp4"]
    arguments = ["--source", scene.video, "--model", scene.model_file, "--method", "none", *outputs]
    with subprocess.Popen(command("stream", *arguments), stdout=full, stderr=subprocess.PIPE) as process:
        try:
            wait_for(lambda: video.exists() and video.stat().st_size)  # so a frame has reached the outputs
            process.terminate()
            assert process.wait(60) == 0 and b"are missing from standard output" in process.stderr.read()
        finally:
            process.kill()
            os.close(unread)
            os.close(full)
