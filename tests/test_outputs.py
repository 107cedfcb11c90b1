import csv
import http.client
import json
import re
import signal
import socket
from contextlib import ExitStack, closing
from copy import deepcopy
from itertools import groupby, pairwise

import numpy as np
import pytest
import rig
from helpers import read_video, records, wait_for
from paho.mqtt.client import CallbackAPIVersion, Client
from prometheus_client.parser import text_string_to_metric_families

import edgeunidg
from edgeunidg.streams.sinks.monitor import Monitor
from edgeunidg.streams.sinks.video import AnnotatedVideo
from edgeunidg.streams.sinks.records import RecordWriter
from edgeunidg.streams.sinks.rotation import Rotation
from edgeunidg.streams.web.server import Server

NAMES = [f'<img src=x onerror=alert({i})>"\\é/+#' for i in range(10)]


def prediction(index, label="a"):
    image = np.random.default_rng(index).integers(255, size=(48, 64, 3), dtype=np.uint8)
    return edgeunidg.Prediction(edgeunidg.Frame(image, index, index / 10, "camera"), label, 0.5, (), 1.0)


@pytest.fixture
def odd_model(scene, tmp_path):
    model = deepcopy(scene.model)
    model.classes = tuple(NAMES)
    edgeunidg.save_model(model, tmp_path / "odd")
    return tmp_path / "odd"


