import csv
import os
import re
import shutil
import subprocess
from copy import deepcopy
from subprocess import PIPE

import cv2
import numpy as np
import pytest
import rig
from helpers import command, labelled, read_video, timm_folder, write_image

import edgeunidg
from edgeunidg.adaptation.registry import METHODS
from edgeunidg.exporters.session import Session
from edgeunidg.runtime.loaders import in_torch


@pytest.fixture
def run(cli, scene):
    return lambda *more: cli("stream", "--source", scene.video, "--model", scene.model_file, "--device", "cpu", *more)


@pytest.mark.parametrize("method", ["unidg-live", "tent", "none"])
def test_every_frame_is_predicted_and_labels_change_nothing(run, scene, method):
    plain = labelled(run("--method", method, "--out", "-").out)
    scored = run("--method", method, "--out", "-", "--labels", scene.labels)
    assert [r["frame"] for r in plain] == list(range(1210))
    assert [(r["label"], r["confidence"]) for r in plain] == [
        (r["label"], r["confidence"]) for r in labelled(scored.out)
    ]
    accuracy = np.mean([r["label"] == truth for r, truth in zip(plain, scene.truth, strict=True)])
    assert f"Accuracy: {accuracy:.1%}" in scored.err and "Frames: 1210" in scored.err


@pytest.mark.parametrize("smooth", [True, False])
def test_the_frozen_model_beside_a_method_is_none(scene, smooth):
    options = {"smooth": smooth, "device": "cpu"}
    live = list(edgeunidg.stream(scene.video, scene.model, compare=True, **options))
    frozen = [p.label for p in edgeunidg.stream(scene.video, scene.model, method="none", **options)]
    assert [p.frozen_label for p in live] == frozen != [p.label for p in live]


def test_reference_really_runs_in_onnx_runtime_once_a_batch(run, scene, monkeypatch):
    sizes, call = [], Session.__call__
    monkeypatch.setattr(Session, "__call__", lambda self, x: sizes.append(len(x)) or call(self, x))
    assert "Reference: torch" in run("--reference", "torch", "--max-frames", 70).err and not sizes
    report = run("--max-frames", 71, "--batch-size", 20, "--labels", scene.labels).err
    assert "Reference: ONNX Runtime, CPUExecutionProvider" in report
    assert sizes[-4:] == [20, 20, 20, 11]


def test_summary_says_when_nothing_was_learnt(run):
    assert "Adaptation steps: none, as there were too few" in run("--max-frames", 5).err
    assert re.search(r"Adaptation steps: 2\n", run("--max-frames", 64, "--method", "tent").err)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_streams_a_video_and_a_single_image(run, scene, method):
    assert len(labelled(run("--method", method, "--out", "-", "--max-frames", 40).out)) == 40
    (prediction,) = edgeunidg.stream(next((scene.data / "3").iterdir()), scene.model, method=method)
    assert prediction.label == "3" and prediction.top_k[0] == ("3", prediction.confidence)


def test_csv_and_video_keep_names_as_text_and_red_as_red(cli, scene, tmp_path, monkeypatch):
    model = deepcopy(scene.model)
    model.classes = tuple(f'=SUM(1,"é{i}")[/x]\x1b[2J' for i in range(10))
    edgeunidg.save_model(model, tmp_path / "m")
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / "@in/a,1.png", size=(33, 21))
    write_image(tmp_path / "@in/b.png", size=(500, 700))
    report = cli("stream", "--source", "@in", "--model", "m", "--out", "new/r.csv", "--video", "new/v.mp4").err
    with (tmp_path / "new/r.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if not row["event"]]
    assert [row["source"] for row in rows] == ["'@in/a,1.png", "'@in/b.png"]
    assert all(row["label"][0] == "'" and row["label"][1:] in model.classes for row in rows)
    assert "\x1b" not in report and "[/x]" in report
    frames = read_video(tmp_path / "new/v.mp4")
    assert len(frames) == 2 and frames[0][:20].min(2).max() > 200  # white text
    np.testing.assert_allclose([frame[120, 160] for frame in frames], [(200, 30, 30)] * 2, atol=12)


def test_the_default_model_has_readable_imagenet_names(cli, scene, tmp_path, monkeypatch):
    timm_folder(tmp_path, "mobilenetv3_small_100", classes=[""] * 1000, size=64)
    config = tmp_path / "config.json"
    config.write_text(re.sub(r'"label_names": \[.*?\], ', "", config.read_text()))
    monkeypatch.setattr(in_torch, "DEFAULT_MODEL", str(tmp_path))
    classes = in_torch.resolve_model(None).classes
    assert (classes[0], classes[817], classes[517]) == ("tench", "sports car", "crane (n03126707)")
    assert len(set(classes)) == 1000
    output = cli("stream", "--source", scene.video, "--max-frames", 3, "--out", "-").out
    assert [record["label"] in classes for record in labelled(output)] == [True] * 3


@pytest.fixture
def long_run(scene, tmp_path):
    listing = tmp_path / "long.txt"
    listing.write_text("\n".join(map(str, list(scene.data.glob("*/*"))[:100] * 60)))
    return ["--source", listing, "--model", scene.model_file, "--out", "-"]


def test_sigterm_ends_with_a_summary_and_a_playable_video(long_run, tmp_path):
    with rig.Running(*long_run, "--video", tmp_path / "v.mp4") as run:
        run.until(lambda: len(run.records) > 40)
        assert run.end() == 0 and f"Frames: {len(run.predictions)} in" in str(run.log)
    assert len(read_video(tmp_path / "v.mp4")) == len(run.predictions) < 6000


def test_a_closed_pipe_gives_no_traceback(long_run):
    with subprocess.Popen(command("stream", *long_run), stdout=PIPE, stderr=PIPE, text=True) as process:
        assert labelled(process.stdout.readline())[0]["frame"] == 0
        process.stdout.close()
        report = process.stderr.read()
    assert "Traceback" not in report and "Exception" not in report


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
@pytest.mark.skipif(bool(re.search(r"GUI: +NONE", cv2.getBuildInformation())), reason="OpenCV is headless")
def test_show_opens_a_window_and_q_stops(long_run):
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=PIPE, text=True) as screen:
        try:
            env = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
            with rig.Running(*long_run, "--show", DISPLAY=env["DISPLAY"]) as run:
                run.until(lambda: run.records)
                run.reading.clear()  # so that it cannot end before the key is pressed
                find = ["xdotool", "search", "--sync", "--onlyvisible", "--name", "^edgeunidg$"]
                subprocess.run([*find, "windowfocus", "--sync", "sleep", "1", "key", "q"], env=env, timeout=90)
                assert run.end(None) == 0
        finally:
            screen.terminate()
    assert 0 < int(re.search(r"Frames: (\d+)", str(run.log))[1]) < 6000
