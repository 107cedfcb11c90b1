"""Classes without a model."""

import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import labelled, lamp, pictures
from PIL import Image

import edgeunidg
from edgeunidg.backends.general import GeneralBackend, GeneralEncoder
from edgeunidg.config import PredictorConfig
from edgeunidg.exporters.runtime import open_graph
from edgeunidg.exporters.stages import convert_stages

LAMPS = {
    "colour": {"off": {"colour": (50, 50, 50)}, "red": {"colour": (240, 30, 20)}, "amber": {"colour": (250, 160, 10)}},
    "brightness": {"dim": {"light": (0.65, 0.75)}, "bright": {"light": (0.9, 1)}},
    "position": {"left": {"left": 8, "wobble": 0}, "right": {"left": 10, "wobble": 0}},
    "saturation": {"grey": {"colour": (170, 170, 170)}, "tinted": {"colour": (200, 160, 150)}},
}


def test_it_is_untaught_until_two_classes_have_an_example(backbone, frames, tmp_path):
    events, options = [], {"classes": ["open", "closed"], "backbone": backbone, "state": tmp_path}
    with edgeunidg.Predictor(on_event=events.append, **options) as predictor:
        untaught = predictor.predict(frames[0])
        assert (untaught.status, untaught.label, untaught.confidence, untaught.top_k) == ("untaught", "", 0, ())
        predictor.teach(frames[0], " Open ")
        assert predictor.predict(frames[0]).status == "untaught" and predictor.classes == ("open", "closed")
        example = predictor.teach(frames[15], "closed")
        assert [(p.label, p.status) for p in map(predictor.predict, (frames[0], frames[15]))] == [
            ("open", "ok"),
            ("closed", "ok"),
        ]
    assert [event.status for event in events] == ["untaught", "ok"]
    with edgeunidg.Predictor(**options) as predictor:
        assert predictor.predict(frames[15]).label == "closed"
        predictor.withdraw(example)
        assert predictor.predict(frames[15]).status == "untaught"


@pytest.mark.parametrize("kind", LAMPS)
def test_views_never_erase_what_tells_the_classes_apart(hub, kind):
    rng = np.random.default_rng(0)
    with edgeunidg.Predictor(classes=list(LAMPS[kind]), smooth=False, device="cpu") as predictor:
        for name, looks in [*LAMPS[kind].items()] * 5:
            predictor.teach(lamp(rng, **looks), name)
        assert all(predictor.predict(lamp(rng, **looks)).label == name for name, looks in [*LAMPS[kind].items()] * 20)


def test_four_labels_of_each_digit_read_the_others(hub, scene):
    files = {folder.name: sorted(folder.iterdir()) for folder in scene.data.iterdir()}
    with edgeunidg.Predictor(classes=sorted(files), smooth=False, device="cpu") as predictor:
        for name, own in files.items():
            for path in own[:4]:
                predictor.teach(Image.open(path), name)
        right = [predictor.predict(Image.open(own[row])).label == x for row in range(4, 24) for x, own in files.items()]
    assert np.mean(right) > 0.8


def test_the_shipped_graph_is_the_hub_s_network(hub):
    images, shipped = pictures(3, 128).numpy(), GeneralBackend(GeneralEncoder(None), PredictorConfig(device="cpu"), 1)
    (expected,) = open_graph(convert_stages("mobilenet-v3"), 1).run(None, {"images": images})
    np.testing.assert_allclose(shipped.examine(list(images))[0][:, : sum(shipped.blocks[:-2])], expected, atol=1e-3)


def test_it_needs_no_torch(hub):
    program = """
import sys
import numpy as np
sys.modules.update(dict.fromkeys(["torch", "timm", "onnx"]))
import edgeunidg
a, b = np.random.default_rng(0).integers(256, size=(2, 9, 9, 3), dtype=np.uint8)
with edgeunidg.Predictor(classes=["a", "b"], device="cpu") as predictor:
    predictor.teach(a, "a"), predictor.teach(b, "b")
    print(predictor.predict(b).label)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "b\n"


def test_weights_that_cannot_be_had_are_explained(tmp_path, monkeypatch):
    def offline(*arguments):
        raise OSError("no route")

    monkeypatch.setenv("EDGEUNIDG_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(edgeunidg.UserError, match=f"no route.*without internet.*{tmp_path}"):
        edgeunidg.Predictor(classes=["a", "b"])
    (tmp_path / "mobilenetv3_small_100.lamb_in1k.safetensors").write_bytes(b"cut short")
    with pytest.raises(edgeunidg.UserError, match="is damaged"):
        edgeunidg.Predictor(classes=["a", "b"])


def test_a_site_file_s_classes_are_taught_from_another_box_s_examples(cli, scene, backbone, frames, tmp_path):
    with edgeunidg.Predictor(scene.model, state=tmp_path / "other") as predictor:
        predictor.teach(frames[0], "open"), predictor.teach(frames[15], "shut/locked")
    (tmp_path / "site.toml").write_text(
        f"state = {json.dumps(str(tmp_path / 'state'))}\n[cameras.yard]\nclasses = ['open', 'shut/locked']\n"
        "[cameras.yard.regions.gate]\n[cameras.yard.regions.lamp]\nclasses = ['on', 'off']\n"
    )
    stream = ["stream", "--config", tmp_path / "site.toml", "--source", scene.video, "--backbone", backbone]
    stream += ["--max-frames", 1, "--out", "-"]
    assert {record["status"] for record in labelled(cli(*stream).out)} == {"untaught"}
    assert sorted(path.name for path in tmp_path.glob("state/cameras/yard/*")) == ["default", "lamp"]
    cli("teach", tmp_path / "other/examples", "--state", tmp_path / "state/cameras/yard/default")
    assert [(x["region"], x["label"]) for x in labelled(cli(*stream).out)] == [("gate", "open"), ("lamp", "")]


def test_a_mistyped_model_is_not_taken_for_none(cli, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["--source", scene.video, "--classes", "a,b", "--model", "models/yard/gate.safetensors"]
    assert "does not exist" in cli("stream", *arguments, status=2).err
