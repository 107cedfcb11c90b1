"""Grouping the pictures to label, and looking over the examples."""

import numpy as np
import pytest
from helpers import lamp
from scipy.cluster.hierarchy import fcluster, linkage

import edgeunidg
from edgeunidg.studio.review import review
from edgeunidg.teaching.grouping import groups
from edgeunidg.teaching.head import Space


def test_groups_are_ward_s():
    features = np.random.default_rng(0).normal(size=(40, 8)).astype(np.float32)
    found = groups(features, (8,))
    expected = fcluster(linkage(Space((8,), features.mean(0))(features), "ward"), len(found), "maxclust")
    assert len(found) == 7 and sorted(map(sorted, found)) == sorted(
        np.flatnonzero(expected == number).tolist() for number in set(expected)
    )


def test_copies_are_one_group_and_the_most_different_kind_comes_second():
    kinds = np.repeat(np.array([[1, 0.4, 0], [1, -0.4, 0], [-1, 0, 1]], np.float32), [20, 15, 12], axis=0)
    found = groups(kinds + np.random.default_rng(0).normal(0, 0.005, kinds.shape).astype(np.float32), (3,))
    assert list(map(len, found)) == [20, 12, 15] and groups(kinds[:1], (3,)) == [[0]]


def test_an_overruled_example_comes_first_and_is_advised_on(backbone, frames):
    with edgeunidg.Predictor(classes=["open", "shut", "van"], backbone=backbone) as predictor:
        first = predictor.teach(frames[0] // 2, "open")
        predictor.teach(frames[15], "open"), predictor.teach(frames[0] // 2 + 1, "shut")
        found = review(predictor._runner, [None], {})
    assert [(x["id"] == first.id, x["overruled"]) for x in found["classes"][0]["examples"]] == [(1, 1), (0, 0)]
    assert [x["about"] for x in found["advice"]] == ["labels", "examples", "labels", "audits"]
    assert (
        "labelled “van” yet" in found["advice"][0]["text"] and "“open” (1) and “shut” (1)" in found["advice"][2]["text"]
    )


@pytest.mark.parametrize("answer", ["red", "green"])
def test_a_slip_is_pointed_out_once_in_each_run_until_it_is_taught_again(cli, hub, tmp_path, answer):
    def run(lessons=()):
        events = []
        with edgeunidg.Predictor(classes=list(colours), state=tmp_path, on_event=events.append) as predictor:
            taught = [predictor.teach(lamp(rng, colours[shown]), label) for shown, label in lessons]
        return taught, [event.detail for event in events if event.kind == "suspect"]

    rng, colours = np.random.default_rng(0), {"red": (240, 30, 20), "green": (30, 240, 20)}
    right = [("red", "red"), ("green", "green")]
    assert run(right * 6)[1] == []
    (slip, *_), (told,) = run([("red", "green"), *right])
    assert f"examples/green/{slip.id}.png" in told and "labelled 'green' but looks like 'red'" in told
    assert run()[1] == [told]
    cli("teach", slip.path, "--label", answer, "--state", tmp_path)
    assert run()[1] == []
