"""The pieces of the methods, against values worked out without them."""

import math
from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import pictures, tiny_model
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from edgeunidg.adaptation.bank import Bank
from edgeunidg.adaptation.engine import CPU
from edgeunidg.adaptation.live.correction import WINDOW, Correction, shifted
from edgeunidg.adaptation.live.pseudo_labels import PseudoLabels
from edgeunidg.adaptation.live.renormalisation import Renormalise
from edgeunidg.adaptation.live.ring import HEADROOM, push
from edgeunidg.adaptation.losses import entropy, margin
from edgeunidg.adaptation.optimiser import Optimiser
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.kernels import speed_up_training
from edgeunidg.models.statistics import measure
from edgeunidg.sensing.history import Probabilities


def test_entropy():
    logits = torch.tensor([[0.0, 0.0], [math.log(3), 0.0], [1000.0, -1000.0]])
    assert entropy(logits).tolist() == pytest.approx([0.693147, 0.562335, 0.0], abs=1e-6)


def test_margin_is_a_hinge_on_the_squared_distance():
    features = torch.tensor([[0.3, 0.2], [0.3, 0.4], [3.0, 4.0]], requires_grad=True)
    loss = margin(features, torch.zeros(3, 2), 0.15)
    assert loss.tolist() == pytest.approx([0.0, 0.10, 24.85], abs=1e-5)
    loss.sum().backward()
    torch.testing.assert_close(features.grad, torch.tensor([[0.0, 0.0], [0.6, 0.8], [6.0, 8.0]]))


def test_bank_by_hand():
    bank = Bank(2, 2, 2, CPU)
    features = torch.tensor([[3.0, 4.0], [0.0, 2.0], [5.0, 0.0], [math.nan, 1.0]])
    bank.offer(features, torch.tensor([0, 0, 0, 1]), torch.tensor([0.1, 0.9, 0.5, math.nan]))
    assert bank.counts().tolist() == [2, 0]
    # (0.6, 0.8) + (1, 0), normalised
    torch.testing.assert_close(bank.prototypes(), torch.tensor([[0.894427, 0.447214], [0.0, 0.0]]))


@given(st.integers(0, 10**6), st.integers(1, 5), st.lists(st.integers(1, 12), min_size=1, max_size=6))
def test_bank_holds_the_lowest_entropies_however_they_arrive(seed, size, batch_sizes):
    rng = np.random.default_rng(seed)
    total = sum(batch_sizes)
    features, labels = rng.normal(size=(total, 4)).astype("f"), rng.integers(3, size=total)
    entropies = rng.permutation(total).astype("f")
    bank = Bank(3, size, 4, CPU)
    for batch in zip(*(torch.from_numpy(x).split(batch_sizes) for x in (features, labels, entropies)), strict=True):
        bank.offer(*batch)
    for label in range(3):
        best = sorted(np.flatnonzero(labels == label), key=entropies.__getitem__)[:size]
        expected = sum((features[i] / np.linalg.norm(features[i]) for i in best), np.zeros(4))
        assert bank.counts()[label] == len(best)
        np.testing.assert_allclose(bank.sums[label], expected, atol=1e-5)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=4), min_size=1, max_size=8))
def test_ring_keeps_the_newest_chosen_rows(batches):
    ring, cursor, kept, number = torch.zeros(8), torch.tensor(0), [], 1
    for chosen in batches:
        rows = torch.arange(number, number + len(chosen)).float()
        push(cursor, torch.tensor(chosen), (ring, rows))
        kept += rows[torch.tensor(chosen)].tolist()
        number += len(chosen)
    assert [ring[place % 8] for place in range(len(kept))[-4:]] == kept[-4:]
    assert cursor == len(kept)


