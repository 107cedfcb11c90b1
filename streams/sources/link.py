"""Talking to the process that holds a camera open.

A read in FFmpeg or OpenCV can hang beyond any timeout, leak or crash, and its log shows the password. A process can be
killed, takes its leaks with it, and has a log of its own.
"""

import json
import os
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgeunidg.pictures.decoding import MAX_PIXELS
from edgeunidg.secret import Secret, revealed

_RELEASE_S = 2.0


@dataclass(frozen=True)
class Plan:
    """How to open a camera."""

    name: str
    """Safe to show."""
    targets: tuple[Secret | str | int, ...]
    """Tried in turn."""
    backend: str
    python: str = sys.executable
    local: bool = False
    """Whether it is a device of this machine."""
    fingerprint: str | None = None
    """Of the one certificate to take. Without it, the system's authorities decide."""


class Link:
    def __init__(self, plan: Plan, open_seconds: float, interval: float = 0.0) -> None:
        """`interval` is the seconds between the frames that will be asked for."""
        # Our own quiet settings would hide the causes that the grabber looks for, and no secret is its business.
        hidden = ("OPENCV_LOG_LEVEL", "OPENCV_FFMPEG_LOGLEVEL", "EDGEUNIDG_")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
        if plan.backend == "FFMPEG":  # it imports this package, from wherever we did
            environment["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
        self._process: Any = subprocess.Popen(
            [plan.python, "-u", str(Path(__file__).with_name("grabber.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        self._answers: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, name="edgeunidg-camera", daemon=True)
        self._reader.start()
        limits = {"open_seconds": open_seconds, "max_pixels": MAX_PIXELS, "fingerprint": plan.fingerprint}
        targets = [target if isinstance(target, int) else revealed(target) for target in plan.targets]
        order = {"targets": targets, "backend": plan.backend, "interval": interval, **limits}
        self._write(json.dumps(order).encode() + b"\n")

    def ask(self, *, may_repeat: bool = False) -> None:
        """For the newest frame, or else the next."""
        self._write(b"=" if may_repeat else b"?")

    def answer(self, seconds: float) -> dict[str, Any] | None:
        """One with an `image`, a count of frames `undecoded`, or `trouble`, which is final if it has `ended`."""
        try:
            return self._answers.get(timeout=seconds)
        except queue.Empty:
            return None

    def close(self, *, gently: bool) -> None:
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_RELEASE_S * gently)
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # a stuck driver can make a process unkillable
            self._process.wait(_RELEASE_S)
        self._reader.join(_RELEASE_S)

    def _write(self, content: bytes) -> None:
        with suppress(OSError):  # its death shows in the answers
            self._process.stdin.write(content)
            self._process.stdin.flush()

    def _read(self) -> None:
        image = None
        with self._process.stdout as pipe, suppress(OSError, ValueError):
            for line in pipe:
                message = json.loads(line)
                if "shape" in message:
                    del image  # before the next is made
                    image = np.empty(message["shape"], np.uint8)
                    if pipe.readinto(image.data) < image.nbytes:
                        break
                if "number" in message:
                    message["image"] = image
                self._answers.put(message)
        self._answers.put({"trouble": "the stream ended", "ended": True})
