"""Each published method against a plain statement of its definition, with growing lists and torch's own Adam."""

import math
from collections import Counter
from copy import deepcopy

import pytest
import torch
from helpers import adapt, confident_model, make_adapter, pictures, same_state
from torch import nn
from torch.nn import functional as F

from edgeunidg.adaptation.adapter import Learning
from edgeunidg.adaptation.engine import CPU
from edgeunidg.adaptation.norms import norm_parameters
from edgeunidg.adaptation.published.augmentation import Augmentation
from edgeunidg.adaptation.published.roid import _only
from edgeunidg.adaptation.published.rotta import _ImageBank
from edgeunidg.adaptation.registry import METHODS

BATCHES = [pictures(16, seed=seed) for seed in range(4)]


def entropy(logits):
    return torch.distributions.Categorical(logits=logits).entropy()


def own_labels(logits):
    sure, labels = logits.softmax(1).max(1)
    return F.cross_entropy(logits[sure > 0.9], labels[sure > 0.9])


def information(logits):
    return entropy(logits).mean() - torch.special.entr(logits.softmax(1).mean(0)).sum()


def agree(method, expected, **settings):
    adapter = make_adapter(method, confident_model(), learning=Learning(**settings))
    expected = torch.cat(expected).detach()
    torch.testing.assert_close(torch.cat([adapt(adapter, x) for x in BATCHES]), expected, atol=0.02, rtol=0.01)
    assert not torch.allclose(expected, confident_model()(torch.cat(BATCHES)), atol=0.1)


@pytest.mark.parametrize("updates", [1, 3])
@pytest.mark.parametrize(
    ("method", "trained", "loss"),
    [
        ("batch-norm", lambda m: [nn.Parameter(torch.ones(1))], lambda x: x.sum()),
        ("tent", norm_parameters, lambda x: entropy(x).mean()),
        ("tent-bn", lambda m: m.head[0].parameters(), lambda x: entropy(x).mean()),
        ("tent-clf", lambda m: m.head.parameters(), lambda x: entropy(x).mean()),
        ("pl", lambda m: m.parameters(), own_labels),
        ("pl-clf", lambda m: m.head.parameters(), own_labels),
        ("shot-im", lambda m: m.encoder.parameters(), information),
        ("shot", lambda m: m.encoder.parameters(), lambda x: information(x) + 0.1 * own_labels(x)),
    ],
)
def test_a_method_that_only_takes_steps(method, trained, loss, updates):
    model = deepcopy(confident_model()).train(method in ("tent", "batch-norm"))
    if method == "tent-bn":
        model.head = nn.Sequential(nn.BatchNorm1d(model.head.in_features), model.head)
    lr = {"pl": 1e-5, "shot": 1e-5, "shot-im": 1e-5, "pl-clf": 1e-2}.get(method, 1e-3)
    adam, expected = torch.optim.Adam(trained(model), lr), []
    for images in BATCHES:
        for _ in range(updates):
            logits = model(images)
            model.zero_grad()
            loss(logits).backward()
            if not method.startswith("pl") or loss(logits).isfinite():
                adam.step()
        expected.append(logits)
    agree(method, expected, lr=lr, updates=updates)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("none", "batch-norm", "t3a")])
def test_the_default_learning_rate_is_the_documented_one(method):
    def state_after(lr):
        adapter = make_adapter(method, confident_model(), learning=Learning(lr=lr))
        for seed in range(6 if adapter.learns_apart else 2):
            adapt(adapter, pictures(32, seed=seed))
        return adapter.snapshot()

    documented, default = 1e-3 if method in ("tent", "tast", "tast-bn", "roid", "rotta") else 5e-5, state_after(None)
    assert same_state(default, state_after(documented))
    assert not same_state(default, state_after(2 * documented))


def test_a_batch_with_no_confident_image_moves_nothing():
    model = deepcopy(confident_model())
    adapter = make_adapter("pl-clf", model)
    adapt(adapter, pictures(32, seed=9))
    unsure = BATCHES[1][adapter.predict(BATCHES[1]).softmax(1).amax(1) < 0.8]
    before = adapter._optimiser.snapshot()
    adapt(adapter, unsure)
    assert len(unsure) and before["mean"].any() and same_state(before, adapter._optimiser.snapshot())


