"""A window for each camera."""

import queue
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress

from edgeunidg.errors import UserError
from edgeunidg.pictures.opencv import opencv
from edgeunidg.streams.sinks.overlay import Overlay, canvas_size
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Scene


class Window(Sink):
    """`write` only hands a scene over, as some systems let none but the main thread draw. That calls `show`."""

    slow = False

    def __init__(self, live: bool) -> None:
        self._cv2 = opencv()
        # Without a display, OpenCV's Qt aborts the whole process, so another process tries first.
        probe = subprocess.run([sys.executable, "-c", "import cv2; cv2.namedWindow('_')"], capture_output=True)
        if probe.returncode:
            raise UserError(
                "--show cannot open a window: there is no display, or OpenCV is a headless build. "
                "Use --video FILE instead."
            )
        self._patience = 0.0 if live else 0.2
        self._waiting: dict[str | None, queue.Queue[Scene]] = defaultdict(lambda: queue.Queue(1))
        self._overlay, self._was_visible = Overlay(), dict[str, bool]()

    def write(self, item: Scene | Event) -> None:
        if isinstance(item, Scene):
            with suppress(queue.Full):
                self._waiting[item.camera].put(item, timeout=self._patience)

    def show(self) -> bool:
        """Draw what has come. False once Q or Esc has been pressed, or a window has been closed."""
        cv2 = self._cv2
        for camera, waiting in list(self._waiting.items()):
            if not waiting.empty():
                scene, title = waiting.get(), f"edgeunidg: {camera}" if camera else "edgeunidg"
                cv2.imshow(title, self._overlay(scene, canvas_size(scene.frame.image)))
                self._was_visible.setdefault(title, False)
        if self._was_visible and cv2.waitKey(1) & 0xFF in (ord("q"), ord("Q"), 27):
            return False
        for title, was_visible in self._was_visible.items():
            self._was_visible[title] = False
            with suppress(cv2.error):
                self._was_visible[title] = cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) >= 1
            if was_visible and not self._was_visible[title]:
                return False
        return True

    def close(self) -> None:
        self._cv2.destroyAllWindows()
