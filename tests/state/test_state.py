import json
import random
import re
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import rig
import torch
from helpers import FIXTURES, adapt, confident_model, labelled, make_adapter, pictures, same_state, wait_for

import edgeunidg
from edgeunidg.adaptation.registry import METHODS
from edgeunidg.state import format as saved
from edgeunidg.state.folder import StateFolder


def play(scene, state, frames=200, **options):
    stream = edgeunidg.stream(scene.video, scene.model, state=state, max_frames=frames, smooth=False, **options)
    return stream, list(stream)


def steps(folder):
    return int(StateFolder(folder).newest().tensors["adapter.steps"])


@pytest.fixture(scope="module")
def learnt(scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnt")
    play(scene, folder, None)
    return folder


@pytest.fixture
def state(learnt, tmp_path):
    return shutil.copytree(learnt, tmp_path / "state")


@pytest.mark.parametrize("method", METHODS)
def test_what_is_stored_has_no_picture_and_predicts_the_same(method):
    model, images = confident_model(), pictures(8, seed=99)
    adapter, heir = make_adapter(method, model), make_adapter(method, model, batch_size=5)
    for seed in range(6 if adapter.learns_apart else 1):
        adapt(adapter, pictures(32, seed=seed))
    stored = adapter.state_dict()
    assert not [name for name, x in stored.items() if x.dtype == torch.uint8 or "novelty" in name]
    heir.restore(stored)
    assert same_state(heir.state_dict(), stored)
    assert method == "tast-bn" or torch.equal(heir.predict(images), adapter.predict(images))  # its bank is pictures


def test_two_runs_are_one(scene, tmp_path):
    paths = sorted(scene.data.glob("*/*"))
    random.Random(0).shuffle(paths)
    for name, part in {"a": paths[:64], "b": paths[64:128], "ab": paths[:128]}.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(map(str, part)))

    def run(name, state):
        stream = edgeunidg.stream(tmp_path / f"{name}.txt", scene.model, method="unidg", smooth=False, state=state)
        return [(p.label, p.confidence, p.shift) for p in stream]

    assert run("a", tmp_path / "s") + run("b", tmp_path / "s") == run("ab", None)


def test_a_resumed_stream_goes_on_learning_with_other_batch_sizes(scene, state):
    (state / "fallback.safetensors").unlink()  # or the clear weather would undo what the fog has taught
    before = steps(state)
    summary = play(scene, state, batch_size=7, learn_batch=16)[0].summary()
    assert summary.resumed_steps == before > 0 and summary.steps > 0 and steps(state) == before + summary.steps
    play(scene, state, 1)
    assert [path.name for path in sorted(state.glob("state-*"))] == [f"state-0000000{n}.safetensors" for n in (2, 3)]


def test_freezing_keeps_the_gain_and_changes_nothing(cli, scene, state):
    files = {path: path.read_bytes() for path in state.iterdir()}
    ours, frozen = play(scene, state, None, freeze=True)[1], play(scene, None, None, method="none")[1]
    right = [sum(p.label == scene.truth[p.frame.index] for p in run[-300:]) for run in (ours, frozen)]
    assert right[0] > right[1] + 15
    right = [sum(p.label == scene.truth[p.frame.index] for p in run[:200]) for run in (ours, frozen)]
    assert right[0] > right[1] - 10, "what was learnt in fog must not spoil clear weather"
    cli("state", "freeze", state)
    assert "Frozen: yes" in (report := cli("state", "show", state).err) and f"Steps: {steps(state)}," in report
    output = cli(
        "stream", "--source", scene.video, "--model", scene.model_file, "--state", state, "--no-smooth", "--out", "-"
    )
    assert [r["label"] for r in labelled(output.out)] == [p.label for p in ours] and "state is frozen" in output.err
    cli("state", "unfreeze", state)
    assert {path: path.read_bytes() for path in state.iterdir()} == files
    cli("state", "reset", state)
    assert "no saved state" in cli("state", "show", state).err
    assert [x.read_bytes() for x in state.glob("*.safetensors*")] == [files[x] for x in files if "state-" in x.name]
    assert play(scene, state, 1)[0].summary().resumed_steps == 0