class Supports:
    def __init__(self, size, head=None):
        self.size, self.rows = size, []
        if head:
            self.add(head.weight.clone(), head(head.weight), torch.arange(4))

    def add(self, items, logits, labels=None):
        labels = logits.argmax(1) if labels is None else labels
        self.rows += zip(entropy(logits).tolist(), labels.tolist(), items.detach(), strict=True)
        self.rows.sort(key=lambda row: row[0])
        self.rows = [row for label in range(4) for row in [r for r in self.rows if r[1] == label][: self.size]]
        return torch.stack([r[2] for r in self.rows]), F.one_hot(torch.tensor([r[1] for r in self.rows]), 4).float()


@pytest.mark.parametrize("size", [1, 5, None])
def test_t3a(size):
    model = confident_model()
    bank, expected = Supports(size, model.head), []
    for z in map(model.features, BATCHES):
        supports, labels = bank.add(z, model.head(z))
        expected.append(z @ F.normalize(labels.T @ F.normalize(supports)).T)
    agree("t3a", expected, bank=size)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("unidg", {}),
        ("unidg", {"bank": 0}),
        ("unidg", {"margin": 0.0}),
        ("unidg", {"sigma": 25.0, "bank": 5}),  # about half of the distances are within it
        ("unidg-norm", {"lr": 1e-2}),
        ("unidg-released", {}),
    ],
)
def test_unidg(method, settings):
    settings = {"lr": 1e-3, **settings}  # at the default, the steps are too small to tell one loss from another
    learning, released = Learning(**settings), method == "unidg-released"
    model, source = deepcopy(confident_model()).train(), deepcopy(confident_model()).train(released)
    adam = torch.optim.Adam(norm_parameters(model) if method == "unidg-norm" else model.parameters(), learning.lr)
    bank, expected = Supports(learning.bank or 1, model.head), []
    for images in BATCHES:
        z = model.features(images)
        logits, gaps = model.head(z), (z - source.features(images).detach()).square()
        margin = (gaps - 0.1).relu() if released else (gaps.sum(1) - learning.sigma).relu()
        loss = entropy(logits).mean() + learning.margin * margin.mean()
        if learning.bank:
            supports, labels = bank.add(z, logits)
            logits = z @ F.normalize(labels.T @ F.normalize(supports)).T
            loss = loss + (not released) * entropy(logits).mean()
        model.zero_grad()
        loss.backward()
        adam.step()
        expected.append(logits)
    agree(method, expected, **settings)


def neighbours(z, supports, labels, views, count):
    """The loss, and the log of the prediction."""
    nearest = (F.normalize(z) @ F.normalize(supports).T).topk(count).indices
    loss, probabilities = 0, 0
    for view in views:
        centroids = F.normalize(F.normalize(labels.T, p=1) @ view(supports))
        ours, theirs = (10 * F.normalize(view(x)) @ centroids.T for x in (z, supports))
        votes = F.one_hot(theirs.argmax(1), 4).float()[nearest].mean(1)
        loss = loss + F.kl_div(ours.log_softmax(1), votes, reduction="sum") / votes.numel()
        probabilities = probabilities + theirs.softmax(1)[nearest].mean(1) / len(views)
    return loss, probabilities.log()


def test_tast():
    model = confident_model()
    shared, before, after, bias = weights = deepcopy(make_adapter("tast", model)._weights)
    views = [lambda x, i=i: F.linear(x * before[i], shared) * after[i] + bias[i] for i in range(20)]
    adam, bank, expected = torch.optim.Adam(weights, 1e-3), Supports(5, model.head), []
    for images in BATCHES:
        z = model.features(images).detach()
        loss, logits = neighbours(z, *bank.add(z, model.head(z)), views, 4)
        adam.zero_grad()
        loss.backward()
        adam.step()
        expected.append(logits)
    agree("tast", expected, bank=5)


def test_tast_bn():
    model = deepcopy(confident_model()).train()
    adam, bank, expected = torch.optim.Adam(norm_parameters(model), 1e-3), Supports(2), []
    for images in BATCHES:
        supports, labels = bank.add(images, model(images))
        assert len(supports) == 8, "with a slot empty, the adapter would pad the batch"
        z = model.features(torch.cat([images, supports]))
        loss, logits = neighbours(z[:16], z[16:], labels, [lambda x: x], 2)
        adam.zero_grad()
        loss.backward()
        adam.step()
        expected.append(logits)
    agree("tast-bn", expected, bank=2)


def test_the_augmentation_follows_its_seed_and_changes_with_each_call():
    first, same, other = (Augmentation(seed, "border", CPU) for seed in (0, 0, 1))
    images = BATCHES[0][:, :24]
    changed = first(images)
    assert (changed.shape, changed.dtype) == (images.shape, images.dtype) and torch.equal(changed, same(images))
    assert not any(torch.equal(changed, x) for x in (images, first(images), other(images)))
    first._draws.zero_()
    assert torch.equal(first(images), images)


