"""A Raspberry Pi's camera module, through libcamera's `rpicam-vid`, which comes with Raspberry Pi OS."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

PROGRAM = "rpicam-vid"
_OPTIONS = "--timeout 0 --nopreview --width 1280 --height 720 --framerate 10 --codec mjpeg --quality 90 --flush"


def camera_modules() -> list[int]:
    """The numbers of those that are connected. The program leaves USB cameras out."""
    if shutil.which(PROGRAM):
        with suppress(subprocess.TimeoutExpired):
            listed = subprocess.run([PROGRAM, "--list-cameras"], capture_output=True, timeout=20)
            return [int(number) for number in re.findall(rb"(?m)^(\d+) : ", listed.stdout + listed.stderr)]
    return []


@contextmanager
def filming(number: int) -> Iterator[IO[bytes]]:
    """Gives MJPEG. Should this process be killed, the program ends at its next write."""
    command = [PROGRAM, "--camera", str(number), *_OPTIONS.split(), "--output", "-"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout
        try:
            yield process.stdout
        finally:
            process.terminate()
