"""Right labels for a shut gate in new weather must not make the open gate an `ok` shut one."""

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgeunidg
from edgeunidg.backends.base import SourceFeatures
from edgeunidg.pictures.signature import signature
from edgeunidg.sensing.confidence import Calibration
from edgeunidg.teaching.commands import Teach
from edgeunidg.teaching.correction_head import fit_correction
from edgeunidg.teaching.head import Encoded, Labelled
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


def doorstep(background, label, rng, night=False):
    image = background.astype(float)
    if label == "parcel":
        image[80:104, 50:74] = 140, 100, 50
    if night:  # dim, grey and lit from one side, so that the parcel is about six levels darker than the ground
        image = 0.3 * image.mean(2, keepdims=True).repeat(3, 2) + np.linspace(0, 40, SIDE)[:, None]
    return (image + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("has_clock", [False, True])
def test_a_parcel_that_the_features_miss_in_the_dark_is_not_ok_as_none(hub, yard, has_clock):
    rng, classes = np.random.default_rng(0), ("none", "parcel")

    def by_night(label):
        images = [doorstep(yard[60], label, rng, night=True) for _ in range(30)]
        for image in images if has_clock else ():
            cv2.putText(image, f"{rng.integers(60):02}", (4, 10), cv2.FONT_HERSHEY_SIMPLEX, 0.3, (255, 255, 255))
        return images

    with edgeunidg.Predictor(classes=classes, smooth=False) as predictor:
        predictor.predict_batch(by_night("none"))
        taught = [(doorstep(x, label, rng), label) for label in classes for x in rng.permutation(yard)[:20]]
        taught += [(image, "none") for image in by_night("none")[:10]]
        predictor._learner.do(*(Teach(Picture(image, Origin(0)), label, "simulation") for image, label in taught))
        without, with_parcel = ({(p.label, p.status) for p in predictor.predict_batch(by_night(x))} for x in classes)
    assert without == {("none", "ok")} and with_parcel == {("none", "unsure")}


def fooled(backgrounds, label, snow=True):
    """As a model sees them whose features say only what its label does, and for which all snow is a shut barrier."""
    rng, column = np.random.default_rng(0), int(snow or label == "shut")
    signatures = np.stack([signature(barrier(background, label, rng, snow)) for background in backgrounds])
    probabilities = np.tile(np.float32([[0.99, 0.01], [0.01, 0.99]][column]), (len(signatures), 1))
    return Encoded(np.pad(probabilities - 0.5, ((0, 0), (0, 1))), signatures, probabilities)


def over_model(*groups, trained, source=None):
    """From (pictures, label) pairs."""
    labels = np.concatenate([np.full(len(pictures.features), label) for pictures, label in groups])
    examples = Labelled(Encoded.joined([x for x, _ in groups]), labels, *np.zeros((2, len(labels)), bool), np.zeros(0))
    return fit_correction(examples, np.full(len(labels), trained), None, source)


@pytest.mark.parametrize("seen_in", ["pattern", "features"])
@pytest.mark.parametrize(("is_strange", "also_open"), [(True, False), (True, True), (False, False)])
def test_in_a_look_that_is_strange_to_a_model_one_class_speaks_only_within_its_reach(
    yard, is_strange, also_open, seen_in
):
    def seen(backgrounds, label, leaning=0.0):
        pictures = fooled(backgrounds, label)
        return pictures._replace(features=pictures.features + np.float32([leaning, 0, is_strange]))

    source = SourceFeatures(np.float32([[0.6, -0.6, 0], [-0.6, 0.6, 0]]), np.zeros(3, np.float32))
    opened, shut = [(seen(yard[60:61], "open"), 0)] * also_open, np.ones(10, int)
    head = over_model((seen(yard[60:90:3], "shut"), 1), *opened, trained=False, source=source)
    changed = seen(yard[61:90:3], "open") if seen_in == "pattern" else seen(yard[61:90:3], "shut", leaning=0.3)
    assert head.grounds_for(seen(yard[61:90:3], "shut"), shut).shares.mean() >= 0.8
    assert head.grounds_for(changed, shut).shares.tolist() == [0 if is_strange and not also_open else 1] * 10


@pytest.mark.parametrize("trained", [False, True])
def test_a_model_that_was_retrained_on_a_one_sided_look_is_no_ground_beyond_its_reach(yard, trained):
    by_day = [(fooled(yard[::8], label, snow=False), column) for column, label in enumerate(["open", "shut"])]
    head, shut = over_model(*by_day, (fooled(yard[60:90:3], "shut"), 1), trained=trained), np.ones(10, int)
    assert head.grounds_for(fooled(yard[61:90:3], "shut"), shut).shares.mean() >= 0.8
    assert head.grounds_for(fooled(yard[61:90:3], "open"), shut).shares.tolist() == [0 if trained else 1] * 10


def test_an_open_barrier_by_day_is_no_ground_for_a_shut_one_in_fog(yard):
    def foggy(label, backgrounds):
        clear = fooled(backgrounds, label, snow=False)
        return fooled(backgrounds, label)._replace(signatures=(0.3 * clear.signatures + 130).astype(np.int16))

    by_day = [(fooled(yard[60:90:3], label, snow=False), column) for column, label in enumerate(["open", "shut"])]
    head, shut = over_model(*by_day, (foggy("shut", yard[60:90:3]), 1), trained=True), np.ones(10, int)
    assert head.grounds_for(foggy("shut", yard[61:90:3]), shut).shares.mean() >= 0.8
    assert not head.grounds_for(foggy("open", yard[61:90:3]), shut).shares.any()


def test_the_examples_that_a_model_has_learnt_make_it_no_surer(yard):
    by_day = [(fooled(yard[::4], label, snow=False), column) for column, label in enumerate(["open", "shut"])]
    later = fooled(yard[2::4], "open", snow=False)

    def confidence(head):
        own = head(later)
        return np.median(Calibration(head, None)(own, own, np.ones(len(own), np.float32)).max(1))

    assert confidence(over_model(*by_day, trained=False)) > 0.999
    assert confidence(over_model(*by_day, trained=True)) == pytest.approx(0.99)


@given(st.integers(0, 1000), st.integers(1, 20))
def test_a_look_holds_its_example_and_only_its_class_and_has_no_gap_in_a_still_scene(seed, count):
    rng = np.random.default_rng(seed)
    rows, labels = rng.normal(size=(count + 5, 4)), rng.integers(0, 3, count)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    likeness, of_site = np.split(rows @ rows[:count].T, [count])
    looks = find_looks(likeness, labels, 0.7)
    assert looks.members.diagonal().all() and not looks.members[labels[:, None] != labels].any()
    assert (looks.usual_gaps(likeness, of_site) < 0.7).all() and (looks.usual_gaps(likeness, likeness) < 1e-6).all()


def test_a_rare_class_keeps_its_examples_among_the_newest():
    assert sorted(newest_of_each(np.array([1, 1, 0, 0, 0, 0, 0]), 5)) == [0, 1, 4, 5, 6]
