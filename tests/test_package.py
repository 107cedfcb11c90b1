import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, labelled, read_video
from PIL import Image

import edgeunidg

PACKAGES = ("edgeunidg", "streams", "exporters", "bench")


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.mark.parametrize("command", ["", "train", "import", "stream", "export", "bench", "bench domainbed"])
def test_help_imports_neither_torch_nor_the_server(command):
    result = call(sys.executable, "-X", "importtime", "-m", "edgeunidg", *command.split(), "--help")
    modules = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "Usage: edgeunidg" in result.stdout and "typer" in modules and not {"torch", "fastapi"} & modules


def test_every_public_name_loads_and_is_documented():
    manual = (ROOT / "docs/library.md").read_text()
    for name in edgeunidg.__all__:
        assert callable(getattr(edgeunidg, name)) and f"`{name}" in manual


def test_demo_leaves_results_that_can_be_reproduced(cli, tmp_path):
    report = cli("demo", "--out", tmp_path, "--steps", 30, "--digits", 12, "--device", "cpu").err
    table = (tmp_path / "results.md").read_text()
    assert "simulated" in report and "simulated" in table
    assert len(read_video(tmp_path / "annotated.mp4")) == 120
    assert Image.open(tmp_path / "accuracy.png").width > 500
    files = {"--source": "camera.mp4", "--model": "model.safetensors", "--labels": "labels.csv"}
    arguments = [part for flag, name in files.items() for part in (flag, tmp_path / name)]
    for method in ("none", "tent", "unidg-live"):
        accuracy = table.split(f"| {method} | ")[1].split()[0]
        assert f"Accuracy: {accuracy}" in cli("stream", *arguments, "--method", method, "--device", "cpu").err


@pytest.mark.parametrize("route", ["wheel", "git"])
@pytest.mark.parametrize("kind", [".", pytest.param("light", marks=pytest.mark.slow)])
def test_an_installed_copy_works_outside_the_checkout(scene, tmp_path, route, kind):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    for name in (*PACKAGES, "light"):
        shutil.copytree(ROOT / name, checkout / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, checkout)
    if route == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, checkout / kind)  # via an sdist
        (package,) = tmp_path.glob("*.whl")
        assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(package).namelist()} == {"edgeunidg"}
    else:
        for step in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
            call("git", *step.split(), cwd=checkout)
        package = f"git+{checkout.as_uri()}#subdirectory={kind}"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, package)
    shutil.rmtree(checkout)

    (tmp_path / "bench.py").write_text("raise SystemExit('the user has a bench.py too')")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = "import edgeunidg.bench as a, edgeunidg.streams as b; print(a.__file__, b.__file__)"
    assert call(sys.executable, "-c", where, **options).stdout.count(str(site)) == 2
    assert "Usage: edgeunidg" in call(site / "bin/edgeunidg", "--help", **options).stdout
    for name in PACKAGES:
        installed = site / "edgeunidg" / name.removeprefix("edgeunidg")
        files = [path for path in (ROOT / name).rglob("*.*") if "__pycache__" not in path.parts]
        assert files and not [path for path in files if not (installed / path.relative_to(ROOT / name)).exists()]
    if route == "wheel":
        arguments = ["--source", scene.video, "--model", scene.model_file, "--max-frames", 40, "--serve", 0]
        assert len(labelled(call(site / "bin/edgeunidg", "stream", *arguments, "--out", "-", **options).stdout)) == 40


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_the_manual_s_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (name, anchor)
