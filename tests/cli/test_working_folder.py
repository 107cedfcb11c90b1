"""`stream` and `export` with few or no options, in a site's folder."""

import json
import shutil
from pathlib import Path

import onnx
import pytest
from helpers import labelled

from edgeunidg.runtime.loaders import in_torch
from edgeunidg.state.versions import MODEL, NO_MODEL, Version, Versions


@pytest.fixture(autouse=True)
def folder(scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(scene.model_file, "digits.safetensors")


@pytest.fixture
def asked(monkeypatch):
    """The classes and the state of each export that is asked for. One test below makes a real one."""
    calls = []
    monkeypatch.setattr(
        "edgeunidg.runtime.exporting.export", lambda model, out, state: calls.append((model.classes, state)) or []
    )
    return calls


def write_site(source, **cameras):
    tables = (f"[cameras.{name}]\nsource = '{source}'\n{keys}\n" for name, keys in cameras.items())
    Path("site.toml").write_text("state = 'state'\n" + "".join(tables))


def test_the_site_runs_and_is_exported_with_what_it_has_learnt(cli, scene):
    write_site(scene.video, yard="model = 'digits.safetensors'")
    for source in ([], ["--source", scene.video]):
        run = cli("stream", *source, "--max-frames", 130, "--out", "-")
        assert {record["camera"] for record in labelled(run.out)} == {"yard"} and "--source" not in run.err
    assert "state/cameras/yard/digits" in cli("export").err
    about = {entry.key: json.loads(entry.value) for entry in onnx.load("onnx/classifier.onnx").metadata_props}
    assert about["classes"] == list(scene.model.classes) and about["adapted"]["steps"] > 0


def test_another_source_or_model_stays_out_of_the_site(cli, scene, monkeypatch):
    def stream(*options):
        run = cli("stream", "--source", scene.video, "--max-frames", 1, "--method", "none", "--out", "-", *options)
        assert [record["camera"] for record in labelled(run.out)] == [None] and not Path("state").exists()
        return run.err

    monkeypatch.setattr(in_torch, "from_classifier", lambda name: [scene.model])
    assert "run `edgeunidg start`" in stream()
    write_site("other.mp4", yard="model = 'digits.safetensors'")
    assert "leave out --source" in stream()
    write_site(scene.video, yard="model = 'digits.safetensors'")
    assert "ImageNet" not in stream("--model", "digits.safetensors")
    Path("site.toml").write_text("not TOML")
    assert "ImageNet" in stream() and "is not TOML" in cli("stream", status=2).err


def test_without_a_site_export_takes_the_usual_file_or_says_how_to_get_one(cli, scene, asked):
    assert "edgeunidg train" in cli("export", status=2).err
    shutil.copy(scene.model_file, MODEL)
    cli("export")
    assert asked == [(scene.model.classes, None)]


def test_export_asks_which_model_and_needs_classes_to_have_been_retrained(cli, scene, asked):
    Path("onnx").mkdir()
    write_site("camera", yard="model = 'digits.safetensors'", door="classes = ['a', 'b']", shed="model = 'onnx'")
    assert "state/cameras/yard/digits, state/cameras/door/default" in cli("export", status=2).err
    assert "an export already" in cli("export", "--state", "state/cameras/shed", status=2).err
    door = Path("state/cameras/door/default")
    assert f"edgeunidg retrain --state {door}" in cli("export", "--state", door, status=2).err
    with Versions(door).adding(Version(base=NO_MODEL, previous=0, labels={}, time=0, detail="")) as version:
        shutil.copy(scene.model_file, version / MODEL)
    assert f"Exporting {door}/versions/1/{MODEL}" in cli("export", "--state", door).err
    cli("export", "--state", "state/cameras/yard")
    assert asked == [(scene.model.classes, None)] * 2
