"""From what the user typed to a way of opening that camera."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from edgeunidg.addresses import Address
from edgeunidg.errors import UserError
from edgeunidg.jetson import is_jetson
from edgeunidg.pictures.opencv import opencv
from edgeunidg.secret import Secret, revealed
from edgeunidg.streams.sources.link import Plan
from edgeunidg.streams.sources.pi_camera import PROGRAM, camera_modules

_SINK = "videoconvert ! video/x-raw,format=BGR ! appsink drop=true max-buffers=1 sync=false"
_FROM_NVMM = "nvvidconv ! video/x-raw,format=BGRx"
_USB_CAMERA = Path("/sys/class/video4linux/video0/device/bInterfaceClass")  # only a USB device has this
_PYTHONS = (sys.executable, "/usr/bin/python3")
_HAS_GSTREAMER = "import cv2, re, sys; sys.exit(not re.search('GStreamer: +YES', cv2.getBuildInformation()))"


def plan_camera(
    source: Secret | str, password: Secret | None = None, decoder: str = "auto", fingerprint: str | None = None
) -> Plan | None:
    """None if this is no camera."""
    name = revealed(source)
    if name == "camera" and not _USB_CAMERA.exists() and (modules := camera_modules()):
        return _module(name, modules[0])
    if re.fullmatch(r"camera|[0-9]{1,4}", name) or name.startswith(("/dev/video", "/dev/v4l/")):
        opencv()
        # By its own path, as a link under /dev/v4l follows a camera that comes back under another number.
        device = 0 if name == "camera" else int(name) if name.isdecimal() else name
        return Plan(name, (device,), "V4L2" if isinstance(device, str) else "ANY", local=True)
    if url := re.match(r"\s*([a-zA-Z]\w+)://", name):
        if url[1].lower() == "csi":
            return _csi(name.strip())
        return _network(Address.parse(source, password), decoder, fingerprint)
    if re.search(r"\s!\s", name) and not os.path.exists(name):  # noqa: PTH110 (Path's raises for a long name)
        return _pipeline(name)
    return None


def _pipeline(text: str) -> Plan:
    """Only the elements' names are ever shown, as a property may hold a password."""
    unquoted = re.sub(r'"(\\.|[^"\\])*"|\'[^\']*\'', "", text)
    elements = re.findall(r"(?:^|\s!\s)\s*([\w-]+)(?=\s|$)", unquoted) or ["GStreamer"]
    plan = _gstreamer(f"{elements[0]} pipeline", text if "appsink" in elements else f"{text} ! {_SINK}")
    for name in elements if shutil.which("gst-inspect-1.0") else ():
        if not has_element(name):  # OpenCV would wait for it in silence
            raise UserError(f"GStreamer has no element called {name}. Check the spelling, or install its plug-in.")
    return plan


def _csi(name: str) -> Plan:
    if not (sensor := name[len("csi://") :] or "0").isdecimal():
        raise UserError("A CSI camera is named by its sensor's number, as in csi://0.")
    if shutil.which(PROGRAM):
        return _module(name, int(sensor))
    if not has_element("nvarguscamerasrc"):
        raise UserError(
            f"{name} needs a Jetson's nvarguscamerasrc, from `apt install nvidia-l4t-gstreamer`, "
            f"or a Raspberry Pi's {PROGRAM}, from `apt install rpicam-apps-lite`."
        )
    caps = "video/x-raw(memory:NVMM),format=NV12,width=1280,height=720"
    return _gstreamer(name, f"nvarguscamerasrc sensor-id={int(sensor)} ! {caps} ! {_FROM_NVMM} ! {_SINK}")


def _module(name: str, number: int) -> Plan:
    """A Raspberry Pi's. It has a /dev/video too, from which OpenCV gets no picture."""
    return Plan(name, (f"csi://{number}",), "FFMPEG", local=True)


def _network(address: Address, decoder: str, fingerprint: str | None) -> Plan:
    if address.scheme not in ("rtsp", "rtsps", "http", "https"):
        raise UserError(f"{address.scheme}:// is no kind of camera that is known. Give rtsp://, http:// or csi://.")
    if not re.match(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?($|[/?])", address.place):
        raise UserError(
            f"The camera's address has no host. Give it as {address.scheme}://user:password@host:port/path."
        )
    if address.passwords and not address.user:
        raise UserError(f"A password needs a user. Give the address as {address.scheme}://user@host/path.")
    if fingerprint and address.scheme in ("rtsp", "http"):
        raise UserError(
            f"{address.scheme}:// has no certificate to check. Give {address.scheme}s://, or no camera-fingerprint."
        )
    if fingerprint and decoder == "gstreamer":
        raise UserError("GStreamer cannot check a certificate by its fingerprint. Give --decoder ffmpeg.")
    if decoder != "gstreamer":  # only FFmpeg tells of damage
        return Plan(str(address), tuple(address.urls()), "FFMPEG", fingerprint=fingerprint)
    rtsp = address.scheme.startswith("rtsp")
    hardware = rtsp and is_jetson() and has_element("nvv4l2decoder")
    source = "rtspsrc protocols=tcp latency=100" if rtsp else "souphttpsrc is-live=true"
    unpack = "application/x-rtp,media=video ! parsebin" if rtsp else "multipartdemux"
    decode = f"nvv4l2decoder ! {_FROM_NVMM}" if hardware else "decodebin"
    location = _quoted(f"{address.scheme}://{address.place}")
    logins = [f" user-id={_quoted(address.user)} user-pw={_quoted(revealed(word))}" for word in address.passwords] or [
        ""
    ]
    return _gstreamer(
        str(address), *(f"{source} location={location}{x} ! {unpack} ! {decode} ! {_SINK}" for x in logins)
    )


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _gstreamer(name: str, *pipelines: str) -> Plan:
    if (python := gstreamer_python()) is None:
        raise UserError(
            f"{name} needs an OpenCV with GStreamer, which PyPI's lacks. Run `apt install python3-opencv`; "
            "a Jetson's comes with JetPack."
        )
    return Plan(name, tuple(map(Secret, pipelines)), "GSTREAMER", python)


@cache
def gstreamer_python() -> str | None:
    """Ours or else the system's, whichever has an OpenCV with GStreamer."""
    return next((python for python in _PYTHONS if _succeeds(python, "-c", _HAS_GSTREAMER)), None)


def has_element(name: str) -> bool:
    return _succeeds("gst-inspect-1.0", "--exists", name)


def _succeeds(*command: str) -> bool:
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).returncode == 0
