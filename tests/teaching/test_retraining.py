"""Retraining, and the versions that it makes."""

import json
import shutil
import threading

import numpy as np
import psutil
import pytest
from helpers import read_video, wait_for
from PIL import Image

import edgeunidg
from edgeunidg.config import PredictorConfig
from edgeunidg.runtime import retrain_job
from edgeunidg.state.versions import Versions
from edgeunidg.teaching.examples import Examples

ON_CPU = PredictorConfig(device="cpu")


@pytest.fixture(scope="module")
def foggy(scene):
    """The digits in fog, with a new name for 9."""
    pairs = zip(read_video(scene.video)[-400:], scene.truth[-400:], strict=True)
    return [(frame, label.replace("9", "nine")) for frame, label in pairs]


@pytest.fixture(scope="module")
def taught(scene, foggy, tmp_path_factory):
    with edgeunidg.Predictor(scene.model, state=(state := tmp_path_factory.mktemp("taught"))) as predictor:
        for image, label in foggy[2::10] + foggy[7::10]:
            predictor.teach(image, label)
    return state


@pytest.fixture
def state(taught, tmp_path):
    return shutil.copytree(taught, tmp_path / "state")


def children():
    return [x for x in psutil.Process().children() if "retrain_job" in " ".join(x.cmdline())]


def frozen_accuracy(predictor, foggy):
    return np.mean([predictor.predict(image).frozen_label == label for image, label in foggy[4::10]])


def test_it_predicts_meanwhile_survives_a_crash_and_can_go_back(cli, scene, foggy, state, tmp_path):
    events, options = [], {"state": state, "compare": True, "smooth": False}
    with edgeunidg.Predictor(scene.model, on_event=events.append, **options) as predictor:
        before = frozen_accuracy(predictor, foggy)
        threading.Thread(target=lambda: wait_for(children)[0].kill()).start()
        with pytest.raises(RuntimeError, match="status -9"):
            predictor.retrain()
        done = []
        (thread := threading.Thread(target=lambda: done.append(predictor.retrain(scene.data)))).start()
        wait_for(lambda: children() and children()[0].nice() >= min(19, psutil.Process().nice() + 1))
        assert predictor.predict(foggy[0][0]) and predictor.version == 0
        with pytest.raises(edgeunidg.UserError, match="already"):
            predictor.retrain()
        thread.join()
        assert done[0].accepted and done[0].tested == 80 and done[0].version == predictor.version == 1
        assert frozen_accuracy(predictor, foggy) > before + 0.3
        assert predictor._learner.snapshot.head.left_out.telling.mean() < 0.5
    assert {"retrained", "version"} <= {event.kind for event in events} and list(state.glob("versions/1/state-*"))

    edgeunidg.export(scene.model, tmp_path / "onnx", state=state)
    with edgeunidg.Predictor(tmp_path / "onnx", device="cpu") as predictor:
        assert "nine" in predictor.classes and len(predictor._learner._encodings.backend.trained_on) == 80
    with edgeunidg.Predictor(scene.model, **options) as predictor:
        assert predictor.version == 1
        cli("state", "revert", state)
        wait_for(lambda: predictor.predict(foggy[0][0]) and predictor.version == 0)
        assert frozen_accuracy(predictor, foggy) == before
    assert "nothing to go back to" in cli("state", "revert", state, status=2).err


@pytest.mark.slow
def test_an_export_retrains_by_itself_without_the_source_and_a_withdrawal_undoes_it(exported, foggy, state):
    with edgeunidg.Predictor(exported, state=state, device="cpu") as predictor:
        predictor.delete_class("9")  # without the source, no picture could show that it is not forgotten
    with edgeunidg.Predictor(exported, state=state, retrain_after=80, compare=True, device="cpu") as predictor:
        wait_for(lambda: predictor.predict(foggy[0][0]) and predictor.version == 1, 300)
        assert frozen_accuracy(predictor, foggy) > 0.4
    shutil.rmtree(state / "examples")
    done = retrain_job.retrain(exported, state, None, ON_CPU)
    assert not done.accepted and done.version == Versions(state).current() == 0


@pytest.mark.slow
def test_labels_that_are_noise_are_refused(scene, state):
    folder, rng = Examples(state), np.random.default_rng(0)
    for id in folder.by_id:
        folder.relabel(id, str(rng.integers(10)), "test")
    done = retrain_job.retrain(scene.model_file, state, None, ON_CPU)
    assert not done.accepted and "check the labels" in done.detail and not Versions(state).numbers()


def test_too_few_examples_and_the_wrong_model(scene, tmp_path):
    with pytest.raises(edgeunidg.UserError, match="Teach more"):
        retrain_job.retrain(scene.model_file, tmp_path, None, ON_CPU)
    (tmp_path / "versions/1").mkdir(parents=True)
    about = {"format_version": 1, "base": "other", "previous": 0, "labels": {}, "time": 0, "detail": ""}
    (tmp_path / "versions/1/version.json").write_text(json.dumps(about))
    Versions(tmp_path).choose(1)
    with pytest.raises(edgeunidg.UserError, match="another model"):
        edgeunidg.Predictor(scene.model, state=tmp_path)


def test_a_model_file_is_a_backbone_that_keeps_what_it_knew(scene):
    trained = edgeunidg.train(scene.data, edgeunidg.Recipe(backbone=str(scene.model_file), steps=1, flip=False))
    assert trained.validation.accuracy > 0.8


def test_classes_without_a_model_are_fine_tuned_into_one_that_adapts(cli, scene, backbone, tmp_path):
    options = {"classes": ["0", "1", "4"], "backbone": backbone, "state": tmp_path, "device": "cpu"}
    files = [(path, name) for name in options["classes"] for path in sorted((scene.data / name).iterdir())[:12]]
    with edgeunidg.Predictor(**options) as predictor:
        for path, name in files:
            predictor.teach(Image.open(path), name)
        predictor.rename_class("4", "four")
    with pytest.MonkeyPatch.context() as patch:  # a head on these pictures leaves little to beat
        patch.setattr(retrain_job._Present, "guesses", lambda self, taught, tested: ["0"] * len(tested))
        patch.setattr("edgeunidg.training.retraining._MOST_SIZE", 32)
        patch.setattr("edgeunidg.training.field._STEPS", 1)  # which leaves one for each example
        assert retrain_job.retrain(None, tmp_path, None, PredictorConfig(backbone=backbone, device="cpu")).accepted
    assert (tmp_path / "versions/1/live/start.onnx").exists()
    with edgeunidg.Predictor(**options) as predictor:
        assert predictor.version == 1 and predictor.classes == ("0", "1", "four")
        assert predictor.predict(Image.open(files[-1][0])).shift is not None
        predictor.revert()
        assert predictor.version == 0 and predictor.predict(Image.open(files[-1][0])).label == "four"
