"""Confidence is the chance of being right, and `ok` follows from it."""

import random
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import read_video
from hypothesis import given
from hypothesis import strategies as st

import edgeunidg
from edgeunidg.adaptation.smoothing import softmax
from edgeunidg.bench.sites.from_nothing import trust
from edgeunidg.bench.sites.person import Person
from edgeunidg.bench.sites.recordings import find_sites, read_crops
from edgeunidg.data.layout import read_folder
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.signature import signature
from edgeunidg.sensing.assessment import Assessment, strangeness_left
from edgeunidg.sensing.confidence import Calibration
from edgeunidg.sensing.familiarity import SiteStrangeness, caution
from edgeunidg.sensing.second_look import SecondLook
from edgeunidg.teaching.classifier_head import fit_classifier
from edgeunidg.teaching.head import Encoded, Labelled
from edgeunidg.teaching.odds import Prior, fit_scale
from edgeunidg.teaching.strangeness import is_away
from edgeunidg.training.scoring import calibrate, logits_of


@pytest.mark.parametrize("scale", [0.3, 1, 2])
def test_the_scale_that_the_answers_bear_out_is_found(scale):
    rng = np.random.default_rng(0)
    odds = rng.uniform(0, 4, 5000)
    right = rng.random(5000) < 1 / (1 + np.exp(-scale * odds))
    assert fit_scale(odds, right, Prior()) == pytest.approx(scale, rel=0.15)


def test_answers_that_are_few_or_all_easy_leave_it_near_the_prior():
    assert fit_scale(np.full(3, 2.0), np.ones(3, bool), Prior()) < 1.4
    assert fit_scale(np.full(100, 8.0), np.ones(100, bool), Prior()) < 1.2


@given(st.integers(0, 1000), st.integers(2, 12))
def test_calibration_keeps_the_order_and_never_adds_confidence_to_a_model_s(seed, classes):
    rng = np.random.default_rng(seed)
    own, smoothed = (softmax(np, rng.normal(0, 8, (20, classes)).astype(np.float32)) for _ in range(2))
    chances = Calibration(None, None)(own, smoothed, rng.random(20, np.float32))
    assert np.allclose(chances.sum(1), 1) and (chances.argmax(1) == smoothed.argmax(1)).all()
    assert (chances.max(1) <= smoothed.max(1) + 1e-6).all()
    assert np.allclose(Calibration(None, None)(own, own, np.ones(20, np.float32)), own, atol=1e-6)


@pytest.mark.parametrize("apart", [0, 1.5, 3, 6])
def test_confidence_from_nothing_follows_how_well_the_classes_can_be_told_apart(apart):
    rng = np.random.default_rng(0)

    def drawn(count):
        labels, features = np.arange(count) % 2, rng.normal(size=(count, 200)).astype(np.float32)
        features[:, 0] += apart * labels
        return Encoded(features, rng.integers(0, 255, (count, 1024, 3), np.int16), features[:, :0]), labels

    (seen, labels), (later, truth) = drawn(120), drawn(600)
    examples = Labelled(seen, labels, *np.zeros((2, 120), bool), np.zeros((120, 0, 200), np.float32))
    head = fit_classifier(examples, None, 2, [200])
    own = head(later)
    confidence, right = Calibration(head, None)(own, own, np.ones(600, np.float32)).max(1), own.argmax(1) == truth
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.1)
    assert apart or np.mean(confidence > 0.9) < 0.02


def test_ok_labels_are_right_as_fog_thickens_and_one_setting_lets_more_through(scene):
    frames = read_video(scene.video)[::3]

    def measured(**options):
        return trust(list(edgeunidg.stream(frames, scene.model, gradients="none", **options)), scene.truth[::3])

    (ok, right, _), (lax_ok, lax_right, _) = measured(), measured(max_error=0.05)
    assert 15 < ok < lax_ok and right >= max(97, lax_right)


def test_a_model_that_is_too_sure_on_its_validation_is_tempered(scene):
    model, images = edgeunidg.load_model(scene.model_file), read_folder(scene.data)[::10]
    assert calibrate(model, logits_of(model, images)) == 1
    before = model.head.weight.clone()
    others = [replace(x, label=images[0].label) if row % 3 == 0 else x for row, x in enumerate(images)]
    scale = calibrate(model, logits_of(model, others))
    assert scale < 0.5 and model.head.weight.allclose(scale * before)


def test_caution_about_a_site_ignores_an_odd_picture_and_ends_soon_after_a_strange_stretch():
    def after(level, pictures=1):
        for _ in range(pictures):
            site.add(level)
        return caution(np.zeros(1), np.array([site.mean]))[0], is_away(site.mean)

    site = SiteStrangeness()
    assert {after(level)[0] for level in [0.3] * 20 + [3.0] + [0.3] * 20} == {1}
    left, away = after(0.95, 100)
    assert left < 0.1 and away
    assert after(0.3, 40)[0] == 1
    assert after(0.3, 60) == (1, False)


