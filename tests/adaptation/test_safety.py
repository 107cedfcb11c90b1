"""What makes unidg-live safe to leave running."""

import math

import numpy as np
import pytest
import torch
from helpers import adapt, make_adapter, pictures, records, same_state, tiny_model

import edgeunidg
from edgeunidg.adaptation.bank import Bank
from edgeunidg.adaptation.engine import CPU
from edgeunidg.adaptation.live import guard
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.live.evidence import Evidence
from edgeunidg.adaptation.live.lead import UNDECIDED
from edgeunidg.adaptation.live.novelty import Novelty
from edgeunidg.adaptation.live.prototypes import Prototypes
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.models.statistics import measure


def learnt(adapter):
    return {name: value for name, value in adapter.snapshot().items() if name.startswith("learner.")}


@pytest.fixture
def adapted():
    adapter = make_adapter("unidg-live", tiny_model(), batch_size=125)
    for seed in range(2):
        adapt(adapter, pictures(125, seed=seed))
    assert adapter.steps_taken >= 1
    return adapter


@pytest.mark.parametrize("kind", ["black", "blue", "dark noise", "frozen", "frozen with noise"])
def test_nothing_is_learnt_from_1000_frames_of(adapted, kind):
    still = {
        "black": torch.zeros(3),
        "blue": torch.tensor([0.0, 0.0, 255.0]),
        "dark noise": torch.full((3,), 8.0),
    }.get(kind, pictures(1, seed=99).float())

    def frames():
        return (still + torch.randn(125, 32, 32, 3) * ("noise" in kind) * 0.8).round().clamp(0, 255).byte()

    if "frozen" in kind:
        adapt(adapted, frames())  # it is new the first time
    before, steps = learnt(adapted), adapted.steps_taken
    for _ in range(8):
        assert adapt(adapted, frames()).isfinite().all()
    assert adapted.steps_taken == steps and same_state(before, learnt(adapted))


def test_a_fixed_scene_is_followed_as_its_light_fades():
    adapter = make_adapter("unidg-live", tiny_model())
    for light in torch.linspace(1, 0.2, 640).split(32):
        adapt(adapter, (pictures(1) * light[:, None, None, None]).byte())
    assert adapter.steps_taken >= 2


def test_other_pictures_are_new_even_if_the_reference_sees_them_alike_but_other_light_is_not():
    def new(images):
        admitted, new = Novelty(torch.zeros(2)).admit(images, torch.ones(32, 2), torch.ones(32, dtype=torch.bool))
        return new[admitted].tolist()

    assert new(pictures(32)) == [True] * 8
    assert new((pictures(1) * torch.linspace(1, 0.2, 32)[:, None, None, None]).byte()) == [True] + [False] * 7


def test_bank_entries_expire_however_confident():
    bank, label = Bank(1, 2, 2, CPU), torch.tensor([0])
    bank.offer(torch.tensor([[1.0, 0.0]] * 2), label.repeat(2), torch.zeros(2))
    history = []
    for _ in range(4):
        bank.renew(torch.tensor([[0.0, 1.0]]), label, torch.ones(1), lifetime=3)
        history.append(bank.sums[0].tolist())
    assert history == [[2, 0], [2, 0], [0, 1], [0, 2]]


def test_the_bank_is_small_at_1000_classes():
    state = Prototypes(torch.rand(1000, 1024)).state_dict()
    assert sum(tensor.nbytes for tensor in state.values()) < 60e6


def test_evidence_is_the_share_of_the_distance_closed():
    def weight(frozen, adapted):
        evidence = Evidence(torch.tensor([[2.0, 0.0], [-1.0, -1.0]]))
        before, after = (torch.tensor([[c, math.sqrt(1 - c**2)]]) for c in (frozen, adapted))
        return evidence(before, torch.tensor([True]), after).item()

    assert weight(0.5, 0.5) == weight(0.5, 0.4) == 0
    assert weight(0.5, 0.55) == pytest.approx(0.5, abs=1e-4)  # a tenth of it, times 5
    assert weight(0.5, 1.0) == pytest.approx(0.7)


def test_the_guard_by_hand():
    frozen, logits = np.array([[1.0, 0.0]] * 2), np.log([[0.9, 0.1], [0.45, 0.55]])

    def trouble(features, own, reference=logits):
        return guard.trouble(guard.Check(np.array(features), own, frozen, reference))

    assert "drifted 1.00" in trouble([[0.0, 3.0], [2.0, 0.0]], logits)  # the mean of 2 and 0
    assert trouble(3 * frozen, -logits) is None  # of 0.8 and 0.1
    assert "disagreed with the reference by 0.80" in trouble(frozen, -logits[[0, 0]], logits[[0, 0]])
    assert trouble(frozen, logits * math.inf) == guard.NOT_FINITE


@pytest.mark.parametrize("name", ["optimiser.weights", "correction.running", "prototypes.directions"])
def test_state_that_is_not_finite_is_rolled_back_and_never_shows(adapted, name):
    name, state = f"learner.{name}", adapted.snapshot()
    state[name].fill_(math.nan)
    adapted.restore(state)
    adapted.lead.choose(UNDECIDED)  # so that every frame meets that state
    images = pictures(32, seed=50)
    with torch.no_grad():
        torch.testing.assert_close(adapt(adapted, images), tiny_model()(images), atol=1e-4, rtol=0)
    assert adapted.take_rollbacks() == [guard.NOT_FINITE]
    steps = adapted.steps_taken
    adapt(adapted, pictures(125, seed=51))
    assert adapted.steps_taken > steps and not adapted.take_rollbacks() and adapted.get_buffer(name).isfinite().all()


