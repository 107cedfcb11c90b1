"""The frames of a camera that hangs upside down or sideways."""

from dataclasses import replace

from edgeunidg.pictures.opencv import opencv
from edgeunidg.streams.sources.source import Prepare, Sample
from edgeunidg.types import Box, Pixels


class Turning:
    """Turns samples that have not been prepared, and prepares them."""

    def __init__(self, degrees: int, prepare: Prepare) -> None:
        cv2, self._prepare = opencv(), prepare
        self._code = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}[degrees]
        self._last: Pixels | None = None

    def __call__(self, sample: Sample) -> Sample:
        if sample.repeated and self._last is not None:
            return replace(sample, frame=replace(sample.frame, image=self._last), pixels=self._last)
        turned = opencv().rotate(sample.frame.image, self._code)
        self._last = turned if sample.keyframe else None  # only a video's pictures are repeated
        return replace(sample, frame=replace(sample.frame, image=turned), pixels=self._prepare(turned))


def turned_box(box: Box, degrees: int) -> Box:
    """Where a box, in shares of the frame, lies once the frame is turned clockwise."""
    x, y, width, height = box
    for _ in range(degrees // 90 % 4):
        x, y, width, height = 1 - y - height, x, height, width
    return x, y, width, height
