"""`ok` asks for more confidence where the classes are hard to tell apart."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgeunidg.sensing.threshold import Threshold

FIRST, TAUGHT = (0, 0), (1, 0)


def passed(threshold, confidences, revision=FIRST):
    return np.array([threshold.passes(x, revision) for x in confidences])


def site(apart):
    """The true chances of being right, for two normal classes."""
    return 1 / (1 + np.exp(-apart * abs(np.random.default_rng(0).normal(apart / 2, 1, 5000))))


def test_an_easy_site_keeps_every_label_from_nine_in_ten():
    chances = site(4)
    assert (passed(Threshold(0.01, 0), chances) == (chances >= 0.9))[100:].all()


def test_a_hard_site_keeps_only_its_surest_labels():
    chances = site(1.2)
    ok = passed(Threshold(0.01, 0), chances)[100:]
    assert 1 - chances[chances >= 0.9].mean() > 0.05
    assert ok.any() and 1 - chances[100:][ok].mean() < 0.015


def test_a_long_doubt_is_forgotten_in_time_and_at_once_after_teaching():
    waiting, taught = Threshold(0.01, 0), Threshold(0.01, 0)
    for threshold in waiting, taught:
        passed(threshold, [0.7] * 1000)
    later = passed(waiting, [0.92] * 100)
    assert not later[0] and later[-1] and passed(taught, [0.92] * 100, TAUGHT).all()


@given(st.lists(st.floats(0, 1), max_size=200), st.floats(0.001, 0.1), st.floats(0, 1))
def test_the_threshold_stays_between_its_lowest_and_the_error_that_is_allowed(confidences, max_error, least):
    for confidence, ok in zip(confidences, passed(Threshold(max_error, least), confidences), strict=True):
        assert confidence >= max(0.5, least) if ok else confidence < max(least, 1 - max_error)
