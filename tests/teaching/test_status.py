"""Saying that it does not know, and keeping nothing from what it should not learn."""

import re

import numpy as np
import pytest
from helpers import pictures
from PIL import Image

import edgeunidg
from edgeunidg.bench.scenarios import effects

BLACK = np.zeros((96, 96, 3), np.uint8)


def played(images, model, **options):
    events = []
    stream = edgeunidg.stream(images, model, on_event=events.append, device="cpu", **options)
    return list(stream), events, stream.summary()


def test_blank_and_stuck_are_events_and_a_taught_picture_is_neither_blank_nor_unfamiliar(model, frames, tmp_path):
    predictions, events, _ = played([*frames[:5], BLACK, *[frames[5]] * 12, frames[6]], model)
    assert [(e.frame, e.status) for e in events] == [(5, "blank"), (6, "ok"), (16, "stuck"), (18, "ok")]
    assert predictions[5].status == "blank" and "label" not in events[0].record()
    with edgeunidg.Predictor(model, device="cpu") as predictor:
        assert [predictor.predict(frame).status for frame in frames[-10:]][-1] == "unfamiliar"
        predictor.teach(frames[-1], "fog")
        predictor.teach(BLACK, "night")
        assert [(p.label, p.status) for p in map(predictor.predict, (frames[-1], BLACK))] == [
            ("fog", "ok"),
            ("night", "ok"),
        ]


def state_of(model, state):
    with edgeunidg.Predictor(model, state=state, freeze=True, device="cpu") as predictor:
        return predictor._runner.backend.state()


@pytest.mark.parametrize("restart", [False, True])
def test_an_unfamiliar_stretch_is_learnt_until_the_familiar_pictures_are_back(model, frames, tmp_path, restart):
    clear, fog, state = frames[:224], frames[-320:], tmp_path / "state"
    steps = played(clear, model, state=tmp_path / "clear")[2].steps
    if restart:
        predictions, _, summary = played([*clear, *fog], model, state=state)
        assert summary.steps > steps and (state / "fallback.safetensors").exists()
        assert np.mean([p.status == "unfamiliar" for p in predictions[224:]]) > 0.95
    _, events, summary = played([*clear, *fog] * (not restart) + clear[:32], model, state=state)
    assert "unlearnt" in {event.kind for event in events} and not (state / "fallback.safetensors").exists()
    before, after = state_of(model, tmp_path / "clear"), state_of(model, state)
    assert summary.undone and summary.resumed_steps + summary.steps - summary.undone == after["adapter.steps"]
    assert all(np.array_equal(x, after[name]) for name, x in before.items() if name.startswith("adapter.learner."))


def test_the_closing_summary_counts_the_steps_that_were_undone(cli, scene, frames, tmp_path):
    for number, frame in enumerate([*frames[:32], *frames[-160:], *frames[:32]]):
        Image.fromarray(frame).save(tmp_path / f"{number:03d}.png")
    said = cli("stream", "--source", tmp_path, "--model", scene.model_file).err
    undone = re.search(r"(\d+) step\(s\) on unfamiliar pictures are undone", said)[1]
    assert f"Steps undone, as they were on unfamiliar pictures: {undone}\n" in said


def test_one_unfamiliar_region_among_many_is_never_learnt_from(scene, frames):
    def learnt(odd):
        with edgeunidg.Predictor(scene.model, gradients="none", device="cpu") as predictor:
            for number in range(100):
                last = predictor.predict_batch([*[frames[0]] * 4, odd[number]])
            return predictor._runner.progress().learnt, last[-1].status

    assert learnt(frames[-100:]) == (0, "unfamiliar") and learnt(frames[:200:2])[0]


def test_a_model_without_source_statistics_calls_nothing_unfamiliar(scene):
    model = edgeunidg.load_model(scene.model_file)
    model.statistics = None
    assert {p.status for p in played(list(pictures(40).numpy()), model)[0]} <= {"ok", "unsure"}


def test_smoothing_lets_a_brief_object_through(scene, frames):
    rng, other = np.random.default_rng(0), next(i for i, x in enumerate(scene.truth) if x != scene.truth[5]) + 5
    shown = [other if number % 40 >= 38 else 5 for number in range(200)]
    images = [effects.expose(frames[index], 1, rng) for index in shown]
    assert [p.label for p in played(images, scene.model, method="none")[0]] == [scene.truth[i] for i in shown]
