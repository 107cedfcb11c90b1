"""Frames with their labels on them."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgeunidg.pictures.opencv import opencv
from edgeunidg.types import Pixels, Prediction, Scene

_MIN_WIDTH, _MAX_SIDE = 320, 1920
_DARK = (24, 24, 24)
_COLOURS = ((80, 150, 0), (30, 80, 220), (220, 120, 20), (0, 130, 160), (200, 60, 150), (150, 140, 0), (120, 50, 210))
"""BGR, and dark enough for white text."""


def canvas_size(image: Pixels) -> tuple[int, int]:
    """Large enough to read, and even, as codecs need."""
    height, width = image.shape[:2]
    scale = min(max(1, _MIN_WIDTH / width), _MAX_SIDE / max(height, width))
    return max(_MIN_WIDTH, round(width * scale / 2) * 2), max(64, round(height * scale / 2) * 2)


class Overlay:
    """A named region gets a box in its label's colour. Any other label is a caption in the corner."""

    def __init__(self) -> None:
        self._colours: dict[str, tuple[int, int, int]] = {}

    def __call__(self, scene: Scene, size: tuple[int, int]) -> Pixels:
        """BGR, for OpenCV."""
        cv2, image, (width, height) = opencv(), scene.frame.image, size
        scale = min(width / image.shape[1], height / image.shape[0])
        w, h = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
        left, top = (width - w) // 2, (height - h) // 2
        canvas = np.zeros((height, width, 3), np.uint8)
        canvas[top : top + h, left : left + w] = cv2.resize(image, (w, h))[..., ::-1]
        captions = []
        for p in scene.predictions:
            if p.region is None:
                captions.append((_caption(_summary(p), max(16, width // 36), _DARK), 0, 0))
                continue
            colour = self._colours.setdefault(p.label, _COLOURS[len(self._colours) % len(_COLOURS)])
            x, y, across, down = (round(n) for n in np.multiply(scene.boxes[p.region], (w, h, w, h)))
            cv2.rectangle(canvas, (left + x, top + y, max(1, across), max(1, down)), colour, 2)
            points = min(max(9, across // 10), max(11, width // 60))
            for line, text in enumerate((p.region, f"{p.label} {p.confidence:.0%}")):
                caption = _caption(text, points, colour)
                captions.append((caption, left + x, top + y + line * len(caption)))
        for caption, x, y in captions:  # over every box
            x, y = max(0, min(x, width - caption.shape[1])), max(0, min(y, height - len(caption)))
            canvas[y : y + len(caption), x : x + caption.shape[1]] = caption[:height, :width]
        return canvas


def _summary(prediction: Prediction) -> str:
    frozen = "" if prediction.frozen_label is None else f" (frozen: {prediction.frozen_label})"
    return f"{prediction.label} {prediction.confidence:.0%}{frozen}"


@lru_cache(maxsize=1024)
def _caption(text: str, size: int, colour: tuple[int, int, int]) -> Pixels:
    font, text = _font(size), " ".join(text.split())
    image = Image.new("RGB", (round(font.getlength(text)) + size // 2, size * 4 // 3), colour)
    ImageDraw.Draw(image).text((size // 4, size // 12), text, fill="white", font=font)
    return np.asarray(image)


@lru_cache(maxsize=32)
def _font(size: int) -> Any:
    """matplotlib's DejaVu has the accents and alphabets that OpenCV's and Pillow's own fonts lack."""
    package = find_spec("matplotlib")
    path = Path((package and package.origin) or ".").parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(path, size) if path.is_file() else ImageFont.load_default(size)
