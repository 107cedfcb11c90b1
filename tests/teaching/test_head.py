"""What must hold of the head, whatever it is taught."""

import random
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import pictures
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image

import edgeunidg
from edgeunidg.bench.sites.person import Person
from edgeunidg.bench.sites.recordings import class_mean
from edgeunidg.teaching import head, ridge
from edgeunidg.teaching.classifier_head import fit_classifier
from edgeunidg.teaching.softening import Softening

MOST_COST = 0.5  # points


@pytest.fixture(scope="module")
def play(scene, exported, frames, tmp_path_factory):
    """The labels that the foggy video gets, each before any answer to it."""
    without_seven = deepcopy(scene.model)
    kept = [row for row, name in enumerate(without_seven.classes) if name != "7"]
    without_seven.classes = tuple(without_seven.classes[row] for row in kept)
    without_seven.head.weight.data = without_seven.head.weight.data[kept]
    without_seven.head.bias.data = without_seven.head.bias.data[kept]
    by_class = {name: x[kept] for name, x in vars(scene.model.statistics).items() if name not in ("spread", "centre")}
    without_seven.statistics = replace(scene.model.statistics, **by_class)
    edgeunidg.export(without_seven, lacking := tmp_path_factory.mktemp("without-seven"))  # exports play faster

    @cache
    def play(choosing, budget, seed):
        model, folder = (without_seven, lacking) if choosing == "new" else (scene.model, exported)
        with edgeunidg.Predictor(folder, ask=True, gradients="none", device="cpu", seed=seed) as predictor:
            moments = [[pair] for pair in zip(frames, scene.truth, strict=True)]
            return Person(choosing, 0, model.classes, seed).attend(predictor, moments, budget)

    return play


@settings(max_examples=3, phases=[Phase.generate])
@given(st.sampled_from(["asked", "random"]), st.integers(10, 50), st.integers(0, 1000))
def test_right_labels_never_cost_more_than_half_a_point(scene, play, choosing, budget, seed):
    untaught = class_mean(play("asked", 0, 0), scene.truth)
    assert class_mean(play(choosing, budget, seed), scene.truth) >= untaught - MOST_COST


@settings(max_examples=1, phases=[Phase.generate])
@given(st.integers(0, 1000))
def test_a_new_class_costs_the_old_ones_no_more(scene, play, seed):
    old, taught = [None if label == "7" else label for label in scene.truth], play("new", 15, seed)
    assert class_mean(taught, old) >= class_mean(play("new", 0, 0), old) - MOST_COST and "7" in taught


@settings(max_examples=5)
@given(st.integers(0, 1000), st.booleans())
def test_what_is_withdrawn_or_relabelled_leaves_no_trace(scene, backbone, frames, seed, with_model):
    rng, options = random.Random(seed), {"classes": list("0123456789"), "backbone": backbone, "method": "none"}
    kept, withdrawn = (rows := rng.sample(range(0, 400, 10), 9))[:6], rows[6:]

    def result(mistakes):
        with edgeunidg.Predictor(scene.model if with_model else None, **options) as predictor:
            extra = [predictor.teach(frames[row], "other") for row in mistakes + kept[: len(mistakes)]]
            for row in kept:
                predictor.teach(frames[row], scene.truth[row])
            for example in extra[: len(mistakes)]:
                predictor.withdraw(example)
            return predictor.classes, predictor.predict(frames[405]).top_k

    assert result(withdrawn) == result([])


@pytest.mark.parametrize("with_model", [False, True])
def test_a_later_label_for_the_same_scene_replaces_the_earlier(scene, backbone, frames, with_model):
    with edgeunidg.Predictor(scene.model if with_model else None, classes=[], backbone=backbone) as predictor:
        predictor.teach(frames[25], "other")
        for noise in (0, 1, 2):
            predictor.teach(frames[5] ^ noise, "first")
        later = predictor.teach(frames[5] ^ 3, "second")
        assert predictor.predict(frames[5]).label == predictor.predict(np.roll(frames[5], 1, 1)).label == "second"
        predictor.withdraw(later)
        assert predictor.predict(frames[5]).label == "first"


def test_the_oldest_of_many_examples_still_counts(exported, frames, tmp_path):
    (tmp_path / "examples/patch").mkdir(parents=True)
    with edgeunidg.Predictor(exported, state=tmp_path, device="cpu") as predictor:
        predictor.teach(frames[5], "oldest")
    for number, image in enumerate(pictures(520).numpy()):
        Image.fromarray(image).save(tmp_path / f"examples/patch/{number}.bmp")
    with edgeunidg.Predictor(exported, state=tmp_path, device="cpu") as predictor:
        assert predictor.predict(np.roll(frames[5], 1, 1)).label == "oldest" and len(predictor.examples()) == 521


@given(st.integers(0, 1000), st.integers(2, 30), st.integers(1, 30))
def test_both_forms_of_the_ridge_are_the_least_squares_fit(seed, count, width):
    rng = np.random.default_rng(seed)
    rows, targets, noise = rng.normal(size=(count, width)), rng.normal(size=(count, 2)), rng.uniform(0.1, 2, count)
    weights = ridge.fit(rows, targets, noise)
    assert np.allclose(rows.T @ ((targets - rows @ weights) / noise[:, None]), weights, atol=1e-5)


@given(st.lists(st.integers(0, 100), min_size=3, max_size=3))
def test_softening_alone_changes_nothing_and_a_sure_class_gives_way_only_once_it_has_examples(counts):
    sure, push = np.array([[0.999, 0.0009, 0.0001]], np.float32), np.array([[-0.25, 0.25, 0]], np.float32)
    softening = Softening(np.array(counts))
    np.testing.assert_allclose(softening.corrected(sure, 0 * push), sure, rtol=1e-3)
    overturned = softening.corrected(sure, push).argmax() == 1
    assert overturned if counts[0] >= 20 else counts[0] > 3 or not overturned


def test_folded_features_still_tell_thousands_of_examples_apart():
    rng, count, width = np.random.default_rng(0), head.EXACT_ROWS + 300, 2500
    labels = rng.integers(3, size=count)
    features = (0.2 * rng.normal(size=(3, width))[labels] + rng.normal(size=(count, width))).astype(np.float32)
    seen = head.Encoded(features, rng.integers(256, size=(count, 1024, 3), dtype=np.int16), features[:, :0])
    no_views = np.zeros((count - 100, 0, width), np.float32)
    taught = head.Labelled(seen.rows(slice(100, None)), labels[100:], *np.zeros((2, count - 100), bool), no_views)
    fitted = fit_classifier(taught, None, 3, [width])
    assert np.mean(fitted(seen.rows(slice(100))).argmax(1) == labels[:100]) > 0.9
