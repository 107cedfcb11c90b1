"""The real `unidg-live` matches its plain statement, and no longer does with any one part left out."""

import numpy as np
import pytest
import torch
from helpers import adapt, make_adapter, read_video
from plain_live import PlainLive

from edgeunidg.bench.scenarios.ablations import ABLATIONS


@pytest.fixture(scope="module")
def frames(scene):
    """Digits in fog, mostly of four classes; then one of them in fading light, a frozen picture and a blank one."""
    rng, video = np.random.default_rng(0), read_video(scene.video)
    passing = [video[i] for i in range(800, 1210, 2) if scene.truth[i] in "0123" or i % 10 == 4]
    fading = [(passing[0] * light).astype(np.uint8) for light in np.linspace(1, 0.6, 48)]
    clip = [*passing * 4, *fading, *[passing[9]] * 10, *[0 * passing[0]] * 6, *passing * 3][:800]
    clip = [np.roll(frame, rng.integers(-5, 6, 2), (0, 1)) if i % 3 == 0 else frame for i, frame in enumerate(clip)]
    return torch.from_numpy(np.stack([scene.model.resize(frame) for frame in clip]))


def outcome(source, model, logits):
    weights = torch.cat(
        [(new - old).flatten() for new, old in zip(model.parameters(), source.parameters(), strict=True)]
    )
    pairs = zip(model.batch_norms(), source.batch_norms(), strict=True)
    moves = torch.cat([torch.cat([a.running_mean - b.running_mean, a.running_var - b.running_var]) for a, b in pairs])
    return {"weights": weights.detach(), "statistics": moves, "logits": logits}


@pytest.fixture(scope="module")
def expected(scene, frames):
    plain = PlainLive(scene.model)
    logits = torch.stack([plain(frame) for frame in frames])
    assert plain.steps >= 5
    return outcome(scene.model, plain.model, logits)


def difference(method, scene, frames, expected):
    adapter = make_adapter(method, scene.model)
    found = outcome(scene.model, adapter._model, torch.cat([adapt(adapter, batch) for batch in frames.split(32)]))
    return max(float((found[name] - value).norm() / value.norm()) for name, value in expected.items())


def test_it_matches_the_plain_statement(scene, frames, expected):
    assert difference("unidg-live", scene, frames, expected) < 0.01


@pytest.mark.parametrize("part", sorted(ABLATIONS.keys() - {"source-statistics"}))
def test_leaving_out_any_part_shows(scene, frames, expected, part):
    assert difference(f"unidg-live-without-{part}", scene, frames, expected) > 0.04
