"""A frame is encoded once, but for the few that check the leading encoder."""

from contextlib import closing

import numpy as np
import pytest
import torch
from helpers import read_video
from hypothesis import given
from hypothesis import strategies as st

import edgeunidg
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.live.evidence import Evidence
from edgeunidg.adaptation.live.lead import Lead, was_read
from edgeunidg.backends.repeats import SkipRepeats
from edgeunidg.bench.scenarios.ablations import ABLATIONS


def led(wins):
    (lead := Lead(np.zeros(2, np.int64))).choose(wins)
    return lead


def read(lead, count, adapted=np.negative):
    return lead.read(np, np.ones((count, 2), np.float32), np.positive, adapted)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=5))
def test_the_same_frames_are_checked_however_they_are_batched(sizes):
    lead = led(0)
    np.testing.assert_array_equal(np.vstack([read(lead, n).adapted for n in sizes]), read(led(0), sum(sizes)).adapted)


@pytest.mark.parametrize("regions", [1, 2, 8, 40])
def test_each_region_is_checked_as_often(regions):
    checked = was_read(read(led(0), 400 * regions).adapted).reshape(-1, regions)
    np.testing.assert_allclose(checked.mean(0), 1 / 8, atol=0.015)


def test_the_reference_reads_a_frame_that_the_leading_encoder_fails_on():
    found = read(led(1), 4, lambda images: images * np.array([[1], [1], [np.inf], [1]]))
    assert was_read(found.frozen).tolist() == [True, False, True, False] and was_read(found.adapted).all()


def test_both_read_every_frame_until_the_evidence_is_clear():
    assert all(was_read(features).all() for wins in (0.1, 0.9) for features in read(led(wins), 9))


@pytest.mark.parametrize("batch", [1, 5, 32])
def test_the_evidence_turns_as_soon_from_one_check_in_eight_as_from_every_frame(batch):
    near, far = torch.tensor([0.9, 0.3]), torch.tensor([0.5, 0.5])
    frozen, adapted = (torch.stack([before] * 80 + [after] * 16) for before, after in ((far, near), (near, far)))

    def weights(checked):
        evidence = Evidence(torch.tensor([[1.0, 0.0]]))
        return torch.cat(
            [evidence(*parts) for parts in zip(*(x.split(batch) for x in (frozen, checked, adapted)), strict=True)]
        )

    some = torch.arange(96) % 8 == 7
    torch.testing.assert_close(
        found := weights(some)[some], weights(torch.ones(96, dtype=torch.bool))[some], atol=1e-3, rtol=0
    )
    assert found[-3:, 0].tolist() == pytest.approx([0.7, 0, 0])


@pytest.fixture(scope="module")
def frames(scene):
    return read_video(scene.video)


@pytest.mark.parametrize("engine", ["export", "torch"])
def test_in_fair_weather_and_in_foul_a_frame_is_encoded_once(scene, exported, frames, monkeypatch, engine):
    encoded, call = [], SkipRepeats.__call__
    monkeypatch.setattr(SkipRepeats, "__call__", lambda self, x: encoded.append(len(x)) or call(self, x))
    model, options = exported if engine == "export" else scene.model, {"gradients": "none", "device": "cpu"}
    with closing(edgeunidg.stream(frames, model, **options)) as stream:
        right = np.array([p.label for p in stream]) == scene.truth
    assert sum(encoded) < 1.5 * len(frames)
    frozen = np.array([p.label for p in edgeunidg.stream(frames, model, method="none")]) == scene.truth
    assert right.mean() > frozen.mean() + 0.03


def test_the_statuses_are_nearly_those_of_two_passes(scene, frames, monkeypatch):
    def flagged():
        stream = edgeunidg.stream(frames, scene.model, gradients="none", device="cpu")
        return np.array([p.status == "unfamiliar" for p in stream])

    one = flagged()
    monkeypatch.setattr(UniDGLive, "parts", ABLATIONS["lead"])
    assert 0.1 < one.mean() < 0.9 and np.mean(one == flagged()) > 0.95


def test_comparing_with_the_frozen_model_changes_nothing(scene, exported, frames):
    plain, compared = (list(edgeunidg.stream(frames, exported, compare=x)) for x in (False, True))
    assert [(p.top_k, p.status, p.shift) for p in plain] == [(p.top_k, p.status, p.shift) for p in compared]
    assert [p.frozen_label for p in compared] == [p.label for p in edgeunidg.stream(frames, exported, method="none")]
