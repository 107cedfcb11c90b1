"""The guard of a step without gradients, which an export and torch both get from the driver."""

import math
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest
import rig
from helpers import FIXTURES, read_video
from PIL import Image

import edgeunidg
from edgeunidg.adaptation.live import driver, guard
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.live.correction import Correction
from edgeunidg.adaptation.live.passes import Passes
from edgeunidg.runtime.exporting import export_live


class Ruinous(Correction):
    """Moves every feature to the first class's prototype. Evidence would ignore a move away from the prototypes."""

    def __init__(self, model):
        super().__init__(model)
        last = model.batch_norms()[-1]
        self._ruin = self._running.new_zeros(self._running.shape)
        offset = model.statistics.prototypes[0] * last.running_var.sqrt() / last.weight.detach()
        self._ruin[0, -len(offset) :] = 100 * offset

    @contextmanager
    def updating(self, *given):
        with super().updating(*given):
            yield
        self._running.sub_(self._ruin)


@pytest.fixture(scope="module")
def ruinous_export(scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ruinous")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Passes, "parts", replace(Passes.parts, correction=Ruinous))
        assert export_live(scene.model, folder)
    return folder


def play(source, model):
    """The labels, the rollbacks' details, and the summary."""
    events = []
    stream = edgeunidg.stream(source, model, gradients="none", device="cpu", on_event=events.append)
    labels = np.array([prediction.label for prediction in stream])
    return labels, [event.detail for event in events if event.kind == "rollback"], stream.summary()


@pytest.mark.parametrize("engine", ["export", "torch"])
def test_a_ruinous_step_is_undone_before_it_gives_a_label(scene, ruinous_export, monkeypatch, engine):
    monkeypatch.setattr(UniDGLive, "parts", replace(UniDGLive.parts, correction=Ruinous))
    frames, truth = read_video(scene.video)[:500], scene.truth[:500]
    model = ruinous_export if engine == "export" else scene.model
    labels, rollbacks, summary = play(frames, model)
    assert len(rollbacks) == summary.rollbacks == summary.steps > 1 and "disagreed" in rollbacks[0]
    assert np.mean(labels == truth) > 0.9

    monkeypatch.setattr(guard, "MAX_DISAGREEMENT", math.inf)
    labels, rollbacks, _ = play(frames, model)
    assert not rollbacks and np.mean(labels == truth) < 0.5


def test_an_export_rolls_back_beside_a_camera_s_predictions(scene, ruinous_export):
    with (
        closing(rig.MjpegCamera(read_video(scene.video)[:500:5])) as camera,
        edgeunidg.stream(camera.url, ruinous_export, device="cpu", compare=True, smooth=False) as stream,
    ):
        for prediction in stream:
            assert prediction.label == prediction.frozen_label
            if stream.summary().rollbacks >= 2:
                break


def test_a_released_export_is_guarded(monkeypatch):
    frames = list(np.asarray(Image.open(FIXTURES / "v1/frames.png")).reshape(-1, 24, 24, 3))
    monkeypatch.setattr(driver, "FULL_SHIFT", 0.5)  # these frames have a shift of 0.14
    assert not play(frames, FIXTURES / "live-v1")[1]
    monkeypatch.setattr(guard, "MAX_DISAGREEMENT", -1)
    _, rollbacks, summary = play(frames, FIXTURES / "live-v1")
    assert len(rollbacks) == summary.steps > 0


def test_in_bad_weather_the_reference_is_no_judge(scene, exported, monkeypatch):
    monkeypatch.setattr(guard, "MAX_DISAGREEMENT", -1)
    _, rollbacks, summary = play(read_video(scene.video)[900:], exported)
    assert summary.steps and not rollbacks
