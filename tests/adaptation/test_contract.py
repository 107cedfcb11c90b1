"""What every method must do, on every kind of model."""

import pytest
import torch
from helpers import adapt, confident_model, make_adapter, needs_cuda, on_any_gpu, pictures, same_state

from edgeunidg.adaptation.registry import METHODS
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.graphs import GraphEngine

KINDS = {
    "batchnorm": ("test_resnet", True),
    "fused-batchnorm": ("test_efficientnet", True),
    "no-statistics": ("test_resnet", False),
    "layernorm": ("test_vit", True),
}
CASES = [(m, kind) for m in METHODS for kind in KINDS if kind != "no-statistics" or m == "unidg-live"]
every_method = pytest.mark.parametrize("method", METHODS)
every_case = pytest.mark.parametrize(("method", "model"), CASES, indirect=["model"])
# For what the code that the methods share decides: every method on one kind of model, and the main ones on all.
MAIN_CASES = [(m, kind) for m, kind in CASES if kind == "batchnorm" or m in ("tent", "unidg", "unidg-live")]
main_cases = pytest.mark.parametrize(("method", "model"), MAIN_CASES, indirect=["model"])


def model_of(kind):
    return confident_model(*KINDS[kind])


@pytest.fixture
def model(request):
    return model_of(request.param)


def feed(adapter, start=0, device="cpu"):
    """Enough batches for a few steps."""
    seeds = range(start, start + (8 if adapter.learns_apart else 2))
    return torch.cat([adapt(adapter, pictures(32, seed=seed).to(device)) for seed in seeds]).cpu()


@every_case
def test_learns_from_any_batch_up_to_its_size_without_touching_the_given_model(method, model):
    before = model.fingerprint()
    adapter = make_adapter(method, model)
    fresh = adapter.snapshot()
    feed(adapter)
    for count in (5, 1, 32):
        logits = adapt(adapter, pictures(count, seed=count))
        assert logits.shape == (count, 4) and logits.isfinite().all() and not logits.requires_grad
    assert model.fingerprint() == before
    assert not any(tensor.grad_fn for tensor in dict(adapter.named_buffers()).values())
    if method == "none":
        assert adapter.steps_taken == 0 and same_state(fresh, adapter.snapshot())
    elif method != "batch-norm":
        assert adapter.steps_taken > 0
        learnt = "correction.running" if method == "unidg-live" and not model.statistics else "optimiser.weights"
        learnt = f"learner.{learnt}" if adapter.learns_apart else {"t3a": "bank.sums"}.get(method, learnt)
        assert not torch.equal(fresh[learnt], adapter.snapshot()[learnt])


@main_cases
def test_predict_changes_nothing_and_uses_what_was_learnt(method, model):
    adapter, images = make_adapter(method, model), pictures(32, seed=99)
    adapt(adapter, pictures(32, seed=50))
    early = adapter.predict(images)
    feed(adapter)
    state, logits = adapter.snapshot(), adapter.predict(images)
    assert logits.isfinite().all() and adapter.features(images).shape == (32, model.head.in_features)
    assert same_state(state, adapter.snapshot())
    if method != "unidg-live":  # on noise, it rightly trusts the frozen model alone
        assert torch.equal(early, logits) == (method in ("none", "batch-norm"))
    if not adapter.batch_statistics:
        torch.testing.assert_close(adapter.predict(images[:3]), logits[:3], atol=1e-3, rtol=1e-3)


@main_cases
def test_the_state_can_be_handed_on_and_reset_and_keeps_its_sizes_and_addresses(method, model):
    def layout():
        return {name: (tensor.shape, tensor.data_ptr()) for name, tensor in adapter.named_buffers()}

    adapter, heir = make_adapter(method, model), make_adapter(method, model)
    fresh, places, first = adapter.snapshot(), layout(), feed(adapter)
    state = adapter.snapshot()
    heir.restore(state)
    assert torch.equal(feed(heir, 10), feed(adapter, 10))
    adapter.restore(state)
    adapter.reset()
    assert same_state(fresh, adapter.snapshot()) and layout() == places
    assert torch.equal(feed(adapter), first)


@every_method
def test_a_state_that_does_not_fit_changes_nothing(method):
    adapter = make_adapter(method, model_of("batchnorm"))
    before = adapter.snapshot()
    other = make_adapter("unidg", model_of("layernorm"))
    adapt(other, pictures(32))
    with pytest.raises(ValueError, match="another method or model"):
        adapter.restore(other.snapshot())
    assert same_state(before, adapter.snapshot())


@main_cases
def test_steps_run_on_the_meta_device(method, model):
    """A meta tensor has no values, so any host sync or data-dependent shape raises."""
    ran = []

    class Running(EagerEngine):
        def capture(self, step, *example):
            ran.append(step(*example))
            return step

    make_adapter(method, model, Running(torch.device("meta"))).warm_up()
    assert len(ran) == {"none": 0, "unidg-live": 3, "rotta": 2}.get(method, 1)


@main_cases
def test_fp16_stays_close_to_fp32(method, model):
    half = make_adapter(method, model, EagerEngine(half=True))
    error = (adapt(half, pictures(32)) - make_adapter(method, model).step(pictures(32))).abs()
    assert 0 < error.median() < 0.02  # not the largest: a near tie can send an image to another class's bank
    for seed in range(1, 10):
        if half.steps_taken < 2 and method != "none":
            assert adapt(half, pictures(32, seed=seed)).isfinite().all()
    state = half.snapshot()
    assert all(count > 0 for name, count in state.items() if name.endswith("optimiser.count"))
    assert (half.steps_taken > 0) == (method != "none") and not half.take_rollbacks()


def graphs_agree_with_eager(method, model, half):
    device = torch.device("cuda", 0)
    engine = GraphEngine(device, half)
    graphed, eager = make_adapter(method, model, engine), make_adapter(method, model, EagerEngine(device, half))
    graphed.warm_up()
    assert not engine.failed and same_state(graphed.snapshot(), eager.snapshot()), "warm-up altered the state"
    tolerance = 1e-5 if torch.cuda.get_device_name() == "pretend" else 0.05  # a real one's kernels vary
    torch.testing.assert_close(*(feed(x, device=device) for x in (graphed, eager)), atol=tolerance, rtol=tolerance)
    assert graphed.steps_taken == eager.steps_taken and adapt(graphed, pictures(3).to(device)).shape == (3, 4)


@on_any_gpu
@every_method
def test_replaying_a_graph_equals_running_its_step(method):
    graphs_agree_with_eager(method, model_of("batchnorm"), half=False)


@needs_cuda
@every_case
def test_so_it_does_in_fp16_for_every_kind_of_model(method, model):
    graphs_agree_with_eager(method, model, half=True)