def smooth_one_by_one(logits):
    count = logits.shape[1]
    previous = recent = mean = np.full(count, 1 / count)
    same = own = 1 / count
    for n, row in enumerate(logits):
        q = np.exp(row / 2) / np.exp(row / 2).sum()
        rate = max(0.01, 1 / (n + 10))
        same, own, mean = same + rate * (q @ previous - same), own + rate * (q @ q - own), mean + 0.005 * (q - mean)
        rho = min(0.95, 2 * max(0, (same - mean @ mean) / max(own - mean @ mean, 1e-6)))
        belief = (q * ((1 - rho) / count + rho * recent)) ** 2
        yield belief / belief.sum()
        previous, recent = q, (recent + q) / 2


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(1, 200), st.integers(1, 9))
def test_smoother_follows_its_definition_at_any_batch_size(seed, batch_size, run):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 4, (200, 5)).repeat(run, 0)[:200] + rng.normal(0, 2, (200, 5))
    batches, expected = torch.tensor(logits).float().split(batch_size), list(smooth_one_by_one(logits))
    in_torch, in_numpy = PseudoLabels(5, CPU), Probabilities(smooth=True)
    np.testing.assert_allclose(torch.cat([in_torch(x, x[:, 0].isfinite()) for x in batches]), expected, atol=2e-3)
    np.testing.assert_allclose(np.concatenate([in_numpy(x.numpy()) for x in batches]), expected, atol=2e-3)


def test_smoother_mends_a_flicker_but_leaves_shuffled_input_alone():
    steady = torch.tensor([[6.0, 0.0, 0.0]]).repeat(40, 1)
    steady[30] = torch.tensor([2.0, 3.0, 0.0])
    assert Probabilities(smooth=True)(steady.numpy()).argmax(1).tolist() == [0] * 40
    shuffled = 4 * torch.randn(2000, 5).numpy()
    assert (Probabilities(smooth=True)(shuffled).argmax(1) == shuffled.argmax(1)).mean() > 0.98


@pytest.mark.parametrize("half", [False, True])
def test_optimiser_is_adam_and_skips_a_gradient_that_is_not_finite(half):
    ours = nn.Sequential(nn.Conv2d(3, 5, 3), nn.Conv2d(5, 2, 1)).to(memory_format=torch.channels_last)
    theirs, x = deepcopy(ours), torch.randn(4, 3, 6, 6)
    optimiser, adam = (
        Optimiser(ours.parameters(), 0.01, EagerEngine(half=half)),
        torch.optim.Adam(theirs.parameters(), 0.01),
    )
    for _ in range(4):
        optimiser.step(ours(x).square().mean())
        optimiser.step(ours(x).mean() * math.nan)
        adam.zero_grad()
        theirs(x).square().mean().backward()
        adam.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_shifted_statistics_by_hand():
    # Expected: mean 1, variance 1. Seen: mean 5, variance 4. So x -> 2x + 3, which takes (2, 9) to (7, 36).
    source, seen, expected = (torch.tensor(x)[:, None] for x in ([2.0, 9.0], [5.0, 29.0], [1.0, 2.0]))
    assert shifted(source, seen, expected, 0.0).flatten().tolist() == pytest.approx([7.0, 36.0])


@pytest.mark.parametrize("backbone", ["test_resnet", "test_efficientnet"])
def test_one_class_from_the_source_moves_no_statistic_but_fog_does(backbone, monkeypatch):
    monkeypatch.setattr("edgeunidg.adaptation.live.correction.WINDOW", 32)
    model = tiny_model(backbone, classes=2)
    bright, dim = pictures(32), pictures(32, seed=1) // 3
    model.statistics = measure(model, [(bright, torch.zeros(32).long()), (dim, torch.ones(32).long())])
    foggy = (bright + 255 * torch.tensor(model.blueprint.mean)) / 2  # the colour of the convolutions' padding
    with torch.no_grad():
        before, uncorrected = model(bright), model(foggy)
        correction = Correction(model, strength=1, doubt=0)
        with correction.updating(torch.tensor([0.0, 1.0]), torch.ones(32), torch.ones(32)):
            model(dim)
        torch.testing.assert_close(model(bright), before, atol=2e-3, rtol=0)
        with correction.updating(torch.tensor([1.0, 0.0]), torch.ones(32), torch.ones(32)):
            during = model(foggy)
        torch.testing.assert_close(during, model(foggy), atol=2e-3, rtol=0)
        assert (during - before).norm() < (uncorrected - before).norm() / 20


