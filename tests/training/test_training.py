import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import needs_cuda, timm_folder, write_image
from hypothesis import given
from hypothesis import strategies as st

import edgeunidg
from edgeunidg.data.labelled import LabelledImage
from edgeunidg.data.split import chains, folds, split
from edgeunidg.pictures.augment import DOMAINBED
from edgeunidg.training import descent

QUICK = edgeunidg.Recipe(
    backbone="test_resnet", pretrained=False, size=32, steps=4, batch_size=4, augmentation=DOMAINBED
)


@pytest.fixture
def domains(tmp_path):
    for domain in ("a", "b", "c"):
        for label, colour in {"red": (250, 0, 0), "[bold]dark": (0, 0, 40)}.items():
            for number in range(5):
                write_image(tmp_path / "data" / domain / label / f"{number}.png", colour)
    return tmp_path / "data"


def test_training_learns(scene):
    recipe = edgeunidg.Recipe(backbone="test_resnet", pretrained=False, size=32, steps=250, lr=3e-3, flip=False)
    trained = edgeunidg.train(scene.data, recipe, device="cpu")
    assert trained.validation.accuracy > 0.8
    assert trained.model.statistics.counts.tolist() == [80] * 10


@given(st.integers(0, 1000), st.lists(st.integers(1, 6), min_size=2, max_size=30))
def test_split_is_seeded_complete_and_keeps_clips_together(seed, clip_lengths):
    examples = [
        LabelledImage(Path(f"{c}_{i}.png"), "x", "") for c, length in enumerate(clip_lengths) for i in range(length)
    ]
    training, validation = split(examples, seed, r"^\d+")
    assert (training, validation) == split(examples, seed, r"^\d+")
    assert sorted(e.path for e in training + validation) == sorted(e.path for e in examples)
    here, there = ({e.path.name.split("_")[0] for e in side} for side in (training, validation))
    assert here and there and not here & there
    assert abs(len(there) - len(clip_lengths) / 5) < 1


def test_a_seed_s_split_never_changes():
    images = [LabelledImage(Path(f"{i}.png"), "ab"[i % 2], "day") for i in range(20)]
    assert [x.path.stem for x in split(images, 3)[1]] == ["10", "4", "5", "7"]


def test_folds_spread_each_class_and_keep_a_chain_of_copies_together():
    alike = np.eye(12, dtype=bool)
    for one, other in ((0, 4), (2, 5), (4, 5)):
        alike[one, other] = alike[other, one] = True
    dealt = folds([0] * 6 + [1] * 6, chains(alike), seed=1)
    assert sorted(row for fold in dealt for row in fold) == list(range(12))
    assert sorted([row for row in fold if row < 6] for fold in dealt) == [[0, 2, 4, 5], [1], [3]]
    assert [sum(row >= 6 for row in fold) for fold in dealt] == [2, 2, 2]


def test_the_seed_decides_the_model_and_the_workers_do_not(domains):
    def fingerprint(seed, workers):
        return edgeunidg.train(domains, replace(QUICK, seed=seed), workers=workers, device="cpu").model.fingerprint()

    assert fingerprint(0, 0) == fingerprint(0, 2) != fingerprint(1, 0)


def test_the_held_out_domain_has_no_effect_on_the_model(domains):
    recipe = replace(QUICK, holdout="c")
    before = edgeunidg.train(domains, recipe, device="cpu")
    write_image(domains / "c/red/new.png", (0, 255, 0))
    after = edgeunidg.train(domains, recipe, device="cpu")
    assert before.model.fingerprint() == after.model.fingerprint()
    assert torch.equal(before.model.statistics.mean, after.model.statistics.mean)
    assert (before.holdout.total["red"], after.holdout.total["red"]) == (5, 6)


def test_training_starts_from_the_backbone_s_weights(domains, tmp_path):
    network = timm_folder(tmp_path / "timm")
    recipe = replace(QUICK, backbone=str(tmp_path / "timm"), pretrained=True, lr=1e-9)
    model = edgeunidg.train(domains, recipe, device="cpu").model
    torch.testing.assert_close(model.encoder.conv1[0].weight, network.conv1[0].weight)


def test_the_best_checkpoint_is_kept_not_the_last(domains, monkeypatch):
    accuracies, fingerprints = iter([1, 3, 2, 1]), []

    def evaluate(model, examples):
        fingerprints.append(model.fingerprint())
        score = descent.Score()
        score.total["red"], score.correct["red"] = 4, next(accuracies)
        return score

    monkeypatch.setattr(descent, "VALIDATE_EVERY", 1)
    monkeypatch.setattr(descent, "evaluate", evaluate)
    result = edgeunidg.train(domains, QUICK, device="cpu")
    assert result.best_step == 2 and result.model.fingerprint() == fingerprints[1]


def test_command_reports_each_class_and_skips_a_bad_image(cli, domains, tmp_path):
    (domains / "a/red/broken.png").write_text("no")
    arguments = ["--backbone", "test_vit", "--no-pretrained", "--size", 32, "--steps", 2, "--holdout", "c"]
    report = cli("train", "--data", domains, *arguments, "--out", tmp_path / "m").err
    assert "broken.png" in report and "Skipped 1 unreadable" in report
    assert re.search(r"\[bold\]dark +[\d.]+% of 2 +[\d.]+% of 5", report)
    assert edgeunidg.load_model(tmp_path / "m").classes == ("[bold]dark", "red")


def test_ctrl_c_keeps_the_best_model_so_far(domains, tmp_path):
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    program += "; from edgeunidg.cli import app, console; console._LOG_EVERY_S = 0; app.main()"
    arguments = "--backbone test_resnet --no-pretrained --size 32 --steps 100000 --workers 1".split()  # noqa: SIM905
    command = [sys.executable, "-c", program, "train", "--data", domains, *arguments, "--out", tmp_path / "m"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        assert any("3/100000" in line for line in process.stderr)
        os.killpg(process.pid, signal.SIGINT)  # a terminal signals the workers too
        report = process.stderr.read()
    assert process.returncode == 0 and "Stopped at step" in report and "Traceback" not in report
    assert edgeunidg.load_model(tmp_path / "m").statistics is not None and (tmp_path / "m.resume").exists()


@needs_cuda
def test_training_on_cuda_learns(scene):
    recipe = replace(QUICK, size=48, steps=300, lr=3e-3, batch_size=32, flip=False)
    assert edgeunidg.train(scene.data, recipe, device="cuda").validation.accuracy > 0.9
