"""Retraining's recipe, and the test that a new version must pass."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import pictures, read_video, timm_folder, tiny_model
from PIL import Image

from edgeunidg.data.labelled import LabelledImage
from edgeunidg.data.layout import read_folder
from edgeunidg.errors import UserError
from edgeunidg.pictures.decoding import read_image
from edgeunidg.training import field, retraining
from edgeunidg.training.field import FieldTraining, Pictures
from edgeunidg.training.scoring import evaluate, logits_of
from edgeunidg.types import Example, Origin


@pytest.fixture
def teach(tmp_path):
    def save(pairs):
        examples = []
        for number, (image, label) in enumerate(pairs):
            Image.fromarray(image).save(path := tmp_path / f"{number}.png")
            examples.append(Example(str(number), label, path, Origin(0)))
        return examples

    return save


@pytest.fixture(scope="module")
def digits(scene):
    """Twenty source pictures of each digit."""
    images = read_folder(scene.data)
    return {name: [read_image(x.path) for x in images if x.label == name][:20] for name in scene.model.classes}


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setattr(field, "_STEPS", 40)
    monkeypatch.setattr(retraining, "_SOURCE_IMAGES", 300)


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(field, "_STEPS", 1)
    monkeypatch.setattr(field, "_MOST_STEPS", 1)


def always_wrong(taught, tested):
    return [""] * len(tested)


def retrain(start, examples, **given):
    usual = {"renamed": {}, "unseen": {x.id for x in examples}, "present": always_wrong, "unlabelled": [], "data": None}
    return retraining.retrain(
        start, examples, device=torch.device("cpu"), seed=0, **usual | {"progress": lambda share: None} | given
    )


def each(digits, count, rename=str):
    return [(image, rename(name)) for name, images in digits.items() for image in images[:count]]


def test_a_better_version_is_accepted_and_its_start_is_left_as_it_was(scene, teach):
    foggy = list(zip(read_video(scene.video)[-400:], scene.truth[-400:], strict=True))
    examples, shares, fingerprint = teach(foggy[2::10] + foggy[7::10]), [], scene.model.fingerprint()
    outcome = retrain(scene.model, examples, data=scene.data, progress=shares.append)
    later = [LabelledImage(x.path, x.label, "") for x in teach(foggy[4::10])]
    scores = [evaluate(model, later).accuracy for model in (scene.model, outcome.model)]
    assert scores[1] > scores[0] + 0.3 and scene.model.fingerprint() == fingerprint
    assert outcome.tested == 80 == len(outcome.model.provenance["trial"]) == len(outcome.model.provenance["examples"])
    assert outcome.before == 0 < outcome.after and outcome.model.statistics is not scene.model.statistics
    assert shares == sorted(shares) and shares[-1] == 1


def test_a_version_that_is_no_better_or_is_guessing_is_refused(scene, digits, teach, brief):
    examples = teach(each(digits, 3))
    trial = retrain(scene.model, examples).model.provenance["trial"]
    tie = retrain(scene.model, examples, present=lambda taught, tested: [trial[x.id] for x in tested])
    assert tie.model is None and tie.before == tie.after and ("tie" in tie.detail or "perfect" in tie.detail)
    labels = random.Random(0).sample([x.label for x in examples], len(examples))
    noise = retrain(scene.model, [replace(x, label=label) for x, label in zip(examples, labels, strict=True)])
    assert noise.model is None and "check the labels" in noise.detail


def test_a_first_model_needs_a_clear_lead_and_a_fine_tuned_one_any(teach, tmp_path, monkeypatch):
    def with_lead(start, count):
        guesses = {x.id: "" if row < count else x.label for row, x in enumerate(examples)}
        return retrain(start, examples, present=lambda taught, tested: [guesses[x.id] for x in tested])

    monkeypatch.setattr(field, "_SAMPLED", 64)
    monkeypatch.setattr(field, "_BATCH", 8)
    timm_folder(backbone := tmp_path / "timm")
    tints = {"red": (1, 0.2, 0.2), "blue": (0.2, 0.2, 1)}
    examples = teach(((x * tints[y]).astype(np.uint8), y) for x in pictures(9).numpy() for y in tints)
    narrow, clear = (with_lead(str(backbone), count) for count in (2, 3))
    assert narrow.after == narrow.before + 2 and narrow.model is None and "may be luck" in narrow.detail
    assert clear.after == 18 and clear.model.classes == ("blue", "red") and clear.model.resize.height == 64
    assert with_lead(clear.model, 1).model


def test_a_version_is_only_as_sure_as_its_trials_bear_out(scene, digits, teach, brief):
    def confidence(pairs):
        model = retrain(scene.model, teach(pairs)).model
        later = logits_of(model, read_folder(scene.data)[::10])
        return torch.cat([logits.softmax(1).amax(1) for logits, _ in later]).mean()

    plain = each(digits, 6)
    hard = [(image, plain[row - 6][1] if row % 3 == 0 else label) for row, (image, label) in enumerate(plain)]
    assert confidence(plain) > 0.9 and confidence(hard) < 0.8


def test_the_mean_over_classes_decides(scene, digits, teach, brief):
    """The present version is wrong on three pictures of a common class, and the new one on both of a rare one."""
    pairs = [(x, "0") for x in digits["0"][:12]] + [(digits["2"][0], "1"), (digits["2"][2], "1")]
    renamed = dict.fromkeys("3456789")

    def present(taught, tested):
        return ["" if x.id in ("0", "1", "2") else x.label for x in tested]

    outcome = retrain(scene.model, teach([*pairs, (digits["2"][1], "2")]), renamed=renamed, present=present)
    assert outcome.tested == 14  # not the only picture of a class
    assert outcome.after > outcome.before and outcome.model is None and "worse" in outcome.detail


def test_near_copies_stay_together_and_those_of_a_seen_example_are_not_tested(scene, digits, teach, brief):
    originals, asked = each(digits, 2), []
    examples = teach(originals + [(image.clip(0, 254) + 1, label) for image, label in originals])

    def present(taught, tested):
        asked.extend(int(x.id) for x in tested)
        assert not {int(x.id) % 20 for x in taught} & {int(x.id) % 20 for x in tested}
        return always_wrong(taught, tested)

    retrain(scene.model, examples, present=present, unseen={x.id for x in examples[1:]})
    assert len(asked) > 30 and not {0, 20} & set(asked)
    assert "Teach varied ones" in retrain(scene.model, examples, unseen={x.id for x in examples[20:]}).detail


def test_of_plenty_only_a_few_are_tested(scene, digits, teach, brief):
    outcome = retrain(scene.model, teach(each(digits, 20)))
    assert 40 <= outcome.tested <= 60 and len(outcome.model.provenance["examples"]) == 200


@pytest.fixture
def sevens(digits, teach):
    """The model is to lose its class 7, and be taught it under a new name."""
    return {"examples": teach((x, "seven") for x in digits["7"][:10]), "renamed": {"7": None}}


def test_a_new_class_leaves_the_old_ones_given_the_site_s_pictures(scene, digits, sevens):
    model = retrain(scene.model, **sevens, unlabelled=[image for image, _ in each(digits, 20)]).model
    images = [replace(x, label=x.label.replace("7", "seven")) for x in read_folder(scene.data)[::3]]
    after = evaluate(model, images)
    assert after.correct["seven"] > 0.7 * after.total["seven"]
    assert after.class_accuracy > evaluate(scene.model, read_folder(scene.data)[::3]).class_accuracy - 0.05


def test_a_version_that_forgets_is_refused_and_so_is_one_that_cannot_be_tested(scene, sevens, monkeypatch):
    untested = retrain(scene.model, **sevens)
    assert untested.model is None and "no picture of '0', '1'" in untested.detail

    def forgetful(self, examples, anchors, progress):
        model = fit(self, examples, anchors, progress)
        model.head.bias.data[-1] += 100
        return model

    fit = FieldTraining.fit
    monkeypatch.setattr(FieldTraining, "fit", forgetful)
    monkeypatch.setattr(field, "_STEPS", 1)
    outcome = retrain(scene.model, **sevens, data=scene.data)
    assert outcome.model is None and outcome.after == outcome.tested and "forgets '0', '1'" in outcome.detail


@pytest.mark.slow
def test_classes_are_renamed_merged_and_deleted_in_the_source_too(scene, digits, teach):
    renamed = {"0": "round", "8": "round", "7": "1", "9": None}
    examples = teach((x, renamed.get(name, name)) for name in "012" for x in digits[name][:3])
    model = retrain(scene.model, examples, renamed=renamed, data=scene.data).model
    assert sorted(model.classes) == ["1", "2", "3", "4", "5", "6", "round"]
    merged = [replace(x, label=renamed[x.label]) for x in read_folder(scene.data) if x.label in "78"]
    assert evaluate(model, merged).accuracy > 0.8


def test_too_few_examples_or_classes(scene, digits, teach):
    examples = teach((x, "0") for x in digits["0"][:3])
    with pytest.raises(UserError, match="two classes"):
        retrain("test_resnet", examples)
    examples[0].path.write_text("damaged")
    with pytest.raises(UserError, match="only 2 can be read"):
        retrain(scene.model, examples)


@pytest.mark.parametrize(
    ("backbone", "trained_with", "rate"),
    [
        ("test_resnet", {"probe": True}, field._LR),
        ("test_vit", {"pretrained": False}, field._LR),
        ("test_vit", {}, 1e-5),
        ("test_vit", {"probe": True}, 0),
    ],
)
def test_a_pretrained_transformer_is_moved_gently_and_a_probe_s_not_at_all(backbone, trained_with, rate, brief):
    before = tiny_model(backbone).requires_grad_(False)
    before.provenance = {"trained_with": trained_with}
    site = Pictures(list(pictures(8).numpy()), [0, 1, 2, 3] * 2)
    training = FieldTraining(before, torch.eye(4), before.classes, site, Pictures(), 0)
    model = training.fit(site, Pictures(), lambda share: None)
    for part, expected in (("encoder", rate), ("head", field._LR)):
        pairs = zip(getattr(model, part).parameters(), getattr(before, part).parameters(), strict=True)
        moved = max((new - old).abs().max().item() for new, old in pairs)
        assert moved == pytest.approx(0.9 * expected, rel=0.02)  # Adam's first step, of which the average takes 0.9