def test_only_an_example_of_the_same_label_spares_a_strange_picture():
    head = SimpleNamespace(examples=SimpleNamespace(labels=np.array([0, 1])))
    like_the_first = Assessment("ok", 1.0, None, (1.0, 0.8), np.array([0.95, 0.1], np.float32))
    same, other, untaught = caution(*strangeness_left([like_the_first] * 3, np.arange(3), head))
    assert same == 1 and other == untaught < 0.05


def test_a_model_that_the_rim_of_a_new_meter_misleads_is_not_sure_of_those_labels(shared):
    (techem,) = find_sites([shared / "data/Meters/field/techem"])
    with edgeunidg.Predictor(shared / "models/meters.safetensors", gradients="none") as predictor:
        images, truth = zip(
            *(moment[0] for moment in techem.load(predictor.classes, {None: None}, 300, 0)), strict=True
        )
        ok, right, _ = trust(list(map(predictor.predict, images)), truth)
    assert ok > 45 and right > 98.5


def test_a_few_labels_at_a_strange_site_do_not_make_a_poor_model_sure(shared):
    (norpark,) = find_sites([shared / "data/Sites/norpark"])
    with edgeunidg.Predictor(shared / "models/parking.safetensors", gradients="none", smooth=False, ask=True) as poor:
        moments = norpark.load(poor.classes, {None: None}, 500, 0)
        Person("asked", 0, poor.classes, 0).attend(poor, moments[:300], 10)
        wrong = [p for ((image, label),) in moments[300:] if (p := poor.predict(image)).label != label]
    assert len(wrong) > 10 and sum(p.status == "ok" for p in wrong) <= 1


def test_labels_that_hold_lift_the_caution_about_a_strange_site(shared):
    (monday,) = find_sites([shared / "data/PKLot/monday.mp4"])
    with edgeunidg.Predictor(shared / "models/parking.safetensors", gradients="none", smooth=False, ask=True) as model:
        moments = monday.load(model.classes, read_crops(shared / "data/PKLot/bays.csv"), 100, 0)
        moments = [[pair] for moment in moments for pair in moment if pair[1]][::7]
        random.Random(0).shuffle(moments)
        Person("asked", 0, model.classes, 0).attend(model, moments[:400], 30)
        images, truth = zip(*(pair for (pair,) in moments[400:]), strict=True)
        ok, right, _ = trust(list(map(model.predict, images)), truth)
    assert ok > 30 and right > 98


def test_one_second_look_serves_while_the_picture_and_its_label_stay():
    look, views = SecondLook(), []
    pictures = np.random.default_rng(0).integers(0, 255, (2, 40, 20, 3), np.uint8)

    def count(picture, label):
        look(picture, signature(picture), label, lambda view: views.append(view.shape) or np.ones((1, 2)))
        return len(views)

    assert [count(pictures[row], label) for row, label in [(0, "a"), (0, "a"), (0, "b"), (1, "b")]] == [1, 1, 2, 3]
    assert [count(pictures[1], "b") for _ in range(40)][-1] == 4 and views[0] == (32, 16, 3)


def test_a_model_that_is_mostly_wrong_at_a_strange_site_gives_hardly_a_wrong_ok(shared):
    (sunday,) = find_sites([shared / "data/PKLot/sunday.mp4"])
    with edgeunidg.Predictor(shared / "models/parking.safetensors", gradients="none") as predictor:
        moments = sunday.load(predictor.classes, read_crops(shared / "data/PKLot/bays.csv"), 6, 0)
        images, truth = zip(*(pair for moment in moments for pair in moment if pair[1]), strict=True)
        wrong = [x for x, label in zip(predictor.predict_batch(images), truth, strict=True) if x.label != label]
    assert len(wrong) > len(images) / 4
    assert sum(x.status == "ok" for x in wrong) <= len(images) / 100


def test_a_sensor_without_a_model_gives_no_ok_for_a_card_or_another_scene_until_that_is_taught(hub, shared):
    def card(shade):
        return cv2.circle(np.full((128, 128, 3), (shade, shade, 160), np.uint8), (64, 64), 30, (255, 255, 255), 8)

    (monday,) = find_sites([shared / "data/PKLot/monday.mp4"])
    moments = monday.load((), read_crops(shared / "data/PKLot/bays.csv"), 4, 0)
    houses = sorted((shared / "data/PACS/photo/house").iterdir())[:20]
    foreign = [*map(card, range(0, 200, 10)), *map(read_image, houses)]
    with edgeunidg.Predictor(classes=["free", "occupied"], smooth=False) as predictor:
        for image, label in moments[2]:
            predictor.teach(image, label)
        assert [x.status for x in predictor.predict_batch(image for image, _ in moments[3])].count("ok") > 20
        assert "ok" not in {predictor.predict(x).status for x in foreign}
        predictor.teach(card(0), "free")
        assert predictor.predict(card(0)).status == "ok"
