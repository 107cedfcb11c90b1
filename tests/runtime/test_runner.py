"""Running an export, with no torch."""

import json
import shutil
import subprocess
import sys
from contextlib import closing

import numpy as np
import onnx
import pytest
import rig
from helpers import labelled, needs_cuda, pictures, read_video, tiny_model
from safetensors.numpy import load_file

import edgeunidg
from edgeunidg.adaptation.live.novelty import Novelty
from edgeunidg.backends.exported import providers
from edgeunidg.exporters.runtime import CUDA, onnxruntime
from edgeunidg.models.pretrained import from_backbone
from edgeunidg.runtime.exporting import export_live

HEAVY = {"torch", "timm", "matplotlib", "onnx"}


def play(source, model, **options):
    return list(edgeunidg.stream(source, model, **{"device": "cpu", "gradients": "none", "compare": True} | options))


@pytest.fixture
def _torch_forgets_at_every_frame(monkeypatch):
    """As an export does, given a batch of one. It is the only difference between them."""
    admit = Novelty.admit
    monkeypatch.setattr(Novelty, "admit", lambda self, *given: self.forget() or admit(self, *given))


def check_same(found, expected, within=0.01):
    assert np.mean([a.label == b.label for a, b in zip(found, expected, strict=True)]) > 0.99
    for name in ("confidence", "shift"):
        assert [getattr(p, name) for p in found] == pytest.approx([getattr(p, name) for p in expected], abs=within)


@pytest.mark.usefixtures("_torch_forgets_at_every_frame")
@pytest.mark.parametrize("options", [{}, {"batch_size": 1, "smooth": False}, {"method": "none", "gradients": "all"}])
def test_it_gives_the_labels_of_torch(scene, exported, options, one_look):
    in_fog = slice(600, 700 if "method" in options else 1100)
    frames, truth = read_video(scene.video)[in_fog], scene.truth[in_fog]
    found = play(frames, exported, **options)
    check_same(found, play(frames, scene.model, reference="torch", **options | {"batch_size": 1}))
    gain = np.mean([(p.label == x) - (p.frozen_label == x) for p, x in zip(found, truth, strict=True)])
    assert gain == 0 if "method" in options else gain > 0.05


