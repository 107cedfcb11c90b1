"""Probes, distillation, fitted defaults and resuming."""

import shutil
import signal
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import FIXTURES, on_any_gpu, same_state, timm_folder, write_domains, write_image

import edgeunidg
from edgeunidg.data.labelled import LabelledImage
from edgeunidg.data.layout import read_folder
from edgeunidg.data.split import Splits
from edgeunidg.models.classifier import Classifier
from edgeunidg.pictures.augment import DOMAINBED, Augmentation
from edgeunidg.pictures.resize import Resize
from edgeunidg.training import descent, objectives, precision
from edgeunidg.training.defaults import fitted_pace, fitted_size
from edgeunidg.training.heads import fit_head
from edgeunidg.training.loader import Draws, evened
from edgeunidg.training.recipe import Pace
from edgeunidg.training.resuming import load_progress, progress_key
from edgeunidg.training.scoring import evaluate

QUICK = edgeunidg.Recipe(
    backbone="test_resnet", pretrained=False, size=32, steps=6, batch_size=4, augmentation=DOMAINBED
)


@pytest.fixture
def data(tmp_path):
    return write_domains(tmp_path / "data")


def sample(scene, folder, rows, rename=str):
    for source in scene.data.iterdir():
        (folder / rename(source.name)).mkdir(parents=True)
        for path in sorted(source.iterdir())[rows]:
            shutil.copy(path, folder / rename(source.name))
    return folder


def test_a_probe_learns_new_classes_and_leaves_the_backbone(cli, scene, tmp_path):
    data = sample(scene, tmp_path / "data", slice(25), lambda name: f"digit {name}")
    report = cli("train", "--data", data, "--backbone", scene.model_file, "--probe", "--out", tmp_path / "m").err
    model = edgeunidg.load_model(tmp_path / "m")
    assert "frozen backbone" in report and model.provenance["validation"] > 0.8
    assert same_state(model.encoder.state_dict(), scene.model.encoder.state_dict())
    unseen = read_folder(sample(scene, tmp_path / "unseen", slice(25, 35), lambda name: f"digit {name}"))
    assert evaluate(model, unseen).accuracy > 0.8


def test_a_fitted_head_is_as_sure_as_it_is_right_and_balance_finds_a_rare_class():
    def blobs(common, rare):
        labels = torch.tensor([0] * common + [1] * rare)
        return 5 + torch.randn(len(labels), 8) + 0.7 * labels[:, None], labels

    features, labels = blobs(1000, 1000)
    sureness, guesses = fit_head(blobs(200, 200), blobs(200, 200), 2, balance=False)(features).softmax(1).max(1)
    assert sureness.mean().item() == pytest.approx((guesses == labels).float().mean().item(), abs=0.04)
    plain, even = (fit_head(blobs(400, 20), blobs(400, 20), 2, balance=x)(features[1000:]) for x in (False, True))
    assert plain.argmax(1).float().mean() < 0.5 and even.argmax(1).float().mean() > 0.7


def test_a_probe_and_its_distillation_encode_each_image_once(data, tmp_path, monkeypatch):
    timm_folder(tmp_path / "vit", "test_vit", img_size=32)
    seen, features = Counter(), Classifier.features

    def counted(model, images):
        if not model.batch_norms():
            seen.update(image.numpy().tobytes() for image in images if image.any())
        return features(model, images)

    monkeypatch.setattr(Classifier, "features", counted)
    probe = edgeunidg.train(data, edgeunidg.Recipe(backbone=str(tmp_path / "vit"), probe=True), device="cpu")
    edgeunidg.save_model(probe.model, tmp_path / "teacher")
    edgeunidg.train(data, replace(QUICK, teacher=tmp_path / "teacher"), device="cpu")
    assert len(seen) == 60 and set(seen.values()) == {1} and probe.model.keeps_encoder


