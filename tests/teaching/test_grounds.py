"""A handful of examples is no ground for an `ok` on pictures that only one of them speaks for."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgeunidg
from edgeunidg.bench.sites.from_nothing import Site
from edgeunidg.bench.sites.recordings import find_pairs, find_sites
from edgeunidg.teaching import ridge
from edgeunidg.teaching.classifier_head import fit_classifier
from edgeunidg.teaching.grounds import Grounds
from edgeunidg.teaching.head import Encoded, Labelled
from edgeunidg.teaching.odds import log_odds

WIDTH = 300


@given(st.integers(0, 1000), st.integers(2, 12))
def test_leaving_rows_out_of_a_fit_equals_fitting_again_without_them(seed, count):
    rng = np.random.default_rng(seed)
    rows, targets, noise = rng.normal(size=(count, 20)), rng.normal(size=(count, 3)), rng.uniform(0.1, 1, count)
    fit, left = ridge.KernelFit(rows @ rows.T, targets, noise), rng.permutation(count)[: count // 2]
    assert np.allclose(rows.T @ fit.dual, ridge.fit(rows, targets, noise))
    assert np.allclose(rows.T @ fit.without(left), ridge.fit(*(np.delete(x, left, 0) for x in (rows, targets, noise))))


def drawn(rng, labels, at_night=0):
    """The first feature has the class, and the second, which is stronger, the night."""
    features = rng.normal(0, 0.1, (len(labels), WIDTH)).astype(np.float32)
    features[:, 0] += 2 * labels
    features[:, 1] += 6 * at_night
    return Encoded(features, rng.integers(0, 255, (len(labels), 1024, 3), np.int16), features[:, :0])


def taught(rng, labels, at_night=0, pool=None):
    flags, views = np.zeros((2, len(labels)), bool), np.zeros((len(labels), 0, WIDTH), np.float32)
    return fit_classifier(Labelled(drawn(rng, labels, at_night), labels, *flags, views), pool, 2, [WIDTH])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("by_night", [[1], [1, 3]])
@pytest.mark.parametrize("has_pool", [False, True])
def test_a_look_that_one_or_two_examples_of_one_class_show_is_not_sure(seed, by_night, has_pool):
    rng, labels, ones = np.random.default_rng(seed), np.arange(20) % 2, np.ones(30, int)
    head = taught(rng, labels, np.isin(np.arange(20), by_night), drawn(rng, labels) if has_pool else None)
    night, day = drawn(rng, 0 * ones, at_night=1), drawn(rng, ones)
    assert (head(night).argmax(1) == 1).all()  # which is wrong
    at_night, by_day = (log_odds(head(x), ones) * head.grounds_for(x, ones).shares for x in (night, day))
    assert at_night.max() < np.log(0.9 / 0.1)
    assert by_day.min() > np.log(0.9 / 0.1) or not has_pool  # until it has seen the site, ten a class are too few


def test_more_examples_are_needed_at_a_site_whose_pictures_go_by_their_looks():
    rng, labels, ones = np.random.default_rng(0), np.arange(20) % 2, np.ones(30, int)
    day, at_night = drawn(rng, ones), np.isin(np.arange(20), [1, 3])
    plain, by_looks = (taught(rng, labels, at_night, drawn(rng, labels, night)) for night in (0, 1))
    assert by_looks.grounds_for(day, ones).shares.max() < 0.4 and plain.grounds_for(day, ones).shares.min() > 0.7


@pytest.mark.parametrize("seed", range(3))
def test_among_more_examples_a_look_that_only_one_shows_is_still_not_sure(seed):
    rng, labels, ones = np.random.default_rng(seed), np.arange(40) % 2, np.ones(30, int)
    head = taught(rng, labels, at_night=np.arange(40) == 1)
    night, day = head(drawn(rng, 0 * ones, at_night=1)), head(drawn(rng, ones))
    assert (night.argmax(1) == 1).all()  # which is wrong
    assert night.max() < 0.9 < day[:, 1].min()


def test_a_burst_of_frames_is_no_more_proof_than_one():
    rng, labels = np.random.default_rng(0), np.arange(20) % 2
    apart, later = drawn(rng, labels), drawn(rng, labels)
    bursts = apart._replace(features=apart.features[labels] + 0.01 * apart.features)
    flags, views = np.zeros((2, 20), bool), np.zeros((20, 0, WIDTH), np.float32)
    of_apart, of_bursts = (
        fit_classifier(Labelled(x, labels, *flags, views), drawn(rng, labels), 2, [WIDTH]).grounds_for(later, labels)
        for x in (apart, bursts)
    )
    assert of_bursts.shares.max() < 0.2 and of_apart.shares.min() > 0.9


def test_rivals_that_are_shared_among_many_classes_are_less_of_a_ground():
    rows, picture = np.eye(28, 29, dtype=np.float32), np.zeros((1, 29), np.float32)
    picture[0, [0, 28]] = 0.6, 0.8  # like the first example alone
    first, noise = np.array([0]), np.array([0.1] + [1] * 27)  # so that a rare class counts as much
    of_one, of_nine = (
        Grounds(rows, np.array([0, *rivals]), noise, np.zeros(28, bool), picture, first, 0)(picture, first).shares
        for rivals in ([1] * 27, [*range(1, 10)] * 3)
    )
    assert of_nine < 0.4 and of_one > 0.9


def ceilings(hardness, examples):
    """For a picture that is the same as the first example, one that is like it, and one that is not."""
    rows, labels = np.eye(examples, examples + 1, dtype=np.float32), np.arange(examples) % 2
    pictures = np.zeros((3, examples + 1), np.float32)
    pictures[:, [0, -1]] = (1, 0), (0.8, 0.6), (0.28, 0.96)
    grounds = Grounds(rows, labels, np.ones(examples), np.zeros(examples, bool), rows[:0], labels[:0], hardness)
    return grounds(pictures, np.zeros(3, int)).ceilings


def test_at_a_hard_site_only_a_picture_like_an_example_can_be_sure_until_there_are_many():
    same, alike, unlike = ceilings(0.15, 40)
    assert same == 1 > alike > 0.9 > unlike
    assert ceilings(0.02, 40).min() > 0.99 and ceilings(0.15, 200).min() == 1


def test_a_class_without_an_example_has_no_ground():
    rows, labels = np.eye(5, dtype=np.float32), np.array([0, 0, 2, 2])
    grounds = Grounds(rows[:4], labels, np.ones(4), np.zeros(4, bool), rows[:0], labels[:0], 0)
    assert grounds(rows[[4, 4]], np.array([1, 3])).shares.tolist() == [0, 0]


def test_doubt_ends_with_plenty_of_examples_and_spares_the_very_picture():
    rng, labels = np.random.default_rng(0), np.arange(160) % 2
    later = drawn(rng, labels)
    few, plenty = taught(rng, labels[:4]), taught(rng, labels)
    assert few.grounds_for(later, labels).shares.max() < 0.2 and (plenty.grounds_for(later, labels).shares == 1).all()
    assert (few.grounds_for(few.examples.encoded, labels[:4]).shares == 1).all()


@pytest.mark.parametrize(("counts", "mistakes"), [((1, 9), 20), ((5, 5), 10), ((10, 10), 10)])
def test_a_few_examples_from_many_cameras_give_no_wrong_ok(hub, shared, counts, mistakes):
    (traffic,) = find_sites([shared / "data/Sites/traffic"])
    pictures = [pair for (pair,) in traffic.load((), {None: None}, 200, 0)]
    with edgeunidg.Predictor(classes=["busy", "empty"], smooth=False) as predictor:
        for name, count in zip(("busy", "empty"), counts, strict=True):
            for image in [image for image, label in pictures[:50] if label == name][:count]:
                predictor.teach(image, name)
        wrong = [p for image, label in pictures[50:] if (p := predictor.predict(image)).label != label]
    assert len(wrong) > mistakes and "ok" not in {p.status for p in wrong}


@pytest.mark.parametrize("seed", [101, 105])
def test_a_camera_whose_two_examples_are_both_busy_is_hardly_ever_ok_as_busy_when_it_is_empty(hub, shared, seed):
    (traffic,) = find_sites([shared / "data/Sites/traffic"])
    pictures, rng = [pair for (pair,) in traffic.load((), {None: None}, None, 0)], random.Random(seed)
    early, later = pictures[:180], pictures[540:]
    with edgeunidg.Predictor(classes=["busy", "empty"], smooth=False) as predictor:
        predictor.predict_batch(image for image, _ in early)
        for name in dict.fromkeys(label for _, label in early):
            for image in rng.sample([image for image, label in early if label == name], 10):
                predictor.teach(image, name)
        wrong = [p for image, label in later if (p := predictor.predict(image)).label != label]
    assert len(wrong) > 20 and sum(p.status == "ok" for p in wrong) <= 2


def test_classes_that_look_alike_give_no_wrong_ok_after_a_lucky_draw(hub, shared):
    (cartoons,) = [x for x in find_pairs([shared / "data/PACS/cartoon"]) if x.pair == ("dog", "horse")]
    score = Site(cartoons, {}, None, frigate=False).run(seed=5)
    assert score.asked < 85 and (score.ok_right is None or score.ok_right >= 99)