@pytest.mark.parametrize(
    "make",
    [
        lambda: tiny_model("test_vit"),
        lambda: tiny_model("test_vit", statistics=False),
        lambda: from_backbone("test_efficientnet", "abc", 45, pretrained=False),
    ],
    ids=["no BatchNorm", "nothing to adapt", "no statistics, and an odd size"],
)
def test_other_kinds_of_model(tmp_path, make):
    model, images = make(), list(pictures(100, seed=1).numpy() // 2)
    assert export_live(model, tmp_path)
    check_same(play(images, tmp_path), play(images, model, reference="torch"))


@pytest.mark.usefixtures("_torch_forgets_at_every_frame")
@pytest.mark.slow
def test_it_and_torch_use_each_other_s_state(scene, exported, tmp_path):
    frames = read_video(scene.video)
    for name, models in {"mixed": (exported, scene.model, exported), "torch": [scene.model] * 3}.items():
        for model, start in zip(models, (300, 600, 900), strict=True):
            play(frames[start : start + 300], model, state=tmp_path / name, batch_size=1)
    mixed, alone = (load_file(max((tmp_path / name).iterdir())) for name in ("mixed", "torch"))
    assert mixed.keys() == alone.keys() and mixed["adapter.steps"] == alone["adapter.steps"] > 3
    held = (play(frames[900:], exported, state=tmp_path / name, freeze=True) for name in ("mixed", "torch"))
    check_same(*held)


def test_a_state_with_gradients_is_refused_with_the_way_to_use_it(scene, exported, tmp_path):
    play(scene.video, scene.model, gradients="all", max_frames=1, state=tmp_path)
    with pytest.raises(edgeunidg.UserError, match="export --state"):
        edgeunidg.Predictor(exported, state=tmp_path)


def test_what_was_learnt_is_undone_if_it_overflows(scene, exported):
    frames, events = read_video(scene.video), []
    with edgeunidg.Predictor(exported, on_event=events.append, compare=True, device="cpu") as predictor:
        list(map(predictor.predict, frames[:640]))
        backend, name = predictor._runner.backend, "adapter.learner.correction.running"
        backend.restore(backend.state() | {name: backend.state()[name] * np.nan})
        after = list(map(predictor.predict, frames[640:]))
    assert [event.kind for event in events].count("rollback") == 1 and "not-finite" not in {p.status for p in after}
    assert any(p.label != p.frozen_label for p in after[-200:])


def test_a_site_on_a_camera_with_every_output(mjpeg, exported, tmp_path):
    regions = "[cameras.yard.regions.all]\n[cameras.yard.regions.left]\ncrop = '0,0,0.8,1'"
    (tmp_path / "site.toml").write_text(f"[cameras.yard]\nsource = '{mjpeg.url}'\n{regions}")
    with closing(rig.Broker(tmp_path)) as broker:
        broker.start()
        given = ["--config", tmp_path / "site.toml", "--model", exported, "--state", tmp_path / "state", "--out", "-"]
        outputs = ["--serve", 0, "--mqtt", broker.url, "--video", tmp_path / "v.mp4", "--device", "cpu"]
        with closing(rig.Listener(broker)) as listener, rig.Running(*given, *outputs) as run:
            run.until(lambda: listener.messages and json.loads(run.get("/status")[1])["steps"] > 1)
            assert run.get("/frame.jpg")[1].startswith(b"\xff\xd8") and run.end() == 0
    assert {record["region"] for record in run.predictions} == {"all", "left"} and list(tmp_path.glob("v*.mp4"))
    assert "CPUExecutionProvider" in "".join(run.log) and list(tmp_path.glob("state/cameras/yard/*/state-*"))


def test_streaming_state_and_capture_never_import_torch(scene, exported, tmp_path):
    source = ["--source", scene.video]
    outputs = ["--serve", 0, "--video", "v.mp4", "--out", "r.csv", "--labels", scene.labels, "--state", "state"]
    commands = [
        ["stream", *source, "--model", exported, "--max-frames", 200, *outputs],
        ["state", "show", "state"],
        ["capture", *source, "--out", "images", "--count", 1],
    ]
    for arguments in commands:
        line = [sys.executable, "-X", "importtime", "-m", "edgeunidg", *map(str, arguments)]
        report = subprocess.run(line, capture_output=True, text=True, check=True, cwd=tmp_path).stderr
        modules = {line.split("|")[-1].strip() for line in report.splitlines()}
        assert "numpy" in modules and not modules & HEAVY


def _of_a_later_release(folder):
    graph = onnx.load(folder / "live/start.onnx")
    onnx.helper.set_model_props(graph, {"format_version": "99"})
    onnx.save(graph, folder / "live/start.onnx")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: shutil.rmtree(x / "live"), "has no live/ folder"),
        (lambda x: (x / "live/learn.onnx").unlink(), "Cannot read"),
        (lambda x: (x / "live/start.onnx").write_text("half"), "start.onnx is damaged"),
        (lambda x: shutil.copy(x / "reference.onnx", x / "live/start.onnx"), "start.onnx is damaged"),
        (lambda x: shutil.copy(x / "reference.onnx", x / "live/reference.onnx"), "is from another export"),
        (_of_a_later_release, "Upgrade edgeunidg"),
    ],
)
def test_a_spoilt_export_is_refused_with_the_cause(cli, scene, exported, tmp_path, spoil, cause):
    spoil(folder := shutil.copytree(exported, tmp_path / "onnx"))
    report = cli("stream", "--source", scene.video, "--model", folder, "--out", tmp_path / "r.csv", status=2).err
    assert cause in " ".join(report.split()) and not (tmp_path / "r.csv").exists()


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        ("--method tent", 2, "give the model file"),
        ("--reference torch", 2, "runs without torch"),
        ("--reference tensorrt --device cpu", 2, "TensorRT needs a CUDA device"),
        ("--device cuda:99", 2, "CUDA is not available"),
        ("--lr 0.1", 0, "ignores --lr"),
        ("--gradients norm", 0, "ignores --gradients"),
    ],
)
def test_no_option_is_passed_over_in_silence(cli, scene, exported, options, status, said):
    given = ["--source", scene.video, "--model", exported, "--max-frames", 1, *options.split()]
    assert said in " ".join(cli("stream", *given, status=status).err.split())


@pytest.mark.skipif(providers.count_gpus() > 0, reason="the provider would load")
def test_a_provider_that_does_not_load_is_named_and_passed_over(cli, scene, exported, monkeypatch):
    if CUDA not in onnxruntime().get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    monkeypatch.setattr(providers, "count_gpus", lambda: 1)
    given = ["stream", "--source", scene.video, "--model", exported, "--max-frames", 3, "--out", "-"]
    output = cli(*given)
    assert len(labelled(output.out)) == 3 and "Going on as with --device cpu" in " ".join(output.err.split())
    assert "CUDA provider does not load" in cli(*given, "--device", "cuda", status=2).err


@needs_cuda
def test_the_cuda_provider_gives_the_labels_of_the_cpu(scene, exported):
    stream = edgeunidg.stream(scene.video, exported, device="cuda", reference="onnx", compare=True)
    check_same(list(stream), play(scene.video, exported), within=0.05)
    assert CUDA in stream.reference
