"""What runs the frozen and the adapted encoder."""

import sys
from copy import deepcopy
from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import adapt, make_adapter, on_any_gpu, pictures, tiny_model

import edgeunidg
from edgeunidg.adaptation.engine import CPU
from edgeunidg.adaptation.registry import METHODS
from edgeunidg.backends import reference
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.graphs import GraphEngine
from edgeunidg.backends.onnx_replica import OnnxReplica, open_replica
from edgeunidg.backends.reference import FrozenReference, open_reference
from edgeunidg.exporters import export as exporter
from edgeunidg.exporters import template
from edgeunidg.exporters.session import Session


def test_reference_is_exported_once_a_model_and_again_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEUNIDG_CACHE", str(tmp_path))
    exports = []
    monkeypatch.setattr(reference, "convert", lambda *given: exports.append(1) or exporter.convert(*given))

    def exports_after_using(model):
        run = open_reference(model, "onnx", EagerEngine(), 4)
        assert run.description == "ONNX Runtime, CPUExecutionProvider"
        torch.testing.assert_close(run(pictures(5)), model.features(pictures(5)), atol=1e-4, rtol=1e-4)
        return len(exports)

    model = tiny_model()
    assert [exports_after_using(model), exports_after_using(model)] == [1, 1]
    next(tmp_path.iterdir()).write_text("damaged")
    assert exports_after_using(model) == 2
    model.encoder.conv1[0].weight.data += 0.1
    assert exports_after_using(model) == 3


def test_auto_says_when_it_falls_back_and_onnx_refuses_to(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("EDGEUNIDG_CACHE", str(tmp_path))
    monkeypatch.setattr(exporter, "trace", lambda *given, **options: 1 / 0)
    assert open_reference(tiny_model(), "auto", EagerEngine(), 4).description == "torch"
    assert "Going on without --reference onnx" in caplog.text
    with pytest.raises(edgeunidg.UserError, match="--reference torch"):
        open_reference(tiny_model(), "onnx", EagerEngine(), 4)


@on_any_gpu
def test_reference_on_cuda_matches_torch():
    model = tiny_model()
    result = open_reference(model, "onnx", EagerEngine(torch.device("cuda", 0)), 4)(pictures(5).cuda())
    assert result.is_cuda
    torch.testing.assert_close(result.cpu(), model.features(pictures(5)), atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("backbone", ["test_resnet", "test_efficientnet", "test_vit"])
def test_onnx_runtime_takes_new_weights_only_at_the_swap(backbone):
    model, images = tiny_model(backbone).requires_grad_(False), pictures(9)
    changed = deepcopy(model)
    for tensor in changed.encoder.state_dict().values():
        if tensor.is_floating_point():
            tensor *= 1 + 0.1 * torch.rand_like(tensor)
    run = OnnxReplica(model, model.features, 8)
    swap = run.prepare(changed)
    assert torch.equal(run(images), model.features(images))
    swap()
    torch.testing.assert_close(run(images), changed.features(images), atol=1e-3, rtol=1e-3)
    run.prepare(model)()
    assert torch.equal(run(images), model.features(images))


def test_making_a_cpu_session_leaves_stdout_alone(monkeypatch):
    """On a camera it is made in another thread, while the caller prints."""
    graph, seen, make = exporter.convert(tiny_model(), "features")[0], [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *a, **k: seen.append(sys.stdout) or make(*a, **k))
    Session(graph, CPU)
    assert seen == [sys.stdout]


def test_a_template_that_ignores_a_weight_is_refused(caplog, monkeypatch, tmp_path):
    monkeypatch.setenv("EDGEUNIDG_CACHE", str(tmp_path))
    monkeypatch.setattr(template, "trace", lambda *given, **_: exporter.trace(*given, dynamo=False))
    model = tiny_model()
    assert open_replica(model, model.features, 1) is None
    assert "adapted encoder runs in torch" in caplog.text and "differs from torch" in caplog.text


def test_onnx_runtime_and_torch_give_the_same_adapted_labels(scene, monkeypatch):
    filled, fill = [], template.Template.fill
    monkeypatch.setattr(template.Template, "fill", lambda *given: filled.append(1) or fill(*given))
    plain = list(edgeunidg.stream(scene.video, scene.model, device="cpu", reference="torch"))
    assert not filled
    tuned = edgeunidg.stream(scene.video, scene.model, device="cpu")
    assert np.mean([a.label == b.label for a, b in zip(tuned, plain, strict=True)]) > 0.99
    assert len(filled) >= tuned.summary().steps > 5


@on_any_gpu
@pytest.mark.parametrize(("method", "outside"), [("unidg", 0), ("unidg-live", 2)])
def test_a_reference_runs_once_a_batch_within_the_step_or_before_it(method, outside):
    engine, alone = GraphEngine(torch.device("cuda", 0)), []
    model = tiny_model()
    features = engine.place(model).features
    frozen = FrozenReference(lambda x: alone.append(1) or features(x), "torch", features)
    adapter = METHODS[method](model, frozen, engine, 4)
    adapter.warm_up()
    alone.clear()
    for seed in range(2):
        adapt(adapter, images := pictures(4, seed=seed).cuda())
        torch.testing.assert_close(frozen(images), features(images), atol=1e-3, rtol=1e-3)
    assert len(alone) == outside and not engine.failed


@pytest.mark.parametrize("method", ["unidg", "unidg-live"])
def test_a_compiled_encoder_follows_the_weights_and_is_compiled_once(method, monkeypatch):
    graphs = []
    backend = lambda graph, _: graphs.append(graph) or graph.forward  # noqa: E731
    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    model = tiny_model()
    compiled, eager = make_adapter(method, model, EagerEngine(compiled=True)), make_adapter(method, model)
    compiled.warm_up()
    for seed, count in enumerate([32] * 6 + [5]):
        images = pictures(count, seed=seed)
        torch.testing.assert_close(adapt(compiled, images), adapt(eager, images), atol=1e-3, rtol=1e-3)
    assert len(graphs) == 1 and compiled.steps_taken


def test_compile_without_a_compiler_is_a_clear_error(scene, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=lambda *_: 1 / 0))
    with pytest.raises(edgeunidg.UserError, match="drop --compile"):
        edgeunidg.stream(scene.video, scene.model, compile=True)
