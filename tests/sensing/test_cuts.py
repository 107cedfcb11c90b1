"""Smoothing steadies a label while the picture stays, and does not carry it over to another picture."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgeunidg
from edgeunidg.bench.sites.recordings import class_mean, find_sites, read_crops
from edgeunidg.pictures.signature import signature
from edgeunidg.sensing.cuts import Cuts


def hills(shift=0):
    across, down = np.meshgrid(np.arange(96) + shift, np.arange(96))
    return np.dstack([110 + 50 * np.sin(across / 14) + 30 * np.cos(down / 9)] * 3)


def with_a_bird(image):
    image = image.copy()
    image[40:48, 60:68] += 60
    return image


def cuts_in(images, seed=0):
    rng, cuts = np.random.default_rng(seed), Cuts()
    noisy = (rng.normal(image, 3).clip(0, 255).astype(np.uint8) for image in images)
    return [number for number, image in enumerate(noisy) if cuts(signature(image))]


@pytest.mark.parametrize("change", [with_a_bird, lambda image: 1.2 * image])
@given(seed=st.integers(0, 1000), before=st.integers(3, 30), lasting=st.integers(1, 5))
def test_a_small_object_or_a_lamp_in_a_still_scene_is_a_cut_as_it_comes_and_as_it_goes(change, seed, before, lasting):
    images = [hills()] * before + [change(hills())] * lasting + [hills()] * 5
    assert cuts_in(images, seed) == [before, before + lasting]


def test_steady_motion_is_no_cut_but_another_picture_in_its_midst_is():
    images = [hills(8 * number) for number in range(30)]
    assert [x for x in cuts_in(images[:20] + [x.swapaxes(0, 1) for x in images[20:]]) if x > 2] == [20]


def test_a_knock_hides_no_later_cut():
    assert cuts_in([hills()] * 5 + [hills(40), hills()] + [hills(), with_a_bird(hills())]) == [5, 6, 8]


def test_smoothing_does_not_keep_a_car_that_has_left(hub, shared):
    (monday,) = find_sites([shared / "data/PKLot/monday.mp4"])
    moments = monday.load((), dict(list(read_crops(shared / "data/PKLot/bays.csv").items())[::4]), None, 0)
    lessons = [[pair for moment in moments[::9] for pair in moment if pair[1] == x] for x in ("free", "occupied")]
    scored = [moment for number, moment in enumerate(moments) if number % 9]

    def accuracy(smooth):
        with edgeunidg.Predictor(classes=["free", "occupied"], smooth=smooth) as predictor:
            for own in lessons:
                for image, label in own[:: len(own) // 8]:
                    predictor.teach(image, label)
            guesses = [x.label for moment in scored for x in predictor.predict_batch(image for image, _ in moment)]
        return class_mean(guesses, [label for moment in scored for _, label in moment])

    assert accuracy(smooth=True) >= accuracy(smooth=False) > 95
