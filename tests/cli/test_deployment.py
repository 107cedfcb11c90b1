import os
import re
import shutil
import subprocess
import sys

import pytest
import rig
import torch
from helpers import ROOT

from edgeunidg import jetson
from edgeunidg.cli import checks
from edgeunidg.streams.sources import camera_plan


@pytest.fixture
def jetpack(monkeypatch, tmp_path):
    def flash(major):
        (tmp_path / "release").write_text(
            f"# R{major} (release), REVISION: 4.3, GCID: 1, BOARD: generic, EABI: aarch64"
        )
        monkeypatch.setattr(jetson, "RELEASE_FILE", tmp_path / "release")

    return flash


@pytest.mark.slow
def test_doctor_runs_everything(cli, mjpeg):
    report = cli("doctor", "--source", mjpeg.url).err
    assert "ok     ONNX Runtime" in report and "learns on" in report and f"ok     Camera: {mjpeg.url} gives" in report


def test_doctor_gives_cures_and_survives_a_crash(cli, mjpeg, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("import os; os.abort()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    mjpeg.on = False
    report = cli("doctor", "--source", mjpeg.url.replace("//", "//admin:zq9@"), status=1).err
    assert "failed torch: it crashed" in report and "ok     OpenCV" in report
    assert "Check its power" in report and "zq9" not in report


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that sees no GPU")
def test_doctor_on_a_jetson(jetpack, monkeypatch):
    jetpack(35)
    assert checks._system().cure == "Flash JetPack 6.1 or later."
    jetpack(36)
    assert checks._system().text.startswith("JetPack 6 (Jetson Linux 36.4.3)")
    assert checks._torch().verdict == checks._gstreamer().verdict == "failed" and "NVIDIA's" in checks._torch().cure
    monkeypatch.setattr(camera_plan, "gstreamer_python", lambda: None)
    assert "python3-opencv" in checks._gstreamer().cure


def test_it_starts_with_no_network(scene, tmp_path):
    script = """if True:
        import os, sys
        network = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyaddr")
        sys.addaudithook(lambda event, _: event in network and os._exit(9))
        from edgeunidg.cli.app import main
        main()
    """
    options = ["--source", scene.video, "--model", scene.model_file, "--state", tmp_path, "--serve", "0"]
    result = subprocess.run(
        [sys.executable, "-c", script, "stream", *options, "--max-frames", "1"], capture_output=True
    )
    assert result.returncode == 0, result.stderr


def test_the_unit_is_valid(tmp_path):
    unit = (ROOT / "docs/deploy/edgeunidg.service").read_text().replace("/opt/edgeunidg/.venv", sys.prefix)
    (tmp_path / "edgeunidg.service").write_text(unit)
    result = subprocess.run(
        [rig.program("systemd-analyze"), "verify", tmp_path / "edgeunidg.service"], capture_output=True
    )
    assert result.returncode == 0 and b"edgeunidg.service" not in result.stderr, result.stderr


def test_the_unit_lets_cuda_run_nvidia_modprobe():
    """It is setuid. systemd.exec(5) lists the settings that imply NoNewPrivileges."""
    forbidding = (
        "NoNewPrivileges|DynamicUser|LockPersonality|MemoryDeny|PrivateDevices|Protect(Clock|Hostname|Kernel)|"
        "Restrict|SystemCall"
    )
    assert not re.search(f"^({forbidding})", (ROOT / "docs/deploy/edgeunidg.service").read_text(), re.MULTILINE)


@pytest.mark.parametrize("installed", [("torch", "torchvision"), ("torch",)])
def test_make_on_a_jetson_pins_what_nvidia_installed(tmp_path, installed):
    for name in installed:
        (tmp_path / f"site/{name}-2.5.0a0.dist-info").mkdir(parents=True)
        (tmp_path / f"site/{name}-2.5.0a0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 2.5.0a0+nv24.8\n")
    shutil.copy(ROOT / "Makefile", tmp_path)
    make = [rig.program("make"), "JETSON=yes", f"PYTHON={sys.executable} -S"]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "capture_output": True}
    result = subprocess.run([*make, ".venv/nvidia.txt"], text=True, **options)
    if "torchvision" not in installed:
        assert result.returncode and "torchvision" in result.stderr and not (tmp_path / ".venv/nvidia.txt").exists()
        return
    assert (tmp_path / ".venv/nvidia.txt").read_text().split()[:2] == [f"{name}==2.5.0a0+nv24.8" for name in installed]
    (tmp_path / "pyproject.toml").touch()
    plan = subprocess.run([*make, "--dry-run", "install"], text=True, **options).stdout
    assert "--system-site-packages" in plan and "--constraint .venv/nvidia.txt" in plan and "headless" not in plan
