"""What each kind of install gets."""

import os
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import ROOT, labelled
from packaging.requirements import Requirement

tomllib = pytest.importorskip("tomllib" if sys.version_info >= (3, 11) else "tomli")
FULL, LIGHT = (tomllib.loads((ROOT / x / "pyproject.toml").read_text())["project"] for x in (".", "light"))


@pytest.mark.slow
def test_the_light_install_is_small_and_adapts_without_torch(scene, exported, tmp_path):
    folder = tmp_path / "a new place"
    subprocess.run([ROOT / "light/install.sh", folder], check=True, cwd=tmp_path)
    assert int(subprocess.check_output(["du", "-sk", folder]).split()[0]) * 1024 < 500e6

    def run(*arguments, status=0):
        line = [folder / "bin/edgeunidg", *map(str, arguments)]
        result = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path)
        assert result.returncode == status, result.stderr
        return result.stdout, " ".join(result.stderr.split())

    source = ["--source", scene.video]
    outputs = ["--labels", scene.labels, "--state", "state", "--serve", 0, "--video", "v.mp4", "--out", "-"]
    found, report = run("stream", *source, "--model", exported, *outputs)
    pairs = zip(labelled(found), scene.truth, strict=True)
    assert sum((r["label"] == x) - (r["frozen_label"] == x) for r, x in pairs) > 60 and "CPUExecutionProvider" in report
    assert "unidg-live" in "".join(run("state", "show", "state"))
    assert "only exports can run" in "".join(run("doctor", *source))
    run("capture", *source, "--out", "images", "--count", 1)
    for arguments in [
        ["stream", *source, "--model", scene.model_file],
        ["export", "--model", scene.model_file, "--out", "onnx"],
        ["train", "--data", scene.data, "--out", "m.safetensors"],
        ["import", "resnet18", "--out", "m.safetensors"],
        *[["bench"], ["bench", "memory"], ["demo"]],
    ]:
        assert "needs the full install" in run(*arguments, status=2)[1]


def test_the_light_install_leaves_a_folder_of_the_user_s_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    result = subprocess.run([ROOT / "light/install.sh", tmp_path], capture_output=True, text=True)
    assert result.returncode == 2 and "Name a new folder" in result.stderr and len(list(tmp_path.iterdir())) == 1


def test_the_light_package_is_the_full_one_with_fewer_dependencies():
    assert all(LIGHT[key] == FULL[key] for key in ("name", "version", "requires-python", "scripts"))
    own = {Requirement(line).name for line in set(LIGHT["dependencies"]) - set(FULL["dependencies"])}
    assert own == {"onnxruntime", "opencv-python-headless"}


@pytest.mark.skipif(sys.platform != "linux" or bool(shutil.which("nvidia-smi")), reason="it is for Linux with no GPU")
def test_with_no_gpu_torch_is_the_cpu_build_if_its_index_answers(tmp_path):
    for folder, version in [("pypi", "2.9.1"), ("cpu/torch", "2.9.1+cpu"), ("cpu/torch", "2.11.0+cpu")]:
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(tmp_path / folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(
                f"torch-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}"
            )
            wheel.writestr(f"torch-{version}.dist-info/WHEEL", "Wheel-Version: 1.0")

    def options(index, path=""):
        script, variables = [sys.executable, ROOT / ".ci/torch_index.py"], {"TORCH_INDEX": index, "PATH": str(path)}
        return subprocess.check_output(script, env=variables, text=True).split()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        pip = [sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", "--no-cache-dir"]
        pip += ["--disable-pip-version-check", "--index-url", f"{url}/absent", "--find-links", tmp_path / "pypi"]
        said = subprocess.check_output(
            [*pip, *options(f"{url}/cpu"), "torch<2.11"], env={"PIP_CONFIG_FILE": os.devnull}
        )
        assert b"Would install torch-2.9.1+cpu" in said
        (tmp_path / "nvidia-smi").touch(0o755)
        assert options(f"{url}/cpu", tmp_path) == options(f"{url}/absent") == options("") == []
        server.shutdown()
    assert options(f"{url}/cpu") == []


@pytest.mark.parametrize(
    ("system", "machine", "release", "expected"),
    [
        ("linux", "x86_64", "6.8.0-generic", ["onnxruntime-gpu"]),
        ("linux", "aarch64", "6.6.31+rpt-rpi-2712", ["onnxruntime"]),
        ("linux", "aarch64", "5.15.148-tegra", []),
        ("darwin", "arm64", "24.1.0", ["onnxruntime"]),
        ("darwin", "x86_64", "23.6.0", ["onnxruntime"]),
    ],
)
def test_each_system_gets_an_onnx_runtime_that_exists_for_it(system, machine, release, expected):
    platform = {"sys_platform": system, "platform_machine": machine, "platform_release": release}
    builds = [Requirement(line) for line in FULL["dependencies"] if line.startswith("onnxruntime")]
    assert [build.name for build in builds if build.marker.evaluate(platform)] == expected
