"""Frames with their labels on them, and a window to show them in."""

import subprocess
import sys
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgeunidg.errors import UserError
from edgeunidg.streams.opencv import opencv
from edgeunidg.types import Pixels, Prediction

_MIN_WIDTH, _MAX_SIDE = 320, 1920


class Window:
    """Q, Esc or closing it sets `dismissed`."""

    _TITLE = "edgeunidg"

    def __init__(self) -> None:
        self._cv2 = opencv()
        # Without a display, OpenCV's Qt aborts the whole process, so another process tries first.
        probe = subprocess.run([sys.executable, "-c", "import cv2; cv2.namedWindow('_')"], capture_output=True)
        if probe.returncode:
            raise UserError(
                "--show cannot open a window: there is no display, or OpenCV is a headless build. "
                "Use --video FILE instead."
            )
        self._was_visible = self.dismissed = False

    def write(self, prediction: Prediction) -> None:
        cv2 = self._cv2
        cv2.imshow(self._TITLE, annotate(prediction, canvas_size(prediction.frame.image)))
        key = cv2.waitKey(1) & 0xFF
        try:
            visible = cv2.getWindowProperty(self._TITLE, cv2.WND_PROP_VISIBLE) >= 1
        except cv2.error:
            visible = False
        self.dismissed |= key in (ord("q"), ord("Q"), 27) or (self._was_visible and not visible)
        self._was_visible |= visible

    def close(self) -> None:
        self._cv2.destroyAllWindows()


def canvas_size(image: Pixels) -> tuple[int, int]:
    """Large enough to read, and even, as codecs need."""
    height, width = image.shape[:2]
    scale = min(max(1, _MIN_WIDTH / width), _MAX_SIDE / max(height, width))
    return max(_MIN_WIDTH, round(width * scale / 2) * 2), max(64, round(height * scale / 2) * 2)


def annotate(prediction: Prediction, size: tuple[int, int]) -> Pixels:
    """BGR, for OpenCV."""
    cv2, image, (width, height) = opencv(), prediction.frame.image, size
    scale = min(width / image.shape[1], height / image.shape[0])
    w, h = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    left, top = (width - w) // 2, (height - h) // 2
    canvas = np.zeros((height, width, 3), np.uint8)
    canvas[top : top + h, left : left + w] = cv2.resize(image, (w, h))[..., ::-1]
    text = f"{prediction.label}  {prediction.confidence:.0%}"
    if prediction.frozen_label is not None:
        text += f"   (frozen: {prediction.frozen_label})"
    caption = _caption(text, max(16, width // 36))[:height, :width]
    canvas[: caption.shape[0], : caption.shape[1]] = caption[..., None]
    return canvas


@lru_cache(maxsize=256)
def _caption(text: str, size: int) -> Pixels:
    font, text = _font(size), " ".join(text.split())
    image = Image.new("L", (round(font.getlength(text)) + size, size * 3 // 2), 24)
    ImageDraw.Draw(image).text((size // 2, size // 6), text, fill=255, font=font)
    return np.asarray(image)


@lru_cache(maxsize=8)
def _font(size: int) -> Any:
    """matplotlib's DejaVu has the accents and alphabets that OpenCV's and Pillow's own fonts lack."""
    package = find_spec("matplotlib")
    path = Path((package and package.origin) or ".").parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(path, size) if path.is_file() else ImageFont.load_default(size)
