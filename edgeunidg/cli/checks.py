"""The checks of `edgeunidg doctor`. Each runs in a process of its own, as a broken library may crash or hang."""

import json
import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from edgeunidg import jetson
from edgeunidg.errors import UserError, first_line

_TIMEOUT_S = 180
_NVIDIA = "Install NVIDIA's build for your JetPack, as docs/gpu.md says"


class Finding(NamedTuple):
    verdict: str
    """ok, note or failed."""
    text: str
    cure: str = ""


def run(check: str, *arguments: str | None) -> Finding:
    """Arguments go by way of its input, as they may hold a password."""
    command = [sys.executable, "-m", __name__, check]
    try:
        done = subprocess.run(command, input=json.dumps(arguments), capture_output=True, text=True, timeout=_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return Finding("failed", f"no answer in {_TIMEOUT_S} s", "Reboot, and look for driver errors in `dmesg`.")
    with suppress(ValueError, LookupError, TypeError):
        return Finding(*json.loads(done.stdout.splitlines()[-1]))
    return Finding("failed", f"it crashed with status {done.returncode}", _reinstall("that library"))


def _reinstall(package: str) -> str:
    return f"{_NVIDIA}." if jetson.is_jetson() else f"Reinstall {package} with pip, in a build for this machine."


def _has_gpu() -> bool:
    return jetson.is_jetson() or Path("/dev/nvidia0").exists()


def _system() -> Finding:
    about = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    if not jetson.is_jetson():
        return Finding("ok", f"{about}, not a Jetson")
    if (release := jetson.release()) is None:
        return Finding("note", f"{about}, a Jetson whose {jetson.RELEASE_FILE} cannot be read")
    major, linux = release
    about = f"JetPack {major or 'of an unknown version'} (Jetson Linux {linux}), {about}"
    if major and major < 6:
        return Finding("failed", about, "Flash JetPack 6.1 or later.")
    return Finding("ok" if major else "note", about)


def _torch() -> Finding:
    if not find_spec("torch"):
        return Finding("note", "is not installed, so only exports can run", "To train or export, run `make install`.")
    try:
        import torch
        import torchvision
    except Exception as error:
        return Finding("failed", f"does not load: {first_line(error)}", _reinstall("torch and torchvision together"))
    about = f"torch {torch.__version__}, torchvision {torchvision.__version__}"
    try:
        torch.ones(1).numpy()
    except RuntimeError:
        return Finding("failed", f"{about}, cannot use this numpy", "Run `pip install 'numpy<2'`.")
    cuda = torch.cuda.is_available()
    if not cuda and _has_gpu():
        cause = "sees no GPU" if torch.version.cuda else "was built without CUDA"
        cure = f"{_reinstall('torch')} Check the driver, and that this user is in the groups video and render."
        return Finding("failed", f"{about}, {cause}", cure)
    try:
        layer = torch.nn.Conv2d(3, 8, 3).to("cuda" if cuda else "cpu")
        with torch.autocast("cuda", torch.float16, enabled=cuda):
            layer(torch.ones(2, 3, 16, 16, device=layer.weight.device)).float().mean().backward()
        assert layer.weight.grad is not None
        torch.testing.assert_close(layer.weight.grad.cpu(), torch.full((8, 3, 3, 3), 1 / 8), atol=1e-2, rtol=0)
    except (RuntimeError, AssertionError) as error:
        return Finding("failed", f"{about}, cannot take a learning step: {first_line(error)}", _reinstall("torch"))
    if cuda:
        return Finding("ok", f"{about}, learns on {torch.cuda.get_device_name()} in fp16")
    return Finding("note", f"{about}, learns on the CPU, as there is no GPU")


def _onnx() -> Finding:
    installed = {package.metadata["Name"] for package in metadata.distributions()}
    if {"onnxruntime", "onnxruntime-gpu"} <= {str(name).replace("_", "-") for name in installed}:
        cure = "Uninstall both, and install only onnxruntime-gpu."
        return Finding("failed", "onnxruntime and onnxruntime-gpu overwrite each other's files", cure)
    if not (find_spec("torch") and find_spec("timm")):
        return _onnx_alone()
    try:
        import torch

        from edgeunidg.backends.devices import choose_device
        from edgeunidg.exporters.export import TOLERANCE, compare, convert
        from edgeunidg.exporters.runtime import CUDA, onnxruntime
        from edgeunidg.exporters.session import Session, why_no_cuda
        from edgeunidg.models.pretrained import from_backbone

        model = from_backbone("test_resnet", "ab", 32, pretrained=False)
        session = Session(convert(model, "features")[0], choose_device("auto"))
        compare(session, model, "features", [2], 10 * TOLERANCE)
    except Exception as error:
        return Finding("failed", first_line(error), f"{_reinstall('onnxruntime-gpu')} Some builds need 'numpy<2'.")
    about = f"{onnxruntime().__version__}, matches torch on the {session.provider}"
    if torch.cuda.is_available() and session.provider != CUDA:
        cure = f"{_reinstall('onnxruntime-gpu')} It must be for torch's CUDA, {torch.version.cuda}."
        return Finding("failed", f"{about}, but {why_no_cuda()}", cure)
    return Finding("ok", about)


def _onnx_alone() -> Finding:
    from edgeunidg.backends.exported.providers import choose_gpu
    from edgeunidg.config import PredictorConfig
    from edgeunidg.exporters.runtime import onnxruntime

    about = f"{onnxruntime().__version__} loads"
    if not _has_gpu():
        return Finding("ok", f"{about}, and there is no GPU")
    try:
        choose_gpu(PredictorConfig(device="cuda"))
    except UserError as error:
        return Finding("note", f"{about}, for the CPU only", str(error))
    return Finding("ok", f"{about}, and has a CUDA provider, which a stream checks against the CPU as it starts")


def _opencv() -> Finding:
    from edgeunidg.pictures.opencv import opencv

    return Finding("ok", opencv().__version__)


def _gstreamer() -> Finding:
    from edgeunidg.streams.sources.camera_plan import gstreamer_python, has_element

    trouble = "failed" if jetson.is_jetson() else "note"
    if gstreamer_python() is None:
        cure = "For CSI cameras, pipelines and hardware decoding, run `apt install python3-opencv`."
        return Finding(trouble, "no OpenCV here has GStreamer", cure)
    if _camera("videotestsrc ! video/x-raw,width=64,height=48", None).verdict != "ok":
        return Finding(trouble, "a test pipeline gives no frame", "Run `apt install gstreamer1.0-plugins-base`.")
    needed = ("nvarguscamerasrc", "nvv4l2decoder", "nvvidconv") if jetson.is_jetson() else ()
    if missing := [name for name in needed if not has_element(name)]:
        tools = "" if shutil.which("gst-inspect-1.0") else " gstreamer1.0-tools"
        return Finding("failed", f"lacks {', '.join(missing)}", f"Run `apt install nvidia-l4t-gstreamer{tools}`.")
    return Finding("ok", f"a test pipeline runs in the OpenCV of {gstreamer_python()}")


def _camera(name: str, password: str | None, fingerprint: str | None = None) -> Finding:
    from edgeunidg.config import SourceConfig
    from edgeunidg.streams.sources.opening import open_source
    from edgeunidg.streams.sources.source import Sample, unchanged

    config = SourceConfig.of({"camera_password": password, "camera_fingerprint": fingerprint})
    with closing(open_source(name, config)) as source, closing(source.items(unchanged)) as items:
        times = []
        for item in items:
            if isinstance(item, Sample):
                times.append(time.monotonic())
                frame = item.frame
            elif item is not None:
                cure = "Check its power, cable, address and password."
                if source.untrusted:
                    cure = "Compare the fingerprint with the one that the camera's own page shows."
                elif name.startswith("csi:") and jetson.is_jetson():
                    cure = "Check its ribbon cable, and run `systemctl restart nvargus-daemon`."
                return Finding("failed", f"{item.source}: {item.detail}", cure)
            if times and time.monotonic() - times[0] > 1:
                break
    rate = f" at {(len(times) - 1) / (times[-1] - times[0]):.0f} fps" if len(times) > 1 and source.live else ""
    about = f"{frame.source} gives {frame.image.shape[1]} x {frame.image.shape[0]}{rate}"
    return (
        Finding("ok", about) if frame.image.max() > 8 else Finding("note", f"{about}, all black", "Uncover the lens.")
    )


def local_cameras() -> list[str]:
    """A CSI camera also shows as /dev/video, with raw frames; a USB one has a second device that gives none."""
    from edgeunidg.streams.sources.pi_camera import camera_modules

    found = [f"csi://{number}" for number in camera_modules()]
    only_usb = bool(found)  # a Raspberry Pi's other devices are the parts of its modules, and its codecs
    for device in sorted(Path("/sys/class/video4linux").glob("video*")):
        with suppress(OSError):
            if only_usb and not (device / "device/bInterfaceClass").exists():
                continue
            if (device / "name").read_text().startswith("vi-output"):
                found.append(f"csi://{sum(name.startswith('csi') for name in found)}")
            elif (device / "index").read_text().strip() == "0":
                found.append(f"/dev/{device.name}")
    return found


CHECKS: dict[str, Callable[[], Finding]] = {
    "System": _system,
    "torch": _torch,
    "ONNX Runtime": _onnx,
    "OpenCV": _opencv,
    "GStreamer": _gstreamer,
}


def _main(check: str) -> None:
    try:
        finding = CHECKS[check]() if check in CHECKS else _camera(*json.load(sys.stdin))
    except UserError as error:
        finding = Finding("failed", str(error))
    sys.stdout.write(f"\n{json.dumps(finding)}\n")


if __name__ == "__main__":
    _main(sys.argv[1])
