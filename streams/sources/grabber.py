"""The program that holds a camera open. It is run by path, perhaps by another Python, and so imports only OpenCV.

It reads one line of JSON: what to open. Each byte after that asks for the newest frame, and the end of its input
releases the camera. Each answer is a line of JSON, which a frame's RGB bytes follow.
"""

import json
import os
import sys
import threading
import time
from typing import Any, BinaryIO

_ATTEMPTS = 100  # then a new process takes over, in case failing leaks
_KEYFRAME_S = 4.0
_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.0)
_CAUSES = {
    "unauthorized": "the camera refuses the user or the password",
    "forbidden": "the camera refuses the user or the password",
    "404 not found": "the camera has no stream at that path",
    "connection refused": "the connection is refused",
    "no route to host": "there is no route to the host",
    "network is unreachable": "the network is unreachable",
    "failed to resolve": "the host's name is unknown",
    "no element": "GStreamer lacks an element of the pipeline",
    "syntax error": "GStreamer cannot parse the pipeline",
    "could not link": "GStreamer cannot link the pipeline's elements",
}


class _Grabber:
    def __init__(self, plan: dict[str, Any], answers: BinaryIO) -> None:
        self._plan, self._answers, self._sending = plan, answers, threading.Lock()
        self._newest: tuple[Any, dict[str, Any]] | None = None
        self._changed = threading.Condition()
        self._asked = self._ending = False
        self._cause = ""

    def run(self) -> None:
        import cv2

        self._cv2: Any = cv2
        threading.Thread(target=self._answer, daemon=True).start()
        for attempt in range(_ATTEMPTS):
            self._cause = ""
            choice = attempt % len(self._plan["targets"])
            capture = self._open(self._plan["targets"][choice])
            try:
                if capture.isOpened() and self._read(capture, choice):
                    return
            finally:
                capture.release()
            time.sleep(0.05)  # for the log to be read
            if choice == len(self._plan["targets"]) - 1:
                self._send({"trouble": self._cause or "it does not answer with a picture"})
            time.sleep(_PAUSES[min(attempt, len(_PAUSES) - 1)])
            if self._ending:
                return

    def _open(self, target: str | int) -> Any:
        cv2, backend = self._cv2, self._plan["backend"]
        if backend != "FFMPEG":
            return cv2.VideoCapture(target, getattr(cv2, f"CAP_{backend}"))
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, int(1000 * self._plan["open_seconds"])]
        limits += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, int(1000 * self._plan["open_seconds"])]
        return cv2.VideoCapture(target, cv2.CAP_FFMPEG, limits)

    def _read(self, capture: Any, choice: int) -> bool:
        """Until the camera stops. Whether it gave any frame."""
        cv2, count = self._cv2, 0
        if capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > self._plan["max_pixels"]:
            self._cause = f"its frames are over {self._plan['max_pixels'] // 10**6} megapixels"
            return False
        facts = {"fps": capture.get(cv2.CAP_PROP_FPS), "choice": choice}
        settled = time.monotonic() + _KEYFRAME_S
        while not self._ending and (image := capture.read()[1]) is not None:
            if not count and time.monotonic() < settled and _is_filler(image):
                continue
            count += 1
            with self._changed:
                self._newest = image, {**facts, "number": count, "at": time.monotonic()}
                self._changed.notify()
        return count > 0

    def _answer(self) -> None:
        cv2 = self._cv2
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._asked and self._newest)
                assert self._newest is not None
                (image, facts), self._newest, self._asked = self._newest, None, False
            grey = image.ndim == 2 or image.shape[2] == 1
            rgb = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if grey else cv2.COLOR_BGR2RGB)
            rgb = rgb if rgb.itemsize == 1 else cv2.convertScaleAbs(rgb, alpha=1 / 257)
            self._send({**facts, "shape": rgb.shape, "age": time.monotonic() - facts["at"]}, rgb.data)

    def _send(self, message: dict[str, Any], pixels: Any = b"") -> None:
        with self._sending:
            self._answers.write(json.dumps(message).encode() + b"\n")
            self._answers.write(pixels)
            self._answers.flush()

    def listen(self) -> None:
        while os.read(0, 1):
            with self._changed:
                self._asked = True
                self._changed.notify()
        self._ending = True
        time.sleep(3)  # a CSI camera that is not released cannot be opened again; one that hangs never will be
        os._exit(0)

    def watch_log(self, log: int) -> None:
        """The libraries' messages hold the password, so they go no further. Known ones are put in our own words."""
        while text := os.read(log, 65536).decode(errors="replace").lower():
            self._cause = next((cause for sign, cause in _CAUSES.items() if sign in text), self._cause)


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
