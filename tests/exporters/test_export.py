import json
import re

import onnxruntime
import pytest
import torch
from helpers import pictures, tiny_model

import edgeunidg
from edgeunidg.exporters import export as exporter
from edgeunidg.models.pretrained import from_backbone


@pytest.mark.parametrize("backbone", ["test_vit", "test_convnext", "tf_mobilenetv3_small_075"])
def test_exported_files_stand_alone_and_match_torch(cli, tmp_path, backbone):
    model, images = tiny_model(backbone), pictures(7)
    edgeunidg.save_model(model, tmp_path / "m")
    report = cli("export", "--model", tmp_path / "m", "--out", tmp_path / "onnx").err
    assert len(re.findall(r"e[-+]\d\d at batch", report)) == 4
    expected = {"classifier.onnx": model(images).softmax(1), "reference.onnx": model.features(images)}
    assert sorted(path.name for path in (tmp_path / "onnx").iterdir()) == ["classifier.onnx", "live", "reference.onnx"]
    for name, values in expected.items():
        session = onnxruntime.InferenceSession(tmp_path / "onnx" / name, providers=["CPUExecutionProvider"])
        result = session.run(None, {"images": images.numpy()})[0]
        torch.testing.assert_close(torch.from_numpy(result), values, atol=1e-3, rtol=1e-3)
        metadata = session.get_modelmeta().custom_metadata_map
        assert json.loads(metadata["classes"]) == ["c0", "c1", "c2", "c3"]
        assert json.loads(metadata["resize"])["mode"] == "squash"


@pytest.mark.skipif(torch.__version__ < "2.6", reason="its second exporter does not work with a current onnxscript")
def test_the_other_exporter_takes_over_when_tracing_fails(monkeypatch):
    trace = exporter.trace
    monkeypatch.setattr(exporter, "trace", lambda *given, dynamo: trace(*given, dynamo=True) if dynamo else 1 / 0)
    _, errors = exporter.convert(tiny_model(), "features")
    assert list(errors) == [1, 3] and max(errors.values()) < 1e-4


def test_a_graph_that_differs_from_torch_replaces_nothing(tmp_path, monkeypatch):
    other = exporter.trace(from_backbone("test_resnet", "abcd", 32, pretrained=False), "features", dynamo=False)
    monkeypatch.setattr(exporter, "trace", lambda *given, dynamo: other)
    (tmp_path / "reference.onnx").write_text("mine")
    with pytest.raises(edgeunidg.UserError, match="differs from torch"):
        edgeunidg.export(tiny_model(), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("reference.onnx", "mine")]