def test_a_teacher_labels_the_unlabelled_images(scene, tmp_path):
    data, more = (
        sample(scene, tmp_path / "data", slice(2)),
        sample(scene, tmp_path / "more", slice(2, 40), "x{}".format),
    )
    unseen = read_folder(sample(scene, tmp_path / "unseen", slice(40, 60)))
    alone = replace(QUICK, steps=120, batch_size=16, lr=3e-3, flip=False)
    taught = replace(alone, teacher=scene.model_file, unlabelled=more)
    before, after = (evaluate(edgeunidg.train(data, x, device="cpu").model, unseen).accuracy for x in (alone, taught))
    assert after > before + 0.15


def stopped_at(last):
    def on_step(step, best):
        if step == last:
            raise KeyboardInterrupt

    return on_step


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_resumed_training_gives_the_same_model(scene, data, tmp_path, monkeypatch, caplog, device):
    monkeypatch.setattr(descent, "VALIDATE_EVERY", 2)
    recipe, file, steps = replace(QUICK, trainer="miro", teacher=scene.model_file), tmp_path / "resume", []
    whole = edgeunidg.train(data, recipe, device=device)
    assert edgeunidg.train(data, recipe, device=device, resume=file, on_step=stopped_at(3)).steps == 3
    resumed = edgeunidg.train(data, recipe, device=device, resume=file, on_step=lambda step, _: steps.append(step))
    assert steps == [4, 5, 6] and not file.exists()
    assert device == "cuda" or resumed.model.fingerprint() == whole.model.fingerprint()
    edgeunidg.train(data, recipe, device=device, resume=file, on_step=stopped_at(3))
    edgeunidg.train(data, replace(recipe, lr=1e-3), device=device, resume=file, on_step=lambda x, _: steps.append(x))
    assert steps[3:] == [1, 2, 3, 4, 5, 6] and "starts afresh" in caplog.text


def test_format_1_of_an_interrupted_training_still_opens():
    groups, facts = load_progress(FIXTURES / "training-v1.resume", "fixture")
    assert facts["step"] == 3 and groups["adam.0"]["exp_avg"].tolist() == [0.5, 0.25]


def test_the_key_of_an_interrupted_training_is_that_of_format_1(scene):
    splits = Splits([LabelledImage(FIXTURES / "digits.safetensors", "é", "")], [], [])
    keys = [
        progress_key(edgeunidg.Recipe(steps=9, flip=flip), Pace(9, 5e-5, 32, False), splits, scene.model, None)
        for flip in (None, True, False)
    ]
    assert keys[0] == keys[1] == "9ef3be080e" != keys[2]


def test_a_ctrl_c_within_a_step_lets_it_finish(data, tmp_path, monkeypatch):
    whole, learn = edgeunidg.train(data, QUICK, device="cpu"), descent.Descent._learn

    def pressed(self, *batch):
        learn(self, *batch)
        if self.step == 2:  # the weights have moved, and the step is not yet counted
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(descent.Descent, "_learn", pressed)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        cut, resumed = (edgeunidg.train(data, QUICK, device="cpu", resume=tmp_path / "resume") for _ in range(2))
    finally:
        signal.signal(signal.SIGINT, before)
    assert cut.steps == 3 and same_state(resumed.model.state_dict(), whole.model.state_dict())


def test_bf16_is_used_where_the_cpu_has_it_and_it_is_sound_and_faster(data, monkeypatch):
    kinds, features = set(), Classifier.features

    def noted(model, images):
        kinds.add((z := features(model, images)).dtype)
        return z

    monkeypatch.setattr(Classifier, "features", noted)
    monkeypatch.setattr(precision, "has_bf16", lambda: True)
    suited = replace(QUICK, steps=1, size=64)
    for change in ({"mixed_precision": False}, {"size": 16}, {"backbone": "test_efficientnet"}):
        edgeunidg.train(data, replace(suited, **change), device="cpu")
        assert kinds == {torch.float32}, change
    model = edgeunidg.train(data, replace(suited, steps=2, trainer="coral"), device="cpu").model
    assert torch.bfloat16 in kinds and model.head.weight.dtype == torch.float32


@on_any_gpu
def test_probing_and_distilling_on_a_gpu(scene, data):
    assert edgeunidg.train(data, edgeunidg.Recipe(backbone=str(scene.model_file), probe=True), device="cuda").model
    assert edgeunidg.train(data, replace(QUICK, steps=2, teacher=scene.model_file), device="cuda", workers=0).steps == 2