def test_the_spread_is_how_far_one_image_lies_from_its_class():
    model, images, seen = tiny_model(), pictures(12), []
    labels = torch.arange(12) % 4
    model.batch_norms()[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    spread = measure(model, [(images, labels)]).spread
    (x,) = seen
    distances = [
        sum((f(x[[i]], (0, 2, 3)) - f(x[labels == label], (0, 2, 3))) ** 2 for f in (torch.mean, torch.std))
        for i, label in enumerate(labels)
    ]
    torch.testing.assert_close(spread[: x.shape[1]], torch.stack(distances).mean(0), atol=1e-4, rtol=0.03)


def test_a_background_seen_for_ever_counts_as_one_picture():
    def moved(background):
        model = tiny_model()
        correction = Correction(model)
        before, weights = correction.snapshot()["running"], torch.full((32,), 1 / WINDOW)
        for _ in range(40):
            with torch.no_grad(), correction.updating(torch.full((4,), 0.25), weights, weights):
                model(background.expand(32, -1, -1, -1))
        return (correction.snapshot()["running"] - before).norm()

    assert moved(pictures(1, seed=7)) < moved(pictures(1, seed=7) // 8) / 10


def test_frames_that_do_not_count_leave_no_trace_in_the_smoother():
    logits, counted = 3 * torch.randn(200, 4).cumsum(0).sin(), torch.rand(200) < 0.3
    torch.testing.assert_close(
        PseudoLabels(4, CPU)(logits, counted)[counted],
        PseudoLabels(4, CPU)(logits[counted], counted[counted]),
        atol=2e-3,
        rtol=0,
    )


@given(st.sampled_from([5, 7]), st.integers(1, 3), st.integers(0, 3), st.integers(7, 12), st.booleans())
def test_the_quick_depthwise_gradients_are_torch_s(kernel, stride, padding, width, bias):
    plain = nn.Conv2d(6, 6, kernel, stride, padding, groups=6, bias=bias).double()
    quick, x = nn.Sequential(deepcopy(plain)), torch.randn(3, 6, 9, width).double().requires_grad_()
    speed_up_training(quick, depthwise=True)
    assert type(quick[0]) is not nn.Conv2d
    ours, theirs = (torch.autograd.grad(f(x).sin().sum(), [x, *f.parameters()]) for f in (quick, plain))
    torch.testing.assert_close(ours, theirs)


def test_renormalising_is_ioffe_s_formula():
    x, weight, bias = inputs = [torch.randn(s).double().requires_grad_() for s in ((4, 3, 5, 5), (3,), (3,))]
    running, last = torch.rand(2, 3).double(), x.permute(0, 2, 3, 1)
    mean, variance = last.mean((0, 1, 2)), last.var((0, 1, 2), correction=0)
    ours, theirs = (variance + 0.01).sqrt(), (running[1] + 0.01).sqrt()
    expected = (
        (last - mean) / ours * (ours / theirs).detach() + ((mean - running[0]) / theirs).detach()
    ) * weight + bias
    y = Renormalise.apply(x, weight, bias, running, torch.stack([mean, variance]).detach(), 0.01).permute(0, 2, 3, 1)
    torch.testing.assert_close(y, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.sin().sum(), inputs) for each in (y, expected)))


@given(st.lists(st.booleans(), min_size=1, max_size=128), st.integers(0, 500))
def test_the_ring_writes_no_slot_twice(chosen, cursor):
    """On a GPU, either write might win."""
    ring, rows = torch.zeros(HEADROOM), 1 + torch.arange(len(chosen)).float()
    push(torch.tensor(cursor), torch.tensor(chosen), (ring, rows))
    assert sorted(ring[ring > 0].tolist()) == rows.tolist()
