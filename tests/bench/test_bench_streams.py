import json
import os
import shutil
from itertools import groupby
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from edgeunidg.bench import digits
from edgeunidg.bench.scenarios import cells, effects
from edgeunidg.bench.scenarios.domains import find_domains
from edgeunidg.bench.scenarios.scripts import SCENARIOS

FOG = "fog | <b>"


@pytest.fixture(scope="module")
def data(scene, tmp_path_factory):
    """Digits that the model has not seen, in a clear domain and a foggy one, with a list of the clear ones."""
    root, rng = tmp_path_factory.mktemp("domains"), np.random.default_rng(1)
    (root / "clear").mkdir()
    digits.write_folder(scene.held_out * 3, root / "clear", rng)
    shutil.copytree(root / "clear", root / FOG)
    for path in (root / FOG).glob("*/*"):
        image = Image.open(path)
        Image.blend(image, Image.new("RGB", image.size, "grey"), 0.6).save(path)
    (root / "held-out.txt").write_text("\n".join(str(path.relative_to(root)) for path in root.glob("clear/*/*")))
    return root


@pytest.fixture
def bench(cli, scene, data, tmp_path):
    def run(*more, status=0):
        given = ["--model", scene.model_file, "--data", data, "--held-out", data / "held-out.txt", "--domains", FOG]
        output = cli("bench", "streams", *given, "--out", tmp_path, "--device", "cpu", *more, status=status)
        return output.err if status else json.loads((tmp_path / "results.json").read_text())

    return run


@pytest.mark.slow
def test_the_default_gains_on_a_sorted_stream_where_published_methods_collapse(bench):
    results = bench("--scenarios", "sorted,no-shift", "--methods", "unidg-live,tent,unidg,none")
    gains = {(row["scenario"], row["method"]): row["gain"] for row in results["means"]}
    assert gains["sorted", "unidg-live"] > 8 and gains["no-shift", "unidg-live"] > -2
    assert gains["no-shift", "tent"] < -30 and gains["no-shift", "unidg"] < -30
    assert all(row["gain"] == row["gain_smoothed"] == 0 for row in results["means"] if row["method"] == "none")


def test_every_scenario_is_reported_and_the_guard_stays_quiet(bench, tmp_path):
    results = bench("--limit", 160)
    assert [cell["scenario"] for cell in results["cells"]] == list(SCENARIOS)
    assert not any(cell["rollbacks"] for cell in results["cells"])
    assert all(cell["steps"] for cell in results["cells"])
    assert results["worst"][0]["gain"] == min(cell["score"] - cell["frozen"] for cell in results["cells"])
    assert all(Image.open(tmp_path / f"{name}.png").width > 500 for name in SCENARIOS)
    assert r"| sorted | fog \| \<b\> |" in (tmp_path / "results.md").read_text()


def test_the_shift_signal_rises_with_the_weather_and_falls_back(bench):
    (cell,) = bench("--scenarios", "weather", "--methods", "none", "--limit", 400)["cells"]
    clean, dark, fog, _, _, clean_again = np.reshape(cell["shift_curve"], (len(effects.WEATHER), -1))[:, -1]
    assert min(dark, fog) > 3 * max(clean, clean_again, 0.02)


def test_an_interrupted_run_resumes_but_reuses_nothing_stale(bench, data, tmp_path, monkeypatch):
    played, play = [], cells._play
    monkeypatch.setattr(cells, "_play", lambda *given: played.append(given[2][1]) or play(*given))
    quick = ["--limit", 40, "--methods", "none", "--scenarios"]
    first = bench(*quick, "sorted")["cells"]
    assert bench(*quick, "sorted,shuffled")["cells"][:1] == first and played == ["sorted", "shuffled"]
    for path in (tmp_path / "cells").iterdir():
        path.write_text('{"domain": "cut sh')
    assert bench(*quick, "sorted")["cells"][0]["score"] == first[0]["score"] and len(played) == 3
    bench(*quick, "sorted", "--seed", 1)
    os.utime(next((data / FOG).glob("*/*")), (0, 0))
    bench(*quick, "sorted")
    assert len(played) == 5


def test_the_seed_reaches_the_method(cli, scene, tmp_path):
    given = ["--model", scene.model_file, "--data", scene.video, "--labels", scene.labels, "--scenarios", "video"]

    def backend_of(seed):
        with mock.patch.object(cells, "_play", wraps=cells._play) as play:
            cli("bench", "streams", *given, "--methods", "tast", "--limit", 10, "--seed", seed, "--out", tmp_path)
        return play.call_args.args[1]

    first, second = (backend_of(seed).state()["adapter.optimiser.weights"] for seed in (0, 1))
    assert not np.allclose(first, second, atol=0.1)


