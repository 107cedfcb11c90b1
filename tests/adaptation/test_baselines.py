"""Each published method against a plain statement of its definition, with growing lists and torch's own Adam."""

from copy import deepcopy

import pytest
import torch
from helpers import adapt, confident_model, make_adapter, pictures, same_state
from torch import nn
from torch.nn import functional as F

from edgeunidg.adaptation.adapter import Learning
from edgeunidg.adaptation.norms import norm_parameters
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

    documented, default = 1e-3 if method in ("tent", "tast", "tast-bn") else 5e-5, state_after(None)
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
