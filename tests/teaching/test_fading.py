"""Pictures that have lost their detail get no `ok` from examples that had it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

import edgeunidg
from edgeunidg.bench.sites.recordings import find_sites
from edgeunidg.teaching.fading import Fading


def in_fog(image):
    return (0.3 * image + 130).astype(np.uint8)


def at_dusk(image):
    return image // 4


def smeared(image):
    return np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(len(image) / 16)))


@given(st.integers(0, 1000), st.floats(0.25, 1))
def test_a_picture_is_compared_with_its_own_scene_however_plain_the_others_are(seed, contrast):
    rng = np.random.default_rng(seed)
    examples = np.stack([rng.integers(0, most, (1024, 3), np.int16) for most in (8, 250, 30)])
    (fading,) = Fading(examples, np.arange(3), 3)((contrast * examples[[1]]).astype(np.int16) + 5)
    assert fading == pytest.approx(-np.log(contrast), abs=0.06)


@given(st.integers(0, 1000))
def test_a_plain_class_needs_a_wider_margin_than_a_busy_one_and_keeps_its_pictures(seed):
    rng = np.random.default_rng(seed)
    examples = np.stack([rng.integers(0, most, (1024, 3), np.int16) for most in (20, 25, 200)])
    scores = rng.normal(size=(30, 3)).astype(np.float32)
    weighed, best = Fading(examples, np.array([0, 0, 2]), 3).weighed(scores), scores.argmax(1)
    assert (weighed.argmax(1) == best).all()  # even in the class that has no example
    factors = np.ptp(weighed, axis=1) / np.ptp(scores, axis=1)
    assert (factors[best == 0] < 0.8).all() and (factors[best == 2] > 1.2).all()


def test_a_faded_car_is_not_an_ok_empty_bay_and_labels_bring_ok_back(hub, shared):
    (norpark,) = find_sites([shared / "data/Sites/norpark"])
    pictures = [pair for (pair,) in norpark.load((), {None: None}, None, 0)]
    with edgeunidg.Predictor(classes=["free", "occupied"], smooth=False) as predictor:
        for image, label in pictures[:800:21]:
            predictor.teach(image, label)
        for fade in (in_fog, at_dusk, smeared):
            wrong = [
                p.status for image, label in pictures[800::23] if (p := predictor.predict(fade(image))).label != label
            ]
            assert len(wrong) >= 5 and "ok" not in wrong, fade.__name__
        for image, label in pictures[10:800:21]:
            predictor.teach(in_fog(image), label)
        later = [predictor.predict(in_fog(image)) for image, _ in pictures[5:800:11]]
    assert np.mean([p.status == "ok" for p in later]) > 0.4