def test_a_video_scores_as_it_does_in_stream(cli, scene, tmp_path):
    given = ["--model", scene.model_file, "--labels", scene.labels, "--device", "cpu"]
    cli("bench", "streams", *given, "--data", scene.video, "--scenarios", "video", "--out", tmp_path)
    (cell,) = json.loads((tmp_path / "results.json").read_text())["cells"]
    for flag, suffix in (("--smooth", "_smoothed"), ("--no-smooth", "")):
        expected = f"Accuracy: {cell['score' + suffix]:.1f}%, frozen model {cell['frozen' + suffix]:.1f}%"
        assert expected in cli("stream", *given, "--source", scene.video, flag).err


def test_a_bad_stretch_is_flagged_and_left_out_of_the_score(cli, scene, tmp_path):
    given = ["--model", scene.model_file, "--data", scene.video, "--labels", scene.labels]
    cli("bench", "streams", *given, "--scenarios", "video,after-black", "--gradients", "none", "--out", tmp_path)
    clear, black = json.loads((tmp_path / "results.json").read_text())["cells"]
    assert clear["flagged"] < black["flagged"] == 100 and black["score"] >= black["frozen"] > 0


@pytest.mark.slow
def test_labels_from_the_first_half_are_scored_on_the_second(cli, scene, tmp_path):
    truth = [label.replace("3", "three") for label in scene.truth]
    (labels := tmp_path / "labels.csv").write_text("frame,label\n" + "".join(f"{i},{x}\n" for i, x in enumerate(truth)))
    given = ["bench", "streams", "--model", scene.model_file, "--data", scene.video, "--labels", labels, "--limit", 600]
    options = ["--gradients", "none", "--trunk", scene.model_file, "--out", tmp_path, "--budgets"]
    cli(*given, *options, 10, "--plans", "memory,frigate,new-memory")
    scores = {score["plan"]: score for score in json.loads((tmp_path / "teaching.json").read_text())["scores"]}
    assert [score["labels"] for score in scores.values()] == [0, 0, 10, 10, 10]
    assert scores["untaught"]["new_recall"] == 0 and scores["new-memory"]["new_recall"] > 30
    assert Image.open(tmp_path / "teaching.png").width > 300
    assert "Unknown plan" in cli(*given, *options, 10, "--plans", "memry", status=2).err
    assert "whole numbers" in cli(*given, *options, "0", status=2).err


def test_scenarios_have_the_shapes_that_they_claim(scene, data):
    (domain,) = find_domains(str(scene.model_file), data, only=["clear"])

    def labels(scenario, seed=0):
        return [label for _, label in domain.script(scenario, 100, seed).shots]

    def runs(scenario):
        return [len(list(run)) for _, run in groupby(labels(scenario))]

    assert labels("shuffled") == labels("shuffled") != labels("shuffled", seed=1)
    assert sorted(labels("sorted")) == sorted(labels("shuffled")) and len(runs("sorted")) == 10
    assert min(runs("camera")) >= 3 and len(set(labels("two-classes"))) == 2
    assert labels("one-then-all") == [None] * 100 + labels("shuffled")
    assert labels("long")[:900] == [None] * 900 and sorted(labels("long")[900:]) == sorted(labels("shuffled"))
    for scenario, classes in (("fixed-camera", 10), ("fixed-camera-2", 2)):
        counts = np.bincount(labels(scenario))
        assert len(counts) == classes and counts.max() == 0.95 * counts.sum()
        assert len(domain.script(scenario, 100, 0).model.classes) == classes


def test_each_ablation_changes_the_result(bench):
    names = [f"unidg-live-without-{part}" for part in ("correction", "class-mix", "evidence", "source-statistics")]
    results = bench("--scenarios", "sorted", "--limit", 300, "--methods", ",".join(["unidg-live", *names]))["cells"]
    assert all(cell["curve"] != results[0]["curve"] for cell in results[1:])


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--scenarios", "storm", "no scenario 'storm'"),
        ("--methods", "tnet", "Unknown method"),
        ("--methods", "unidg-live-without-luck", "no part called 'luck'"),
        ("--precision", "fp8", "Unknown precision"),
        ("--learn-batch", "1", "8 to 128"),
        ("--domains", "claer", "No domain is called"),
        ("--labels", "x.csv", "--labels is for a video"),
        ("--held-out", "absent.txt", "Cannot read absent.txt"),
    ],
)
def test_bad_input(bench, tmp_path, flag, value, message):
    assert message in bench(flag, value, status=2) and not list(tmp_path.iterdir())


def test_a_teacher_model_keeps_to_its_budget(cli, scene, tmp_path):
    given = ["--model", scene.model_file, "--data", scene.video, "--labels", scene.labels, "--limit", 100]
    cli("bench", "streams", *given, "--teacher", scene.model_file, "--budgets", 2, "--out", tmp_path)
    frozen, _, taught = json.loads((tmp_path / "teaching.json").read_text())["scores"]
    assert (taught["plan"], taught["labels"], frozen["teacher_seconds"]) == ("teacher", 2, None)
    assert taught["teacher_seconds"] > 0 and taught["single_pass"] > 80 and taught["single_pass_share"] > 80