def get(port, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")


def test_changes_only_and_min_confidence(cli, scene):
    def run(*options):
        common = ["--source", scene.video, "--model", scene.model_file, "--method", "none", "--out", "-"]
        return [(r["frame"], r["label"], r["confidence"]) for r in records(cli("stream", *common, *options).out)]

    every = run()
    sure = [r for r in every if r[2] >= 0.87654]
    assert run("--min-confidence", 0.87655) == sure and 0 < len(sure) < len(every)
    assert run("--changes-only", "--min-confidence", 0.87655) == [next(g) for _, g in groupby(sure, lambda r: r[1])]


def test_logs_rotate_and_a_restart_loses_nothing(tmp_path):
    path, rotation = tmp_path / "r.csv", Rotation(0.001, keep=3)
    (tmp_path / "r.1.csv").write_text("someone else's")

    def write(numbers):
        with closing(RecordWriter(path, rotation)) as writer:
            for number in numbers:
                writer.write(prediction(number))
        files = [*sorted(tmp_path.glob("r.??????.csv")), path]
        return files, [int(row["frame"]) for file in files for row in csv.DictReader(file.read_text().splitlines())]

    files, frames = write(range(500))
    assert len(files) == 4 and frames == list(range(frames[0], 500)) and all(f.stat().st_size < 1100 for f in files)
    for number in range(500, 510):
        files, frames = write([number])
    assert frames == list(range(frames[0], 510)) and len(frames) > 60 and (tmp_path / "r.1.csv").exists()


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi"])
def test_a_video_plays_at_any_moment_and_rotates(tmp_path, suffix):
    path = tmp_path / f"v{suffix}"
    with closing(AnnotatedVideo(path, lambda: 10, Rotation())) as video:
        for index in range(50):
            video.write(prediction(index))
        (tmp_path / f"killed{suffix}").write_bytes(path.read_bytes()[:-100])
    assert len(read_video(tmp_path / f"killed{suffix}")) >= 35 and len(read_video(path)) == 50
    with closing(AnnotatedVideo(path, lambda: 10, Rotation(path.stat().st_size / 3e6, keep=9))) as video:
        for index in range(50):
            video.write(prediction(index))
    lengths = [len(read_video(file)) for file in tmp_path.glob("v.*")]
    assert sum(lengths) == 100 and len(lengths) > 3


def test_the_live_page_metrics_and_health(mjpeg, odd_model, page, tmp_path):
    url, token = mjpeg.url.replace("//", "//admin:zq9@"), "a+b/c="
    options = ["--out", "-", "--video", tmp_path / "v.mp4", "--serve", 0, "--max-frame-age", 2, "--max-fps", 30]
    with (
        rig.Running("--source", url, "--model", odd_model, *options, EDGEUNIDG_TOKEN=token) as run,
        ExitStack() as stack,
    ):
        port = int(re.search(r"http://127.0.0.1:(\d+)/", run.said("Serving on"))[1])
        for path in ("/", "/status", "/frame.jpg", "/metrics", "/healthz", "/?token=wrong"):
            assert get(port, path)[0] == 401
        for _ in range(5):  # viewers that ask and never read, or never finish asking
            for request in (f"GET /frame.jpg?token={token} HTTP/1.0\r\n\r\n", "GET /sta"):
                stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(request.encode())
        page.goto(f"http://127.0.0.1:{port}/?token={token}")
        page.wait_for_selector("#state:text-is('Live')")
        wait_for(lambda: page.evaluate("document.getElementById('picture').naturalWidth"))
        assert page.inner_text("#label") in NAMES and page.locator("img").count() == 1
        assert float(page.inner_text("#fps")) > 0 and float(page.inner_text("#shift")) >= 0
        assert page.inner_text("#latency").endswith(" ms")
        run.until(lambda: len(run.records) > 90)
        bearer = {"Authorization": f"Bearer {token}"}
        assert get(port, "/healthz", **bearer) == (200, "ok\n")
        mjpeg.on = False
        page.wait_for_selector("#events li:has-text('outage')")
        run.until(lambda: get(port, "/healthz", **bearer)[0] == 503)
        assert "No frame for" in page.inner_text("#state")
        text = get(port, "/metrics", **bearer)[1]
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        counts = {s.labels["label"]: s.value for s in samples if s.name == "edgeunidg_predictions_total"}
        labels = [record["label"] for record in run.records if "label" in record]
        assert counts == {label: labels.count(label) for label in labels}
        assert 'edgeunidg_events_total{kind="outage"} 1' in text and "edgeunidg_healthy 0" in text
        assert "zq9" not in text + page.content() + str(run.log) and token not in str(run.log)
        run.end(signal.SIGKILL)
        page.wait_for_selector("#state:has-text('does not answer')")
    assert len(read_video(tmp_path / "v.mp4")) > len(labels) - 40


def test_without_a_token_only_loopback_names_are_answered():
    with closing(Server("0", None)) as server:
        host, port = server.server_address
        server.show(monitor := Monitor(10, lambda: None))
        assert host == "127.0.0.1" and get(port, "/healthz")[0] == 503
        monitor.write(prediction(0))
        assert [get(port, "/frame.jpg", Host=name)[0] for name in (f"localhost:{port}", "other.example")] == [200, 403]
        with pytest.raises(edgeunidg.UserError, match="Cannot serve"):
            Server(str(port), None)


def test_mqtt_through_a_dead_restarted_and_frozen_broker(mjpeg, odd_model, tmp_path):
    broker, messages = rig.Broker(tmp_path), []
    listener = Client(CallbackAPIVersion.VERSION2)
    listener.username_pw_set("box", rig.PASSWORD)
    listener.on_connect = lambda client, *_: client.subscribe("#")
    listener.on_message = lambda client, data, message: messages.append((message.topic, message.payload.decode()))
    listener.reconnect_delay_set(1, 1)
    listener.connect_async("127.0.0.1", broker.port)
    listener.loop_start()
    mqtt = ["--mqtt", f"mqtt://box:{rig.PASSWORD}@127.0.0.1:{broker.port}", "--mqtt-topic", "home/gate"]

    def heard(name):
        return [text for topic, text in messages if topic == f"home/gate/{name}"]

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
                assert all(a != b for a, b in pairwise(heard("label")[2:]))
                broker.freeze()
                goes_on()
                broker.stop()
            broker.start()
            messages.clear()
            for mjpeg.on, state in [(True, "online"), (False, "offline"), (True, "online")]:
                run.until(lambda state=state: heard("availability")[-1:] == [state])
            assert [json.loads(text)["event"] for text in heard("event")] == ["outage", "reconnected"]
        wait_for(lambda: heard("availability")[-1] == "offline")  # its last will
        assert all(topic.count("/") == 2 for topic, _ in messages) and "zq9" not in str(run.log)
    finally:
        broker.close()
        listener.loop_stop()
