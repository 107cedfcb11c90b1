"""The program that holds a camera open. It is run by path, perhaps by another Python, which may have only OpenCV.

It reads one line of JSON: what to open. Each byte after that asks for the newest frame, and the end of its input
releases the camera. Each answer is a line of JSON, which a frame's RGB bytes follow. If the byte was `=`, the answer
may instead say that the last picture is `repeated`.

A reader makes one visit to the camera, and yields dictionaries: a frame's facts, with `rgb` to call if it is wanted; a
count of frames `undecoded`; word that it is `busy`; or the `trouble` that ends the visit. If the facts say `encoded`,
`rgb` gives the bytes of an image file. They may say when it was `taken`, by `time.monotonic`; how many seconds it
`lasts` before it is too old to give; how many frames were `dropped` before it; and, by a call, whether it `repeats`.
"""

import json
import math
import os
import sys
import threading
import time
from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import Any, BinaryIO

_ATTEMPTS = 100  # then a new process takes over, in case failing leaks
_KEYFRAME_S = 4.0
_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.0)
_REFUSED = "the camera refuses the user or the password"
_UNKNOWN_HOST = "the host's name is unknown"
_CAUSES = {
    "unauthorized": _REFUSED,
    "forbidden": _REFUSED,
    "404 not found": "the camera has no stream at that path",
    "connection refused": "the connection is refused",
    "no route to host": "there is no route to the host",
    "network is unreachable": "the network is unreachable",
    "failed to resolve": _UNKNOWN_HOST,
    "not known": _UNKNOWN_HOST,
    "name resolution": _UNKNOWN_HOST,
    "no address associated": _UNKNOWN_HOST,
    "timed out": "nothing answers at that address",
    "unacceptable tls certificate": "its certificate is not trusted",
    "failed to acquire camera": "another program is using the camera",
    "no cameras available": "libcamera finds no camera module",
    "no element": "GStreamer lacks an element of the pipeline",
    "syntax error": "GStreamer cannot parse the pipeline",
    "could not link": "GStreamer cannot link the pipeline's elements",
}


class _Grabber:
    def __init__(self, plan: dict[str, Any], answers: BinaryIO) -> None:
        self._plan, self._answers, self._sending = plan, answers, threading.Lock()
        self._newest: dict[str, Any] | None = None
        self._changed = threading.Condition()
        self._asked = self._may_repeat = self._ending = False
        self._cause, self._number, self._undecoded = "", 0, 0
        self._trouble: dict[str, Any] = {}

    def run(self) -> None:
        threading.Thread(target=self._answer, daemon=True).start()
        choices = list(range(len(self._plan["targets"])))
        for attempt in range(_ATTEMPTS):
            troubles = {}
            for choice in choices:
                self._cause, self._trouble = "", {}
                if self._visit(choice):
                    if self._trouble:
                        self._send({**self._trouble, "ended": True})
                    return
                time.sleep(0.05)  # for the log to be read
                cause = self._cause or "it does not answer with a picture"
                troubles[choice] = self._trouble or {"trouble": cause, "refused": cause == _REFUSED}
            last = choices[-1]
            choices = [choice for choice in choices if not troubles[choice].get("refused")]  # each only once
            self._send(troubles[choices[-1] if choices else last])
            if not choices:
                return
            time.sleep(_PAUSES[min(attempt, len(_PAUSES) - 1)])
            if self._ending:
                return

    def _wait_until_wanted(self) -> bool:
        """False if the camera is to be released."""
        with self._changed:
            self._changed.wait_for(lambda: self._ending or (self._asked and not self._newest))
        return not self._ending

    def _visit(self, choice: int) -> int:
        """Open the camera, and read until it stops. Returns the number of frames, with those that did not decode."""
        target, count = self._plan["targets"][choice], 0
        if self._plan["backend"] == "FFMPEG":
            sys.modules["cv2"] = None  # type: ignore[assignment]  # or the package loads it, for a window's sake
            from edgeunidg.streams.sources.connection import visit

            reader = visit(target, self._plan, self._wait_until_wanted)
        else:
            reader = _read_with_opencv(target, self._plan)
        with closing(reader):
            for found in reader:
                with self._changed:
                    if "rgb" in found:
                        count, self._number = count + 1, self._number + 1 + found.get("dropped", 0)
                        self._newest = {**found, "choice": choice, "number": self._number, "at": time.monotonic()}
                    elif "undecoded" in found:
                        count, self._undecoded = count + found["undecoded"], self._undecoded + found["undecoded"]
                    elif "trouble" in found:
                        self._trouble = found
                    self._changed.notify_all()
                if "busy" in found and self._asked:
                    self._send(found)
                del found  # with its picture
                if self._ending:
                    break
        return count

    def _answer(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._asked and (self._newest or self._undecoded))
                facts, undecoded = self._newest, self._undecoded
                if facts and time.monotonic() - facts["at"] > facts.pop("lasts", math.inf):
                    facts = None
                self._newest, self._undecoded, self._asked = None, 0, not facts
            if undecoded:
                self._send({"undecoded": undecoded})
            if facts:
                self._send_frame(facts)

    def _send_frame(self, facts: dict[str, Any]) -> None:
        convert, repeats = facts.pop("rgb"), facts.pop("repeats", None)
        rgb = None if repeats and repeats(self._may_repeat) else convert()
        now = time.monotonic()
        facts |= {"waited": now - facts["at"], "age": now - facts.get("taken", facts["at"])}
        if rgb is None:
            self._send({**facts, "repeated": True})
        else:
            self._send({**facts, "shape": rgb.shape}, rgb.data)

    def _send(self, message: dict[str, Any], pixels: Any = b"") -> None:
        with self._sending:
            self._answers.write(json.dumps(message).encode() + b"\n")
            self._answers.write(pixels)
            self._answers.flush()

    def listen(self) -> None:
        while question := os.read(0, 1):
            with self._changed:
                self._asked, self._may_repeat = True, question == b"="
                self._changed.notify_all()
        with self._changed:
            self._ending = True
            self._changed.notify_all()
        time.sleep(3)  # a CSI camera that is not released cannot be opened again; one that hangs never will be
        os._exit(0)

    def watch_log(self, log: int) -> None:
        """The libraries' messages hold the password, so they go no further. Known ones are put in our own words."""
        while text := os.read(log, 65536).decode(errors="replace").lower():
            self._cause = next((cause for sign, cause in _CAUSES.items() if sign in text), self._cause)


