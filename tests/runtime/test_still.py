"""A picture that has not changed is not encoded again."""

import numpy as np
from helpers import pictures
from hypothesis import given
from hypothesis import strategies as st

import edgeunidg
from edgeunidg.backends.repeats import SkipRepeats
from edgeunidg.config import PredictorConfig
from edgeunidg.pictures.signature import signature
from edgeunidg.sensing.history import History

SCENE = pictures(1, 224)[0].numpy() // 2 + 50


def noisy(image, count):
    return list((image + np.random.default_rng(0).normal(0, 2, (count, *image.shape))).round().astype(np.uint8))


@given(st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=6), min_size=1, max_size=4))
def test_skipping_repeats_changes_no_feature(batches):
    images, encoded = pictures(3).numpy().repeat(2, axis=0), []
    images[::2, 1, 1] ^= 1  # twins but for one pixel

    def encode(batch):
        encoded.extend(batch)
        return batch.reshape(len(batch), -1).astype(np.float32)

    skipping = SkipRepeats(encode)
    for rows in batches:
        np.testing.assert_array_equal(skipping(images[rows]), images[rows].reshape(len(rows), -1))
    encoded.clear()
    for _ in range(2):
        skipping(images[[0, 2, 0]])
    assert len(encoded) <= 2


def test_noise_is_held_for_seven_frames_at_most():
    history, frames = History(PredictorConfig(smooth=False)), noisy(SCENE, 20)
    shown = [history.steady(frame, signature(frame))[0] for frame in frames]
    assert all(np.array_equal(image, frames[index // 8 * 8]) for index, image in enumerate(shown))


@given(st.integers(0, 218), st.integers(0, 218))
def test_a_small_thing_anywhere_is_a_change(top, left):
    history, (before, after) = History(PredictorConfig(smooth=False)), noisy(SCENE, 2)
    after[top : top + 6, left : left + 6] += 50
    history.steady(before, signature(before))
    assert history.steady(after, signature(after))[0] is after


def test_it_can_be_turned_off(scene):
    def confidences(**options):
        stream = edgeunidg.stream(noisy(SCENE, 8), scene.model, smooth=False, device="cpu", **options)
        return {round(p.confidence, 6) for p in stream}

    assert len(confidences()) == 1 and len(confidences(skip_still=False)) == len(confidences(method="none")) > 4