def test_weights_that_drift_are_undone_and_the_statistics_and_the_bank_are_kept(adapted, monkeypatch):
    first = learnt(make_adapter("unidg-live", tiny_model(), batch_size=125))
    names = [f"learner.{x}" for x in ("optimiser.weights", "correction.running", "prototypes.directions")]
    assert not any(torch.equal(learnt(adapted)[name], first[name]) for name in names)
    monkeypatch.setattr(guard, "MAX_DRIFT", -1)
    adapt(adapted, pictures(125, seed=50))
    assert "drifted" in adapted.take_rollbacks()[-1] and not adapted.pristine
    assert [torch.equal(learnt(adapted)[name], first[name]) for name in names] == [True, False, False]


@pytest.mark.parametrize("lr", [0.05, 1e30])
def test_a_ruinous_learning_rate_is_logged_and_costs_nothing(cli, scene, lr):
    output = cli(
        "stream",
        "--source",
        scene.video,
        "--model",
        scene.model_file,
        "--labels",
        scene.labels,
        "--out",
        "-",
        "--lr",
        lr,
    )
    events = [record for record in records(output.out) if record.get("event") == "rollback"]
    assert events and all("label" not in event for event in events)
    assert f"Rollbacks: {len(events)}\n" in output.err and events[0]["detail"] in output.err
    predictions = [record for record in records(output.out) if "event" not in record]
    ours, frozen = (
        np.mean(np.array(scene.truth) == [r[key] for r in predictions]) for key in ("label", "frozen_label")
    )
    assert ours >= frozen - 0.01


@pytest.mark.parametrize("method", ["tent", "unidg", "unidg-live", "none"])
def test_batch_methods_warn_on_a_video_but_not_on_images(scene, caplog, method):
    edgeunidg.stream(scene.data, scene.model, method=method).close()
    assert "assumes shuffled input" not in caplog.text
    edgeunidg.stream(scene.video, scene.model, method=method).close()
    assert ("assumes shuffled input" in caplog.text) == (method in ("tent", "unidg"))


def test_the_shift_signal_is_in_records_and_summary(scene):
    stream = edgeunidg.stream(scene.video, scene.model, method="none")
    shift = [prediction.record()["shift"] for prediction in stream]
    assert max(shift[100:240]) < 0.05 and min(shift[-100:]) > 0.1
    assert (stream.summary().shift, stream.summary().peak_shift) == pytest.approx((shift[-1], max(shift)), abs=1e-4)


def test_without_source_statistics_only_early_statistics_change():
    model = tiny_model(statistics=False)
    adapter = make_adapter("unidg-live", model)
    before = adapter.snapshot()
    for seed in range(8):
        adapt(adapter, pictures(32, seed=seed) // 2)
    after = adapter.snapshot()
    assert all(map(torch.equal, model.parameters(), adapter._model.parameters()))
    moved = (before["learner.correction.running"] != after["learner.correction.running"]).any(0)
    assert moved[0] and not moved[len(moved) // 4 :].any()


def test_a_model_with_nothing_safe_to_adapt_stays_frozen_and_says_so(caplog):
    model = tiny_model("test_vit", statistics=False)
    adapter = make_adapter("unidg-live", model)
    for seed in range(8):
        images = pictures(32, seed=seed)
        torch.testing.assert_close(adapt(adapter, images), model(images).detach())
    assert adapter.steps_taken == 0 and "stays frozen. Import it with --data" in caplog.text


def test_recentring_undoes_a_shift_of_the_features_whatever_the_class_mix():
    generator, model = torch.Generator().manual_seed(0), tiny_model("test_vit")
    classes, width = model.head.weight.shape
    means = 10 * torch.eye(classes, width)
    model.head.weight.data, model.head.bias.data = means / 10, torch.zeros(classes)
    model.provenance = {"trained_with": {"probe": True}}

    def draw(labels, shift=0):
        return means[labels] + shift + 0.7 * torch.randn(len(labels), width, generator=generator)

    source = draw(labels := torch.arange(400) % classes)
    model.statistics = measure(model, [(pictures(400), labels)], lambda images: source)

    def accuracies(shares, shift):
        now, right = [None], []
        adapter = UniDGLive(model, lambda images: now[0], EagerEngine(), 32)
        for seed in range(16):
            now[0] = draw(labels := torch.multinomial(torch.tensor(shares), 32, True, generator=generator), shift)
            guesses = torch.stack([model.head(now[0]), adapt(adapter, pictures(32, seed=seed))]).argmax(2)
            right.append((guesses == labels).float())
        return torch.cat(right[8:], dim=1).mean(1).tolist()

    frozen, adapted = accuracies([4.0, 1, 2, 1], 0.95 * means[1])
    assert frozen < 0.8 and adapted > frozen + 0.15
    assert accuracies([20.0, 1, 0, 0], 0) == [1, 1]
