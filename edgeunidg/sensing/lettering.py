"""Whether a plain ground bears a message, such as "no device", rather than a display, lamps or a drawing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.captions import without_captions
from edgeunidg.pictures.opencv import opencv
from edgeunidg.types import Box, Pixels

_LONGEST, _LEAST_HEIGHT = 1280, 5  # pixels: of the picture as it is read, and of a letter
_FAINT = 20  # grey levels from the ground
_BLUR = 4.0  # faint pixels for each of ink: with more, the ink lies on something else than the ground
_MOST_MARKS = 200
_LETTERS, _BENT = 6, 3  # in a line, and the marks among them that are not bars or dots
_WIDTH = 0.8  # of a letter, by its height
_CONVEX, _LAMP = 0.88, 0.35  # a mark's area: as a share of its hull's, and of the square on a letter's height
_DENSE, _CLEAR = 0.12, 0.7  # a line's ink: as a share of its box, and of all the ink in and near that
_TALLER = 1.8
_FILLS = 0.25  # of a region's height


class _Marks(NamedTuple):
    """The connected parts of a mask."""

    labels: NDArray[np.int32]
    """For each pixel, 1 more than the index of its mark."""
    starts: NDArray[np.int32]
    sizes: NDArray[np.int32]
    """Both across and down."""
    areas: NDArray[np.int32]

    @classmethod
    def of(cls, mask: NDArray[np.bool_]) -> "_Marks":
        _, labels, facts, _ = opencv().connectedComponentsWithStats(mask.view(np.uint8))
        return cls(labels, facts[1:, :2], facts[1:, 2:4], facts[1:, 4])

    def is_convex(self, index: int) -> bool:
        cv2, (x, y), (w, h) = opencv(), self.starts[index], self.sizes[index]
        mark = (self.labels[y : y + h, x : x + w] == index + 1).view(np.uint8)
        hull = cv2.fillConvexPoly(mark.copy(), cv2.convexHull(cv2.findNonZero(mark)), 1)
        return bool(self.areas[index] >= _CONVEX * hull.sum())


def message_ink(image: Pixels, regions: Sequence[Box]) -> int:
    """How much ink the message between the captions has, or 0 if there is none. Most of the image must be one shade."""
    cv2, grey = opencv(), opencv().cvtColor(image, opencv().COLOR_RGB2GRAY)
    while max(grey.shape) > _LONGEST and min(grey.shape) > 1:
        grey = cv2.resize(grey, (grey.shape[1] // 2, len(grey) // 2), interpolation=cv2.INTER_AREA)
    middle = without_captions(grey)
    contrast = cv2.absdiff(middle, float(np.median(middle[::8, ::8])))
    left, top, width, height = cv2.boundingRect((contrast > _FAINT).view(np.uint8))
    if not width:
        return 0
    contrast = contrast[top : top + height, left : left + width]
    faint, ink = contrast > _FAINT, contrast > max(_FAINT, contrast.max() // 2)
    marks = _Marks.of(ink)
    if faint.sum() > _BLUR * ink.sum() or len(marks.areas) > _MOST_MARKS or not (size := _letter_height(marks)):
        return 0
    origin, scale = (left, top + (len(grey) - len(middle)) // 2), grey.shape[::-1]
    boxes = [np.reshape(box, (2, 2)) * scale - (origin, (0, 0)) for box in regions]
    return 0 if _is_legend(_Marks.of(faint), size) or _is_read(marks, size, boxes) else int(ink.sum())


def _letter_height(marks: _Marks) -> int:
    """In the tallest line of letters, or 0 if there is none."""
    heights = marks.sizes[:, 1]
    middles = marks.starts[:, 1] + heights / 2
    for height, middle in sorted(zip(heights.tolist(), middles.tolist(), strict=True), reverse=True):
        line = (abs(middles - middle) < height / 3) & (heights <= height) & (2 * heights > height)
        if height >= _LEAST_HEIGHT and _is_text(marks, np.flatnonzero(line), height):
            return height
    return 0


def _is_text(marks: _Marks, line: NDArray[np.intp], height: int) -> bool:
    """Small letters may have run together."""
    if np.maximum(1, marks.sizes[line, 0] // (_WIDTH * height)).sum() < _LETTERS:
        return False
    start, end = marks.starts[line].min(0), (marks.starts + marks.sizes)[line].max(0)
    (left, top), (right, bottom) = (start - (height, height // 3)).clip(0), end + np.array([height, height // 3])
    near = np.count_nonzero(marks.labels[top:bottom, left:right])
    stands_out = marks.areas[line].sum() >= max(_DENSE * (end - start).prod(), _CLEAR * near)
    return bool(stands_out) and sum(not marks.is_convex(x) for x in line) >= _BENT


def _is_legend(things: _Marks, letter: int) -> bool:
    """Whether the letters stand beside a lamp, a display's segment or a larger figure. An icon is none of those."""
    widths, heights = things.sizes.T
    if ((heights >= _TALLER * letter) & (widths <= _WIDTH * heights)).any():
        return True
    large = (things.areas >= _LAMP * letter**2) & (things.sizes.max(1) >= letter)
    run_together = (abs(heights - letter) <= max(3, letter / 3)) & (widths > _TALLER * heights)
    return any(map(things.is_convex, np.flatnonzero(large & ~run_together).tolist()))


def _is_read(marks: _Marks, letter: int, regions: Sequence[NDArray[np.float64]]) -> bool:
    """Whether the regions, each a start and a size, are drawn around single figures. A card takes no heed of them."""
    (widths, heights), ends, read = marks.sizes.T, marks.starts + marks.sizes, False
    for start, size in regions:
        shared = (np.minimum(ends, start + size) - np.maximum(marks.starts, start)).clip(0).prod(1) / (widths * heights)
        held = (shared > 1 / 3) & (2 * heights > letter)
        if held.sum() > 1:
            return False
        read |= (held & (shared > 0.9) & (heights >= _FILLS * size[1]) & (widths <= heights)).any()
    return bool(read)
