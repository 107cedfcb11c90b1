import pytest
import typer
from helpers import ROOT, labelled

from edgeunidg.cli.app import app


@pytest.fixture
def run(cli, scene, tmp_path):
    def run(text, *options, status=0, encoding="utf-8"):
        given = f"source = '{scene.video}'\nmodel = '{scene.model_file}'\nout = '-'\nmethod = 'none'\n"
        (tmp_path / "c.toml").write_text(given + text, encoding=encoding, newline="\r\n")
        return cli("stream", "--config", tmp_path / "c.toml", *options, status=status)

    return run


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_command_line_beats_the_environment_which_beats_the_file(run, monkeypatch, encoding):
    text = "max-frames = 5\nsmooth = false\ncrop = [0, 0, 0.5, 1]\nmax_fps = 2.5"
    found = labelled(run(text, encoding=encoding).out)
    same = labelled(run("", "--max-frames", 5, "--no-smooth", "--crop", "0,0,0.5,1", "--max-fps", 2.5).out)
    assert len(found) == 5 and [r["top_k"] for r in found] == [r["top_k"] for r in same]
    monkeypatch.setenv("EDGEUNIDG_MAX_FRAMES", "3")
    assert [len(labelled(run(text, *more).out)) for more in ([], ["--max-frames", 2])] == [3, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max-frame = 5", "'max-frame' is no option. Did you mean 'max-frames'"),
        ("no-smooth = true", "Did you mean 'smooth'"),
        ("max-frames = 2.5", "'max-frames': "),
        ("max-frames = 1\nmax_frames = 2", "set twice"),
        ("serve = true", "takes one value"),
        ("smooth = 'sometimes'", "valid boolean"),
        ("[mqtt]\nhost = 'a'", "takes one value"),
        ("token = zq9", "line 5"),
    ],
)
def test_a_mistake_is_named(run, text, message):
    error = run(text, status=2).err
    assert message in error and "c.toml" in error and "zq9" not in error and error.count("\n") == 1


def test_a_mistake_in_the_environment_is_named(run, monkeypatch):
    monkeypatch.setenv("EDGEUNIDG_METOD", "tent")
    assert "Did you mean 'EDGEUNIDG_METHOD'" in run("max-frames = 1").err
    monkeypatch.setenv("EDGEUNIDG_LR", "fast")
    assert "Error: EDGEUNIDG_LR: " in run("", status=2).err


@pytest.mark.parametrize(
    ("options", "port"), [(["--serve"], "8080"), (["--serve", "--freeze"], "8080"), (["--serve", "9"], "9")]
)
def test_serve_needs_no_port(options, port):
    stream = typer.main.get_command(app).commands["stream"]
    assert stream.make_context("stream", ["--source", "camera", *options]).params["serve"] == port


def test_the_shipped_configuration_runs(cli, scene, mjpeg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.safetensors").symlink_to(scene.model_file)
    cli("stream", "--config", ROOT / "docs/deploy/stream.toml", "--source", mjpeg.url, "--serve", 0, "--max-frames", 2)
    assert labelled((tmp_path / "records.jsonl").read_text()) and list(tmp_path.glob("state/state-*"))