@pytest.mark.parametrize("method", ["unidg-live", "t3a", "tast", "shot", "tent-clf", "rotta"])
def test_the_export_matches_a_frozen_stream(cli, scene, state, tmp_path, method, uncalibrated):
    if method != "unidg-live":
        play(scene, state := tmp_path / "other", 96, method=method, lr=1e-3)
    cli("export", "--model", scene.model_file, "--state", state, "--out", tmp_path / "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "onnx/classifier.onnx", providers=["CPUExecutionProvider"])
    predictions = play(scene, state, None, freeze=True, method=method)[1][::25]
    images = np.stack([scene.model.resize(p.frame.image) for p in predictions])
    (probabilities,) = session.run(None, {"images": images})
    np.testing.assert_allclose(probabilities.max(1), [p.confidence for p in predictions], atol=2e-3)
    assert np.abs(probabilities - scene.model(torch.from_numpy(images)).softmax(1).detach().numpy()).max() > 0.02
    about = json.loads(session.get_modelmeta().custom_metadata_map["adapted"])
    assert about == {"method": method, "steps": steps(state)}


def test_a_batch_method_has_no_export(scene, tmp_path):
    play(scene, tmp_path, 32, method="tent")
    with pytest.raises(edgeunidg.UserError, match="no frame-by-frame form"):
        edgeunidg.export(scene.model, tmp_path / "onnx", state=tmp_path)


@pytest.mark.parametrize("damage", ["empty", "half", "zeros", "weight", "version", "model", "type"])
def test_damage_falls_back_and_is_set_aside(scene, state, caplog, damage):
    before = steps(state)
    play(scene, state)
    newest = StateFolder(state).saves()[0]
    good = newest.read_bytes()
    bad = {
        "empty": b"",
        "half": good[: len(good) // 2],
        "zeros": bytes(len(good)),
        "weight": good[:-9] + bytes([good[-9] ^ 1]) + good[-8:],
        "version": good.replace(b'version\\": 1', b'version\\": 3'),
        "model": good.replace(scene.model.fingerprint().encode(), b"0" * 64),
        "type": good.replace(b'"F32"', b'"I32"', 1),
    }[damage]
    newest.write_bytes(bad)
    assert bad != good and play(scene, state, 1)[0].summary().resumed_steps == before and "is damaged" in caplog.text
    for path in StateFolder(state).saves():
        path.write_bytes(bad)
    assert play(scene, state, 1)[0].summary().resumed_steps == 0
    assert [path.read_bytes() for path in state.glob("damaged-*")] == [bad] * 3


def test_what_is_not_ours_to_use_is_refused_and_left_alone(cli, scene, state, monkeypatch):
    files = {path: path.read_bytes() for path in state.iterdir()}
    with pytest.raises(edgeunidg.UserError, match="from another model"):
        edgeunidg.stream(scene.video, confident_model(), state=state)
    with pytest.raises(edgeunidg.UserError, match="from another model"):
        edgeunidg.export(confident_model(), state / "onnx", state=state)
    for options, message in [({"method": "tent"}, "--method unidg-live."), ({"gradients": "norm"}, "--gradients all")]:
        with pytest.raises(edgeunidg.UserError, match=message):
            play(scene, state, **options)
    with edgeunidg.stream(scene.video, scene.model, state=state):
        with pytest.raises(edgeunidg.UserError, match="in use"):
            play(scene, state)
        assert "in use" in cli("state", "reset", state, status=2).err
    monkeypatch.setattr(saved, "FORMAT_VERSION", 0)
    with pytest.raises(edgeunidg.UserError, match="Upgrade edgeunidg"):
        play(scene, state)
    assert {path: path.read_bytes() for path in state.iterdir()} == files


def test_a_kill_at_any_step_of_a_save_leaves_the_old_or_the_new(state):
    """A child dies at each file operation in turn."""
    script = """if True:
        import itertools, os, signal, sys
        from edgeunidg.state.format import encode
        from edgeunidg.state.folder import StateFolder
        folder = StateFolder(sys.argv[1])
        for fatal in itertools.count():
            folder.lock()
            save = folder.newest()
            folder.drop_fallback()
            assert set(folder.path.iterdir()) == {*folder.saves(), folder.path / "classes.json"}
            content = encode(save.owner, save.tensors | {"adapter.steps": save.tensors["adapter.steps"] + [1]}, {})
            if not os.fork():
                calls = itertools.count()
                def die(frame, event, function):
                    if event == "c_return" and str(getattr(function, "__module__", "")) in ("posix", "io", "_io"):
                        if next(calls) == fatal:
                            os.kill(os.getpid(), signal.SIGKILL)
                sys.setprofile(die)
                folder.write(content)
                os._exit(0)
            status = os.wait()[1]
            print((folder.newest().tensors["adapter.steps"] - save.tensors["adapter.steps"]).item(), end="", flush=True)
            folder.unlock()
            if status == 0:
                break
    """
    result = subprocess.run([sys.executable, "-c", script, state], capture_output=True, text=True)
    assert result.returncode == 0 and "damaged" not in result.stderr, result.stderr
    assert "00001111" in result.stdout and set(result.stdout) == {"0", "1"}


def test_a_running_stream_saves_freezes_outlasts_a_full_disk_and_a_kill(cli, mjpeg, scene, tmp_path):
    folder, out = StateFolder(tmp_path / "state"), tmp_path / "r.jsonl"
    arguments = ["--source", mjpeg.url, "--model", scene.model_file, "--state", folder.path, "--learn-batch", 8]
    with rig.Running(*arguments, "--out", out, "--video", tmp_path / "v.mp4", "--save-every", 0.3) as run:
        run.until(lambda: folder.path.exists() and len(folder.saves()) == 2)
        assert "in use" in cli("stream", *arguments, status=2).err
        run.rlimit(resource.RLIMIT_FSIZE, (out.stat().st_size + 5000, resource.RLIM_INFINITY))
        for text in ("The state was not saved", "r.jsonl: File too large", "v.mp4: File too large"):
            run.said(text)
        kept = folder.saves()[0]
        run.until(lambda: out.read_text().endswith("\n"))  # each new try leaves half a line for a moment
        assert len(folder.saves()) == 2
        run.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        for text in ("being saved again", "can be written again"):
            run.said(text)
        assert folder.saves()[0] > kept
        cli("state", "freeze", folder.path)
        run.said("The state is frozen")
        cli("state", "unfreeze", folder.path)
        run.said("no longer frozen")
    last, numbers = steps(folder.path), [r["frame"] for r in labelled(out.read_text())]
    assert len(numbers) < numbers[-1]  # prediction went on while nothing could be written
    with rig.Running(*arguments, "--out", "-") as run:
        run.said(f"after {last} steps")
        wait_for(lambda: len(run.records) > 100)
        assert run.end(signal.SIGINT) == 0
    # If the camera's video started again meanwhile, the fog lifted, and what was learnt in it was undone.
    reported = ("Adaptation steps", "Steps undone")
    taken, undone = (sum(map(int, re.findall(rf"{what}.*: (\d+)", "".join(run.log)))) for what in reported)
    assert steps(folder.path) == last + taken - undone and not list(folder.path.glob("damaged*"))


def test_what_is_not_finite_is_not_saved(scene, state, caplog):
    before, stream = steps(state), edgeunidg.stream(scene.video, scene.model, state=state, max_frames=1)
    for _ in stream:
        stream._feed.runners[0].backend.adapter._updater._optimiser.weights[0] = float("nan")
    assert "not finite" in caplog.text and len(StateFolder(state).saves()) == 1 and steps(state) == before


@pytest.mark.parametrize("method", ["unidg-live", "unidg", "tast", "tent"])
def test_state_of_format_1_still_opens_whole(tmp_path, method, uncalibrated):
    folder = shutil.copytree(FIXTURES / "state-v1" / method, tmp_path / "state")
    model, expected = FIXTURES / "model-v1.safetensors", json.loads((FIXTURES / "state-v1/expected.json").read_text())
    options = {"method": method, "state": folder, "freeze": True, "smooth": False, "device": "cpu"}
    stream = edgeunidg.stream(FIXTURES / "state-v1/clip.avi", model, **options)
    backend = stream._feed.runners[0].backend
    np.testing.assert_equal(backend.state(), StateFolder(folder).newest().tensors)
    features = backend.adapter.features(torch.zeros(1, 32, 32, 3, dtype=torch.uint8))[0].tolist()
    assert features == pytest.approx(expected[method]["features"], abs=1e-3)
    assert [p.confidence for p in stream] == pytest.approx(expected[method]["confidence"], abs=5e-3)


def test_a_state_remembers_its_crop_and_warns_of_another(scene, tmp_path, caplog):
    for crop in ("0,0,0.5,1", (0, 0, 0.5, 1)):
        play(scene, tmp_path, 5, crop=crop)
    with edgeunidg.Predictor(scene.model, state=tmp_path) as predictor:  # it knows of no crop, and keeps the old one
        predictor.predict(pictures(1)[0].numpy())
    assert "crop" not in caplog.text.replace(str(tmp_path), "")
    play(scene, tmp_path, 5)
    assert "learnt with the crop 0,0,0.5,1, which is now 0,0,1,1" in caplog.text


def test_a_deleted_folder_is_made_again_with_its_lock(scene, state, caplog):
    image, before = pictures(1)[0].numpy(), steps(state)
    with edgeunidg.Predictor(scene.model, state=state) as predictor:
        shutil.rmtree(state)
        wait_for(lambda: predictor.predict(image) and list(state.glob("state-*")))
        with pytest.raises(edgeunidg.UserError, match="in use"):
            play(scene, state)
        assert steps(state) == before and "was deleted" in caplog.text
        shutil.rmtree(state)
    assert steps(state) == before
