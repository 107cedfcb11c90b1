"""Learning beside prediction, and the settings for small boards."""

import threading
import time
from itertools import islice

import pytest
import torch
from helpers import make_adapter, needs_cuda, pictures, same_state, tiny_model

import edgeunidg
from edgeunidg.adaptation.adapter import Learning
from edgeunidg.adaptation.engine import CPU
from edgeunidg.adaptation.live.adapter import PARTS, UniDGLive
from edgeunidg.adaptation.norms import norm_parameters
from edgeunidg.adaptation.live.schedule import Schedule
from edgeunidg.bench.speed.synthetic import Synthetic


@pytest.fixture
def every_frame(monkeypatch):
    monkeypatch.setattr(UniDGLive, "parts", PARTS - {"novelty", "evidence"})


@pytest.fixture
def held(every_frame):
    """An adapter whose steps change the weights, and then wait to be let go."""
    adapter = make_adapter("unidg-live", tiny_model(), learning=Learning(lr=1e-3, budget=1))
    adapter.changed, adapter.go, adapter.lessons, learn = threading.Event(), threading.Event(), [], adapter._run_learn

    def slowly(*lesson):
        adapter.lessons.append(lesson[0])
        figures = learn(*lesson)
        adapter.changed.set()
        assert adapter.go.wait(60)
        return figures

    adapter._run_learn = slowly
    yield adapter
    adapter.go.set()
    adapter.close()


def test_prediction_goes_on_with_the_old_weights_until_the_new_are_whole(held):
    in_line = make_adapter("unidg-live", tiny_model(), learning=Learning(lr=1e-3))
    images, probe = pictures(32) // 2, pictures(4, seed=1)
    before = make_adapter("unidg-live", tiny_model()).step(probe)
    held.step(images)
    in_line.step(images)
    assert held.changed.wait(60)
    assert torch.equal(held.step(probe), before) and held.busy and held.steps == 0
    held.go.set()
    held.close()
    assert held.steps == 1 and not torch.allclose(held.step(probe), before, atol=1e-3)
    torch.testing.assert_close(held.step(probe), in_line.step(probe), atol=1e-4, rtol=0)


def test_a_learner_that_fell_behind_takes_the_newest_frames(held):
    for seed in range(5):
        held.step(pictures(32, seed=seed))
    held.go.set()
    held.close()
    held.step(pictures(3, seed=9))
    held.close()
    assert held.learnt == 64 and torch.equal(held.lessons[0], pictures(32))
    assert torch.equal(held.lessons[1], torch.cat([pictures(32, seed=4)[3:], pictures(3, seed=9)]))


def test_reset_during_a_step_still_forgets_everything(held):
    fresh = held.state_dict()
    held.step(pictures(32))
    threading.Timer(0.1, held.go.set).start()
    held.reset()
    assert same_state(fresh, held.state_dict())
    torch.testing.assert_close(held.step(pictures(4)), tiny_model()(pictures(4)).detach(), atol=1e-4, rtol=0)


def test_the_budget_is_a_share_of_the_time(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    schedule = Schedule(CPU, 0.25)
    schedule.start(lambda: clock.__setitem__(0, 102.0))
    schedule.collect(wait=True)
    schedule.close()
    assert schedule.seconds == 2
    for clock[0], due in ((107.9, False), (108.0, True)):
        assert schedule.due == due


def test_a_failure_in_the_learning_thread_reaches_the_caller():
    schedule = Schedule(CPU, 1)
    schedule.start(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        schedule.collect(wait=True)
    schedule.close()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("live", [True, False])
def test_only_a_live_source_learns_in_a_thread_which_ends_with_the_stream(scene, live, device):
    def learners():
        return [thread for thread in threading.enumerate() if thread.name.startswith("edgeunidg-learn")]

    with edgeunidg.stream(Synthetic(hold=1, live=live), scene.model, learn_batch=8, device=device) as stream:
        for _ in islice(stream, 20_000):
            if stream.summary().steps >= 2:
                assert bool(learners()) == live
                break
    summary = stream.summary()
    assert summary.learnt == 8 * summary.steps >= 16 and summary.learn_seconds > 0 and not learners()


def test_another_method_says_that_it_ignores_these_settings(scene, caplog):
    edgeunidg.stream(scene.data, scene.model, method="tent").close()
    assert "ignores" not in caplog.text
    edgeunidg.stream(scene.data, scene.model, method="tent", gradients="none").close()
    assert "tent ignores them" in caplog.text


@pytest.mark.parametrize("gradients", ["all", "norm", "none"])
@pytest.mark.parametrize("batch", [8, 50])
def test_gradients_change_only_what_they_name(every_frame, gradients, batch):
    model = tiny_model()
    adapter = make_adapter("unidg-live", model, learning=Learning(batch=batch, gradients=gradients))
    for seed in range(4):
        adapter.step(pictures(32, seed=seed) // 2)
    assert adapter.steps == 128 // batch
    pairs = zip(model.parameters(), adapter._model.parameters(), strict=True)
    changed, norms = {old for old, new in pairs if not torch.equal(old, new)}, set(norm_parameters(model))
    assert (bool(changed & norms), bool(changed - norms)) == (gradients != "none", gradients == "all")
    assert not torch.equal(model.batch_norms()[0].running_mean, adapter._model.batch_norms()[0].running_mean)
