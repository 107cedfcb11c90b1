"""What users stored with the releases at 5d0099f and 1cb9496 opens whole, and gives the labels that it gave there."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import labelled
from PIL import Image
from safetensors.numpy import load_file

import edgeunidg
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.bench.scenarios.ablations import ABLATIONS

V1 = Path(__file__).parents[1] / "fixtures/v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())
FRAMES = np.asarray(Image.open(V1 / "frames.png")).reshape(-1, 24, 24, 3)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    for number, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(folder / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def model():
    return edgeunidg.load_model(V1 / "model.safetensors")


@pytest.fixture
def uncut(monkeypatch):
    """The releases smoothed each of these frames by those before, though they are different pictures."""
    monkeypatch.setattr("edgeunidg.sensing.cuts.Cuts.__call__", lambda _, signature: False)


def check(predictions, expected):
    """Another CPU rounds differently, so a near tie may go the other way."""
    for prediction, label in zip(predictions, expected["labels"], strict=True):
        assert dict(prediction.top_k)[label] > prediction.confidence - 0.02, prediction
    assert [p.confidence for p in predictions[::8]] == pytest.approx(expected["confidence"], abs=0.02)


@pytest.mark.parametrize("name", EXPECTED)
def test_the_model_and_each_method_s_state(images, model, tmp_path, name, uncalibrated, uncut, monkeypatch):
    monkeypatch.setattr(UniDGLive, "parts", ABLATIONS["lead"])  # the release ran both encoders on every frame
    state, case = shutil.copytree(V1 / "state" / name, tmp_path / "state"), EXPECTED[name]

    def play(**options):
        return list(edgeunidg.stream(images, model, device="cpu", **case["options"], **options))

    check(play(), case["fresh"])
    if name != "tast-bn":  # frozen, it had no bank to ask, and gave every frame the same label
        check(play(state=state, freeze=True, smooth=False), case["frozen"])
    check(play(state=state), case["resumed"])
    old, new = ({k: (x.shape, x.dtype) for k, x in load_file(path).items()} for path in sorted(state.glob("state-*")))
    assert new == old


def session(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize(
    ("stored", "name", "state"),
    [("reference", "reference", None), ("classifier", "classifier", None), ("adapted", "classifier", "unidg-live")],
)
def test_an_export_can_take_the_place_of_a_released_one(model, tmp_path, stored, name, state):
    edgeunidg.export(model, tmp_path, state=state and V1 / "state" / state)
    old, new = session(V1 / f"onnx/{stored}.onnx"), session(tmp_path / f"{name}.onnx")
    assert new.get_modelmeta().custom_metadata_map == old.get_modelmeta().custom_metadata_map
    assert [(x.name, x.shape) for x in new.get_outputs()] == [(x.name, x.shape) for x in old.get_outputs()]
    np.testing.assert_allclose(*(each.run(None, {"images": FRAMES})[0] for each in (new, old)), atol=1e-3)


@pytest.mark.parametrize("version", [1, 2])
def test_a_self_adapting_export(images, tmp_path, uncalibrated, uncut, version):
    """It was made from the model above, by the first release that wrote its version."""
    export = V1.with_name(f"live-v{version}")
    stream = edgeunidg.stream(images, export, device="cpu")
    check(list(stream), json.loads((export / "expected.json").read_text()))
    assert stream.summary().steps

    state = shutil.copytree(V1 / "state/unidg-live-none", tmp_path / "state")
    frozen = edgeunidg.stream(images, export, device="cpu", state=state, freeze=True, smooth=False)
    check(list(frozen), EXPECTED["unidg-live-none"]["frozen"])


@pytest.mark.parametrize("method", ["roid", "rotta"])
def test_the_state_of_a_later_method(images, model, tmp_path, method):
    """It was learnt from the frames above, by the first release that had the method."""
    stored = V1.with_name("roid-rotta-v1")
    options = {"device": "cpu", "method": method, "state": shutil.copytree(stored / method, tmp_path / "state")}
    frozen = edgeunidg.stream(images, model, freeze=True, smooth=False, **options)
    check(list(frozen), json.loads((stored / "expected.json").read_text())[method])
    list(edgeunidg.stream(images, model, **options))
    saves = sorted(options["state"].glob("state-*"))
    old, new = ({k: (x.shape, x.dtype) for k, x in load_file(path).items()} for path in saves)
    assert new == old


def test_a_site_that_the_page_made(cli, images, backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(V1.with_name("site-v1"), tmp_path / "site"))
    Path("models/yard").mkdir(parents=True)
    shutil.copy(V1 / "model.safetensors", "models/yard/digit.safetensors")
    Path("site.toml").write_text(Path("site.toml").read_text().replace("rtsp://admin@127.0.0.1:9/live", str(images)))
    stored = {path: path.read_bytes() for path in Path().glob("state/**/examples/*/*")}
    output = cli("stream", "--config", "site.toml", "--backbone", backbone, "--no-smooth", "--out", "-")
    labels = {(x["region"], x["frame"]): x["label"] for x in labelled(output.out)}
    assert "Resuming from" in output.err and "15 examples, and version 1" in output.err
    assert (labels["gate", 0], labels["gate", 100]) == ("open", "shut")
    assert stored == {path: path.read_bytes() for path in Path().glob("state/**/examples/*/*")}

    expected = json.loads(Path("expected.json").read_text())
    assert [labels["digit", row] for row in range(0, 60, 5)] == [x["label"] for x in expected["digit"]]
    state = shutil.copytree(V1.with_name("site-v1") / "state/cameras/yard/gate", tmp_path / "gate")
    with edgeunidg.Predictor(classes=["open", "shut"], backbone=backbone, state=state, ask=True) as predictor:
        assert [{"id": x.id, "label": x.label, **vars(x.origin)} for x in predictor.examples()] == expected["gate"]
        assert sorted(question.origin.time for question in predictor.questions()) == [40, 70]
