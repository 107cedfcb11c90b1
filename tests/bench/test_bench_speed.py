"""`bench speed` and `bench memory` report what ran. How fast that was is for the benchmarks to say."""

import json
import re
from dataclasses import astuple

import pytest
import torch
from helpers import make_adapter, pictures, tiny_model
from PIL import Image

from edgeunidg.backends.eager import EagerEngine
from edgeunidg.bench.speed.plain import PlainFrozen, PlainTent
from edgeunidg.bench.speed.trials import CONTENDERS


@pytest.mark.slow
def test_bench_alone_is_bench_speed_and_needs_no_data(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = ["--backbone", "test_resnet", "--size", 32, "--batch-size", 8, "--rounds", 1, "--device", "cpu"]
    report = cli("bench", "--json", "speed.json", *small).err
    document = json.loads((tmp_path / "speed.json").read_text())
    results = {(r["method"], r["engine"], r["case"]): r for r in document["results"]}
    assert list(results) == list(map(astuple, CONTENDERS)) and "Warning" not in report
    for (method, engine, case), r in results.items():
        assert (r["backbone"], r["batch_size"]) == ("test_resnet", 1 if case == "camera" else 8)
        assert min(r["step_ms"], r["fps"], r["startup_s"], r["peak_resident_mb"]) > 0
        assert 0 < r["latency_p50_ms"] <= r["latency_p99_ms"]
        assert ("ONNX Runtime" in r["reference"]) == (engine != "plain" and method != "tent")
        if case != "camera":
            share = 0 if method == "none" else 0.25 if (method, case) == ("unidg-live", "batch") else 1
            assert r["learnt"] / r["frames"] == pytest.approx(share, abs=0.1)
    assert document["machine"]["torch"] in torch.__version__ and document["machine"]["cpu"]
    assert "| tent plain |" in (tmp_path / "runs/speed/results.md").read_text()
    assert Image.open(tmp_path / "runs/speed/speed.png").width > 500


@pytest.mark.slow
def test_a_source_is_timed_stage_by_stage(cli, scene, tmp_path):
    given = ["--model", scene.model_file, "--source", scene.video, "--max-frames", 300, "--rounds", 1]
    cli("bench", "speed", *given, "--methods", "unidg-live", "--out", tmp_path, "--device", "cpu")
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    assert [r["engine"] for r in results] == ["tuned", "tuned", "runner", "runner"]
    for usual, all_new in (results[:2], results[2:]):
        assert usual["frames"] == 300 and 0 < usual["learnt"] < all_new["learnt"] == 288
        assert list(usual["stages_ms"]) == ["decode", "preprocess", "predict", "learn", "write"]
        assert all(value > 0 for value in usual["stages_ms"].values())


@pytest.mark.parametrize(("plain", "method"), [(PlainTent, "tent"), (PlainFrozen, "none")])
def test_a_plain_baseline_does_the_work_of_the_tuned_one(plain, method):
    model = tiny_model()
    theirs, ours = plain(model, None, EagerEngine(), 32), make_adapter(method, model)
    for seed in range(4):
        torch.testing.assert_close(*(x.step(pictures(32, seed=seed)) for x in (theirs, ours)), atol=2e-3, rtol=0)


def test_memory_is_read_after_each_tenth(cli, scene):
    report = cli("bench", "memory", "--model", scene.model_file, "--frames", 500).err
    rows = [list(map(int, row)) for row in re.findall(r"^ *(\d+) +(\d+) +(\d+) *$", report, re.MULTILINE)]
    assert [frames for frames, _, _ in rows] == list(range(50, 501, 50)) and rows[-1][1] > 0
    growth = float(re.search(r"After 500 frames against 50: (\S+)%", report)[1])
    assert growth == pytest.approx(100 * (rows[-1][2] / rows[0][2] - 1), abs=0.5)
