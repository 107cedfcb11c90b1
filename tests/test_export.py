import json
import re

import onnxruntime
import pytest
import torch
from helpers import needs_cuda, pictures, tiny_model

import edgeunidg
from edgeunidg.adaptation.engine import Engine
from edgeunidg.exporters import export as exporter
from edgeunidg.models.pretrained import from_backbone
from edgeunidg.runtime import reference
from edgeunidg.runtime.reference import open_reference


@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit", "test_convnext", "tf_mobilenetv3_small_075"])
def test_exported_files_stand_alone_and_match_torch(cli, tmp_path, backbone):
    model, images = tiny_model(backbone), pictures(7)
    edgeunidg.save_model(model, tmp_path / "m")
    report = cli("export", "--model", tmp_path / "m", "--out", tmp_path / "onnx").err
    assert len(re.findall(r"e[-+]\d\d at batch", report)) == 4
    expected = {"classifier.onnx": model(images).softmax(1), "reference.onnx": model.features(images)}
    assert sorted(path.name for path in (tmp_path / "onnx").iterdir()) == list(expected)
    for name, values in expected.items():
        session = onnxruntime.InferenceSession(tmp_path / "onnx" / name, providers=["CPUExecutionProvider"])
        result = session.run(None, {"images": images.numpy()})[0]
        torch.testing.assert_close(torch.from_numpy(result), values, atol=1e-3, rtol=1e-3)
        metadata = session.get_modelmeta().custom_metadata_map
        assert json.loads(metadata["classes"]) == ["c0", "c1", "c2", "c3"]
        assert json.loads(metadata["resize"])["mode"] == "squash"


def test_the_other_exporter_takes_over_when_tracing_fails(monkeypatch):
    trace = exporter._trace
    monkeypatch.setattr(exporter, "_trace", lambda module, dynamo: trace(module, dynamo) if dynamo else 1 / 0)
    _, errors = exporter.convert(tiny_model(), "features")
    assert list(errors) == [1, 3] and max(errors.values()) < 1e-4


def test_a_graph_that_differs_from_torch_replaces_nothing(tmp_path, monkeypatch):
    other = exporter._trace(
        exporter._Graph(from_backbone("test_resnet", "abcd", 32, pretrained=False), "features"), False
    )
    monkeypatch.setattr(exporter, "_trace", lambda module, dynamo: other)
    (tmp_path / "reference.onnx").write_text("mine")
    with pytest.raises(edgeunidg.UserError, match="differs from torch"):
        edgeunidg.export(tiny_model(), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("reference.onnx", "mine")]


def test_reference_is_exported_once_a_model_and_again_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEUNIDG_CACHE", str(tmp_path))
    exports = []
    monkeypatch.setattr(reference, "convert", lambda *given: exports.append(1) or exporter.convert(*given))

    def exports_after_using(model):
        run = open_reference(model, "onnx", Engine(), 4)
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
    monkeypatch.setattr(exporter, "_trace", lambda module, dynamo: 1 / 0)
    assert open_reference(tiny_model(), "auto", Engine(), 4).description == "torch"
    assert "runs in torch" in caplog.text
    with pytest.raises(edgeunidg.UserError, match="--reference torch"):
        open_reference(tiny_model(), "onnx", Engine(), 4)


@needs_cuda
def test_reference_on_cuda_matches_torch():
    model = tiny_model()
    result = open_reference(model, "onnx", Engine(torch.device("cuda", 0)), 4)(pictures(5).cuda())
    assert result.is_cuda
    torch.testing.assert_close(result.cpu(), model.features(pictures(5)), atol=1e-2, rtol=1e-2)
