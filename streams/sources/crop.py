"""A part of each frame."""

from typing import NamedTuple

import numpy as np

from edgeunidg.errors import UserError
from edgeunidg.pictures.opencv import opencv
from edgeunidg.types import Box, Pixels

WHOLE: Box = (0, 0, 1, 1)


class Outline(NamedTuple):
    """A box in shares of the frame, turned clockwise about its centre by so many degrees."""

    box: Box
    turn: float = 0.0

    @property
    def centre(self) -> tuple[float, float]:
        x, y, w, h = self.box
        return x + w / 2, y + h / 2

    @property
    def visible(self) -> float:
        """The share of it that is within the frame."""
        x, y, w, h = self.box
        return max(0, min(1, x + w) - max(0, x)) * max(0, min(1, y + h) - max(0, y)) / (w * h)

    def cut(self, image: Pixels) -> Pixels:
        """It is upright, and may be a view of the image. Beyond the frame, the outermost pixels are repeated."""
        height, width = image.shape[:2]
        x, y, w, h = self.box
        left, top = min(round(x * width), width - 1), min(round(y * height), height - 1)
        right, bottom = max(round((x + w) * width), left + 1), max(round((y + h) * height), top + 1)
        if not self.turn and min(left, top) >= 0 and right <= width and bottom <= height:
            return image[top:bottom, left:right]
        cv2, size = opencv(), (max(1, round(w * width)), max(1, round(h * height)))
        middle = (np.array(size) - 1) / 2
        matrix = cv2.getRotationMatrix2D(middle.tolist(), -self.turn, 1)
        matrix[:, 2] += np.multiply(self.centre, (width, height)) - 0.5 - middle
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


class Crop:
    """In shares of the frame or in pixels of the first, so that it shows the same scene at any resolution."""

    def __init__(self, box: Box | None, region: str | None = None) -> None:
        self.box, self._region = box, region
        self.in_pixels = max(box or WHOLE) > 1
        self._outline = None if self.in_pixels else Outline(box or WHOLE)

    def __str__(self) -> str:
        return ",".join(f"{number:g}" for number in self.box or WHOLE)

    def __call__(self, image: Pixels) -> Pixels:
        return self.outline(image).cut(image)

    def outline(self, image: Pixels) -> Outline:
        if self._outline is None:
            height, width = image.shape[:2]
            x, y, w, h = self.box or WHOLE
            if x + w > width or y + h > height:
                raise UserError(
                    f"The crop{f' of {self._region}' if self._region else ''} reaches outside the frame, which is "
                    f"{width} x {height}. Its numbers are left,top,width,height, in pixels. If the camera's "
                    "resolution has changed, set it back, or give the crop in shares of the frame."
                )
            self._outline = Outline((x / width, y / height, w / width, h / height))
        return self._outline