def _read_with_opencv(target: str | int, plan: dict[str, Any]) -> Generator[dict[str, Any], None, None]:
    """For local cameras and GStreamer. It does not tell of damage."""
    import cv2

    def rgb(image: Any) -> Any:
        grey = image.ndim == 2 or image.shape[2] == 1
        image = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if grey else cv2.COLOR_BGR2RGB)
        return image if image.itemsize == 1 else cv2.convertScaleAbs(image, alpha=1 / 257)

    capture = cv2.VideoCapture(target, getattr(cv2, f"CAP_{plan['backend']}"))
    try:
        if capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > plan["max_pixels"]:
            yield {"trouble": f"its frames are over {plan['max_pixels'] // 10**6} megapixels"}
            return
        facts = {"fps": capture.get(cv2.CAP_PROP_FPS), "segmented": False, "damaged": False}
        settled = time.monotonic() + _KEYFRAME_S
        while capture.isOpened() and (image := capture.read()[1]) is not None:
            if time.monotonic() >= settled or not _is_filler(image):
                settled = 0.0
                yield {**facts, "rgb": partial(rgb, image)}
    finally:
        capture.release()


def _is_filler(image: Any) -> bool:
    """Joining a stream between two keyframes, some decoders paint what they have not seen in flat grey."""
    sample = image[::8, ::8]
    return ((sample >= 127) & (sample <= 131)).reshape(*sample.shape[:2], -1).all(2).mean() > 0.3


def _main() -> None:
    answers, (log, logged) = os.fdopen(os.dup(1), "wb"), os.pipe()
    for descriptor in (1, 2):
        os.dup2(logged, descriptor)
    line = b""
    while not line.endswith(b"\n"):
        line += os.read(0, 1) or sys.exit()
    grabber = _Grabber(json.loads(line), answers)
    threading.Thread(target=grabber.listen, daemon=True).start()
    threading.Thread(target=grabber.watch_log, args=(log,), daemon=True).start()
    try:
        grabber.run()
    finally:
        os._exit(0)


if __name__ == "__main__":
    _main()
