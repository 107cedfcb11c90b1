"""Right labels for a shut gate in new weather must not make the open gate an `ok` shut one."""

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgeunidg
from edgeunidg.sensing.assessment import Assessment, strangeness_left
from edgeunidg.teaching.commands import Teach
from edgeunidg.teaching.head import Encoded, Labelled, fit_correction
from edgeunidg.teaching.looks import find_looks, newest_of_each
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Origin

SIDE = 128
SNOW = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(SIDE, SIDE)), (0, 0), 4) > 0.03


@pytest.fixture(scope="module")
def yard(shared):
    """A corner of a real camera's view, through a day."""
    with av.open(shared / "data/PKLot/sunday.mp4") as video:
        corners = [frame.to_ndarray(format="rgb24")[72:216, 192:336] for frame in video.decode(video=0)]
    return [cv2.resize(corner, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for corner in corners]


def barrier(background, label, rng, snow=False):
    colour = (min(250, 1.7 * background.mean()),) * 3
    image = cv2.line(background.copy(), (20, 90), (110, 90) if label == "shut" else (25, 10), colour, 6).astype(float)
    image[SNOW & snow] = 0.3 * image[SNOW & snow] + 165
    return (image + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("by_day", "in_snow"), [(12, 3), (12, 10), (65, 10)])
def test_a_barrier_that_was_only_taught_shut_in_snow_is_not_ok_as_shut_when_it_opens(hub, yard, by_day, in_snow):
    rng, classes, snowy = np.random.default_rng(0), ("open", "shut"), yard[60:90]
    with edgeunidg.Predictor(classes=classes, smooth=False, ask=True) as predictor:

        def teach(label, backgrounds, snow):
            pictures = (Picture(barrier(background, label, rng, snow), Origin(0)) for background in backgrounds)
            predictor._learner.do(*(Teach(picture, label, "simulation") for picture in pictures))

        def seen(pictures):
            return [(p.label, p.status) for p in predictor.predict_batch(pictures)]

        earlier, shut, opened = ([barrier(x, label, rng, True) for x in snowy] for label in ("shut", "shut", "open"))
        seen(earlier)
        for label in classes:
            teach(label, rng.permutation(yard)[:by_day], snow=False)
        teach("shut", snowy[:: 30 // in_snow], snow=True)
        assert seen(shut).count(("shut", "ok")) >= 25
        assert seen(opened) == [("shut", "unsure")] * 30
        assert any(np.array_equal(predictor.questions()[0].image, picture) for picture in opened)
        teach("open", snowy[::10], snow=True)
        assert {label for label, _ in seen(opened)} == {"open"}


@pytest.mark.parametrize("also_open", [False, True])
def test_over_a_model_examples_of_one_class_make_only_what_is_within_their_reach_familiar(also_open):
    rng = np.random.default_rng(0)

    def pictures(count, opened):
        features = rng.normal(0, 0.005, (count, 50)).astype(np.float32)
        features[:, 0], features[:, 1] = 1, 0.5 * opened
        return Encoded(features, np.zeros((count, 1024, 3), np.int16), np.full((count, 2), 0.5, "f4"))

    labels = np.array([1] * 5 + [0] * also_open)
    examples = Labelled(pictures(len(labels), labels == 0), labels, *np.zeros((2, len(labels)), bool), np.zeros(0))
    head, later = fit_correction(examples, None, 0.0), pictures(2, np.array([False, True]))
    nearness = head.beyond_usual(head.likeness(later.features, later.signatures))
    assessed = [Assessment("ok", 2.0, None, (2.0, 2.0), row) for row in nearness]
    shut, opened = strangeness_left(assessed, np.array([1, 1]), head)[0]
    assert shut < 0.1 and (opened < 0.35 if also_open else opened == 2)


@given(st.integers(0, 1000), st.integers(1, 20))
def test_a_look_holds_its_example_and_only_its_class_and_reaches_the_very_picture(seed, count):
    rng = np.random.default_rng(seed)
    rows, labels = rng.normal(size=(count + 5, 4)), rng.integers(0, 3, count)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    members, reach = find_looks(*np.split(rows @ rows[:count].T, [count]), labels)
    assert members.diagonal().all() and not members[labels[:, None] != labels].any() and (reach > 1e-3).all()


def test_a_rare_class_keeps_its_examples_among_the_newest():
    assert sorted(newest_of_each(np.array([1, 1, 0, 0, 0, 0, 0]), 5)) == [0, 1, 4, 5, 6]
