"""The export that goes on adapting, as other programs see it."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from helpers import ROOT, read_video, tiny_model

import edgeunidg
from edgeunidg.adaptation.live import passes
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.smoothing import softmax
from edgeunidg.bench.scenarios.ablations import ABLATIONS
from edgeunidg.exporters import live, tracing
from edgeunidg.sensing.confidence import Calibration

AS_THE_LOOP = {"smooth": False, "skip_still": False, "device": "cpu"}


@pytest.fixture(scope="module")
def frames(scene):
    return np.stack([scene.model.resize(frame) for frame in read_video(scene.video)[500:]])


@pytest.fixture(scope="module")
def expected(scene, frames):
    """From torch, which like the loops learns as soon as it can, and runs both encoders on every frame."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(UniDGLive, "parts", ABLATIONS["lead"])
        patch.setattr("edgeunidg.runtime.runner.BATCH_SIZE", 1)
        patch.setattr(Calibration, "__call__", lambda _, own, smoothed, cautions: smoothed)
        patch.setattr(Calibration, "after_second_look", lambda _, chances, *other: chances)
        with edgeunidg.Predictor(scene.model, gradients="none", reference="torch", compare=True, **AS_THE_LOOP) as p:
            predictions = list(map(p.predict, frames))
    assert np.mean([p.label != p.frozen_label for p in predictions]) > 0.1
    return predictions


def test_the_manual_s_loop_adapts_with_only_onnxruntime_and_numpy(exported, frames, expected, tmp_path):
    (loop,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/light.md").read_text(), re.DOTALL)
    np.save(tmp_path / "frames.npy", frames)
    ending = """import sys
print(*adapt(sys.argv[1], np.load(sys.argv[2])))
assert not {"torch", "onnx", "edgeunidg"} & sys.modules.keys()"""
    labels = subprocess.check_output(
        [sys.executable, "-c", loop + ending, exported, tmp_path / "frames.npy"], text=True
    )
    assert np.mean([label == p.label for label, p in zip(labels.split(), expected, strict=True)]) > 0.99


@pytest.mark.skipif(not (ROOT / ".ci/node_modules/onnxruntime-web").exists(), reason="`make test` installs it with npm")
def test_it_adapts_in_javascript(exported, frames, expected, tmp_path):
    frames.tofile(tmp_path / "frames")
    arguments = [ROOT / "tests/exporters/adapt.mjs", exported, tmp_path / "frames", *frames.shape[1:3]]
    lines = subprocess.check_output(["node", *map(str, arguments)]).splitlines()
    confidences = softmax(np, np.array(list(map(json.loads, lines)))).max(1)
    np.testing.assert_allclose(confidences, [p.confidence for p in expected], atol=0.01)


def test_the_graphs_hold_only_standard_operators_and_documented_names(exported):
    manual = (ROOT / "docs/formats.md").read_text()
    start = onnx.load(exported / "live/start.onnx")
    state = {value.name.removeprefix("next.") for value in start.graph.output}
    assert all(f"`{entry.key}`" in manual for entry in start.metadata_props)
    for path in (exported / "live").glob("*.onnx"):
        graph = onnx.load(path)
        onnx.checker.check_model(graph)
        assert {node.domain for node in graph.graph.node} == {""}
        (row,) = [line for line in manual.splitlines() if line.startswith(f"| `live/{path.name}`")]
        names = {value.name.removeprefix("next.") for value in (*graph.graph.input, *graph.graph.output)}
        assert all(f"`{name}`" in row for name in names - state)


def test_a_graph_that_drifts_from_torch_is_not_written(exported, tmp_path, monkeypatch, caplog):
    """Only a sequence shows it: each step is right but for the state that it leaves."""
    trace = tracing.trace_stateful

    def forgetful(function, example, state, **options):
        graph = trace(function, example, state, **options)
        kept = [x for x in graph.graph.output if x.name != "next.adapter.learner.correction.moments"]
        del graph.graph.output[:]
        graph.graph.output.extend(kept)
        return graph

    monkeypatch.setattr(live, "trace_stateful", forgetful)
    edgeunidg.export(tiny_model(), folder := shutil.copytree(exported, tmp_path / "onnx"))
    assert re.search("There is no live/.* from learn.onnx differs from torch", caplog.text)
    assert not list(folder.glob("live/*")) and (folder / "classifier.onnx").exists()


@pytest.mark.parametrize("gradients", ["all", "none"])
def test_an_export_starts_from_what_was_learnt(scene, frames, tmp_path, gradients):
    options = {"gradients": gradients, "state": tmp_path / "state", **AS_THE_LOOP}
    steps = edgeunidg.stream(scene.video, scene.model, lr=1e-3, **options)
    list(steps)
    edgeunidg.export(scene.model, tmp_path, state=tmp_path / "state")
    held = list(edgeunidg.stream(list(frames), scene.model, freeze=True, compare=True, **options))
    list(stream := edgeunidg.stream(list(frames[:1]), tmp_path, state=tmp_path / "own", **AS_THE_LOOP))
    assert stream.summary().resumed_steps == steps.summary().steps > 0
    found = list(edgeunidg.stream(list(frames), tmp_path, state=tmp_path / "own", freeze=True, **AS_THE_LOOP))
    assert np.mean([p.label != p.frozen_label for p in held]) > 0.1
    assert np.mean([a.label == b.label for a, b in zip(found, held, strict=True)]) > 0.98
    if gradients == "all":  # its weights are no longer the model's
        with pytest.raises(edgeunidg.UserError, match="another model"):
            edgeunidg.Predictor(scene.model, gradients="none", state=tmp_path / "own")


def test_every_part_of_the_state_that_a_pass_changes_is_named(scene, frames):
    """A tensor that is not would be traced as a constant."""
    method = passes.Passes(scene.model, edgeunidg.backends.eager.EagerEngine())
    named = {x.untyped_storage().data_ptr() for x in method.state.values()}
    held = [x for part in method.modules() for x in vars(part).values() if isinstance(x, torch.Tensor)]
    before, images = [x.clone() for x in held], torch.from_numpy(frames[:32])
    with torch.no_grad():
        seen = method.reference(images) | method.encode(images)
        method.judge(images[:1], seen["features"][:1], seen["adapted"][:1], torch.tensor([True]))
        method.study(images, seen["adapted"], torch.full((32, 10), 0.1), torch.ones(32))
    changed = [x for x, old in zip(held, before, strict=True) if not torch.equal(x, old)]
    assert changed and all(x.untyped_storage().data_ptr() in named for x in changed)
