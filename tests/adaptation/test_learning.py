"""Learning beside prediction, and the settings for small boards."""

import threading
import time
from dataclasses import replace
from itertools import islice

import pytest
import torch
from helpers import adapt, make_adapter, pictures, same_state, tiny_model

import edgeunidg
from edgeunidg.adaptation.adapter import Learning
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.live.schedule import Schedule
from edgeunidg.adaptation.norms import norm_parameters
from edgeunidg.bench.scenarios.ablations import ABLATIONS
from edgeunidg.bench.speed.synthetic import Synthetic


class EveryFrame(UniDGLive):
    """Learns from every frame, and always shows what it has learnt."""

    parts = replace(ABLATIONS["evidence"], novelty=ABLATIONS["novelty"].novelty)


@pytest.fixture
def held():
    """An adapter whose steps change the weights, and then wait to be let go."""
    adapter = make_adapter(EveryFrame, tiny_model(), learning=Learning(lr=1e-3, budget=1))
    adapter.changed, adapter.go, adapter.minibatches, learn = (
        threading.Event(),
        threading.Event(),
        [],
        adapter._run_learn,
    )

    def slowly(*minibatch):
        adapter.minibatches.append(minibatch[0])
        features = learn(*minibatch)
        adapter.changed.set()
        assert adapter.go.wait(60)
        return features

    adapter._run_learn = slowly
    yield adapter
    adapter.go.set()
    adapter.close()


def test_prediction_goes_on_with_the_old_weights_until_the_new_are_whole(held):
    in_line = make_adapter(EveryFrame, tiny_model(), learning=Learning(lr=1e-3))
    images, probe = pictures(32) // 2, pictures(4, seed=1)
    before = make_adapter(EveryFrame, tiny_model()).step(probe)
    adapt(held, images)
    adapt(in_line, images)
    assert held.changed.wait(60)
    assert torch.equal(adapt(held, probe), before) and held.busy and held.steps_taken == 0
    held.go.set()
    held.close()
    assert held.steps_taken == 1 and not torch.allclose(adapt(held, probe), before, atol=1e-3)
    torch.testing.assert_close(adapt(held, probe), adapt(in_line, probe), atol=1e-4, rtol=0)


def test_a_learner_that_fell_behind_takes_the_newest_frames(held):
    for seed in range(5):
        adapt(held, pictures(32, seed=seed))
    held.go.set()
    held.close()
    adapt(held, pictures(3, seed=9))
    held.close()
    assert held.frames_learnt == 64 and torch.equal(held.minibatches[0], pictures(32))
    assert torch.equal(held.minibatches[1], torch.cat([pictures(32, seed=4)[3:], pictures(3, seed=9)]))


def test_reset_during_a_step_still_forgets_everything(held):
    fresh = held.snapshot()
    adapt(held, pictures(32))
    threading.Timer(0.1, held.go.set).start()
    held.reset()
    assert same_state(fresh, held.snapshot())
    torch.testing.assert_close(adapt(held, pictures(4)), tiny_model()(pictures(4)).detach(), atol=1e-4, rtol=0)


def test_the_budget_is_a_share_of_the_time(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    schedule = Schedule(0.25)
    schedule.start(lambda: clock.__setitem__(0, 102.0))
    schedule.collect(wait=True)
    schedule.close()
    assert schedule.seconds == 2
    for clock[0], due in ((107.9, False), (108.0, True)):
        assert schedule.due == due


def test_a_failure_in_the_learning_thread_reaches_the_caller():
    schedule = Schedule(1)
    schedule.start(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        schedule.collect(wait=True)
    schedule.close()


@pytest.mark.parametrize("live", [True, False])
def test_only_a_live_source_learns_in_a_thread_which_ends_with_the_stream(scene, live):
    def learners():
        return [thread for thread in threading.enumerate() if thread.name.startswith("edgeunidg-learn")]

    with edgeunidg.stream(Synthetic(hold=1, live=live), scene.model, learn_batch=8) as stream:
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
def test_gradients_change_only_what_they_name(gradients, batch):
    model = tiny_model()
    adapter = make_adapter(EveryFrame, model, learning=Learning(batch=batch, gradients=gradients))
    for seed in range(4):
        adapt(adapter, pictures(32, seed=seed) // 2)
    assert adapter.steps_taken == 128 // batch
    pairs = zip(model.parameters(), adapter._model.parameters(), strict=True)
    changed, norms = {old for old, new in pairs if not torch.equal(old, new)}, set(norm_parameters(model))
    assert (bool(changed & norms), bool(changed - norms)) == (gradients != "none", gradients == "all")
    assert not torch.equal(model.batch_norms()[0].running_mean, adapter._model.batch_norms()[0].running_mean)