def test_defaults_fit_the_data_unless_steps_are_given(scene, tmp_path):
    def pace(images, **given):
        examples = [LabelledImage(Path("x"), str(i % 2), "") for i in range(images)]
        return fitted_pace(edgeunidg.Recipe(**given), model, Splits(examples, [], []))

    model = Classifier(replace(scene.model.blueprint, resize=Resize(224, 224)), "ab")
    few, many, very_many = map(pace, (20, 400, 100_000))
    assert few.steps < many.steps < very_many.steps < 1000 and few.lr > 5e-5
    assert pace(20, steps=7) == Pace(7, 5e-5, 32, False)
    small = [LabelledImage(write_image(tmp_path / "a.png", size=(40, 40)), "a", "")]
    assert [fitted_size(edgeunidg.Recipe(**x), model, small) for x in ({}, {"steps": 7})] == [96, None]


def test_very_uneven_classes_are_drawn_evenly_and_said(scene, tmp_path, caplog):
    path = write_image(tmp_path / "a.png")
    examples = [LabelledImage(path, label, "") for label in ["house"] * 40 + ["dog"] * 2]
    assert fitted_pace(QUICK, scene.model, Splits(examples, [], [])).balance
    labels = [x.label for x in examples]
    draws = Draws([path] * 42, [(evened(range(42), labels), 4)], Resize(8, 8), Augmentation(), 0)
    assert Counter(labels[row] for step in range(20) for row in draws[step][1]) == {"house": 40, "dog": 40}
    assert "'house' has 40 training images and 'dog' has 2" in caplog.text


@pytest.fixture
def uneven(scene, tmp_path):
    for name, count in (("0", 20), ("1", 5)):
        (tmp_path / "uneven" / name).mkdir(parents=True)
        for path in sorted((scene.data / name).iterdir())[:count]:
            shutil.copy(path, tmp_path / "uneven" / name)
    return tmp_path / "uneven"


def test_a_rare_class_gets_a_head_start_that_training_does_not_take_back(uneven, monkeypatch):
    recipe = replace(QUICK, balance=True, lr=1e-3, steps=2)
    ahead = edgeunidg.train(uneven, recipe, device="cpu").model.head
    monkeypatch.setattr(objectives, "_HEAD_START", 0)
    level = edgeunidg.train(uneven, recipe, device="cpu").model.head
    assert (ahead.bias - level.bias).tolist() == pytest.approx([25 / 16**0.5, 25 / 4**0.5], abs=1e-3)
    assert torch.allclose(ahead.weight, level.weight, atol=2e-4)


@pytest.mark.parametrize("balance, change", [(True, [0, 0]), (False, [-25 / 16**0.5, -25 / 4**0.5])])
def test_training_on_from_a_model_file_replaces_its_head_start(uneven, tmp_path, balance, change):
    recipe = replace(QUICK, balance=True, lr=1e-9, steps=1)
    edgeunidg.save_model(first := edgeunidg.train(uneven, recipe, device="cpu").model, tmp_path / "first")
    recipe = replace(recipe, backbone=str(tmp_path / "first"), pretrained=True, balance=balance)
    second = edgeunidg.train(uneven, recipe, device="cpu")
    assert (second.model.head.bias - first.head.bias).tolist() == pytest.approx(change, abs=1e-3)


def test_a_fitted_training_starts_from_a_probe(tmp_path):
    timm_folder(tmp_path / "timm")
    for index in range(20):
        write_image(tmp_path / f"data/{index % 2}/{index}.png", (250 * (index % 2), index, 100))
    recipe = edgeunidg.Recipe(backbone=str(tmp_path / "timm"), batch_norm="frozen", lr=1e-12)
    trained = edgeunidg.train(tmp_path / "data", recipe, device="cpu", on_step=stopped_at(1))
    assert trained.planned == 150 and trained.validation.accuracy == 1
    assert trained.model.provenance["trained_with"]["warm_start"]