def test_roid():
    model, augment = deepcopy(confident_model()).train(), Augmentation(0, "reflection", CPU)
    trained, source = norm_parameters(model), norm_parameters(confident_model())
    adam, tendency, expected = torch.optim.Adam(trained, 1e-2), torch.full((4,), 0.25), []
    for images in BATCHES:
        logits = model(images)
        p = logits.softmax(1)
        with torch.no_grad():
            both = (1 - F.normalize(p) @ F.normalize(tendency, dim=0), -entropy(logits))
            diversity, certainty = ((x - x.min()) / (x.max() - x.min()) for x in both)
            kept, mix = diversity >= diversity.mean(), p.mean(0)
            tendency, smoothing = 0.9 * tendency + 0.1 * mix, max(1 / 16, 1 / 4) / mix.max()
            expected.append(logits * 4 * (mix + smoothing) / (1 + 4 * smoothing))
        assert 0 < kept.sum() < 16 and torch.equal(kept[_only(kept)], torch.ones_like(kept))
        q, capped = model(augment(images[_only(kept)])).softmax(1), p.clamp(max=0.99)
        losses = -(capped * (capped / (1 - capped) + 1e-5).log() + (p * q.log() + q * p.log()) / 2).sum(1)
        adam.zero_grad()
        ((3 * diversity * certainty).exp() * losses)[kept].sum().div(16).backward()
        adam.step()
        for ours, theirs in zip(trained, source, strict=True):
            ours.data = 0.99 * ours.data + 0.01 * theirs.data
    agree("roid", expected, lr=1e-2)


@pytest.mark.parametrize("method", ["roid", "rotta"])
def test_a_still_picture_leaves_the_state_finite(method):
    adapter = make_adapter(method, confident_model())
    for _ in range(2):
        adapt(adapter, torch.zeros_like(pictures(32)))
    assert all(x.isfinite().all() for x in adapter.state_dict().values())


@pytest.mark.parametrize("classes", [3, 4, 100])
def test_rotta_s_bank_balances_the_classes_and_prefers_the_new_and_certain(classes):
    bank, rows = _ImageBank(confident_model()), []
    images, logits = pictures(320), 3 * torch.randn(320, classes, generator=torch.Generator().manual_seed(0))
    logits[:100, 0] += 5
    for now, (label, doubt) in enumerate(zip(logits.argmax(1).tolist(), entropy(logits).tolist(), strict=True)):
        sizes, doubt = Counter(row[1] for row in rows), doubt / math.log(classes)
        full = sizes[label] >= 64 / classes
        if full or len(rows) == 64:
            rivals = [row for row in rows if (row[1] == label if full else sizes[row[1]] == max(sizes.values()))]
            score, worst = max((1 / (1 + math.exp((row[0] - now) / 64)) + row[2], row) for row in rivals)
            if score <= 0.5 + doubt:
                continue
            rows.remove(worst)
        rows.append((now, label, doubt))
    for part in zip(images.split(50), logits.split(50), strict=True):
        bank.offer(*part)
    held = bank.labels >= 0
    arrivals = 320 - bank.ages[held].long()
    assert sorted(arrivals.tolist()) == [row[0] for row in rows] and torch.equal(bank.images[held], images[arrivals])


def test_rotta_steps_every_64_images_on_its_bank_alone():
    model = confident_model()
    adapter, images = make_adapter("rotta", model), pictures(64)
    before = deepcopy(adapter.state_dict())
    torch.testing.assert_close(adapt(adapter, images[:63]), model(images[:63]), atol=1e-4, rtol=1e-4)
    assert same_state(before, adapter.state_dict())
    adapt(adapter, images[63:])
    after, held = adapter.state_dict(), adapter._bank.labels >= 0
    assert adapter.steps_taken == 1 and not held.all()
    moved = {name: after[name] - before[name] for name in ("followed", "optimiser.weights")}
    torch.testing.assert_close(1000 * moved["followed"], moved["optimiser.weights"], atol=1e-4, rtol=0)

    plain, seen = deepcopy(model), []
    plain.batch_norms()[0].register_forward_pre_hook(lambda _, x: seen.append(x[0]))
    plain(adapter._bank.images[held])
    measured = torch.stack([seen[0].mean((0, 2, 3)), seen[0].var((0, 2, 3), correction=0)])
    torch.testing.assert_close(after["teacher.0"], 0.95 * before["teacher.0"] + 0.05 * measured)

    heir = make_adapter("rotta", model)
    heir.restore(after)
    assert torch.equal(heir.predict(images), adapter.predict(images))
