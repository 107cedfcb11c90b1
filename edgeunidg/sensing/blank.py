"""Pictures that show nothing: a covered lens, a dead input's snow, and the card that a recorder puts in its place."""

from collections.abc import Sequence

import numpy as np

from edgeunidg.pictures.captions import without_captions
from edgeunidg.pictures.opencv import opencv
from edgeunidg.pictures.signature import COARSE, VISIBLE
from edgeunidg.sensing.lettering import message_ink
from edgeunidg.types import Box, Floats, Pixels

_SAMPLES, _CELL = 256, 4  # pixels read along the longer side, and along a cell
_REACH = 3  # cells: shading that is straight over this distance, such as a lens's vignette, is no detail
_FAINT = 2.5  # grey levels
_CHANCE, _NOISIEST = 5.0, 4.0  # times the mean, which is taken for noise up to so many grey levels
_BLOCKY = 2.0  # times as much ends a blank stretch, as a codec makes a few blocks of noise stand out
_CARD, _SCENE = 0.7, 0.4  # of the cells that are plain
_ALIKE = 0.9  # the correlation of two pictures of one view
_CUT = 2  # frames, within which a card takes the scene's place
_SAME_INK = 0.1  # a message that wanders keeps its ink, but for this share
_FOLDER = 2  # pictures in a row that are each unlike the last are no camera's
_SNOW = 12  # grey levels from its mean, for most of its pixels
_GRAINS, _WHITE = 100, 0.2  # down the picture, at the fewest, and the greatest correlation between two of them
_DARK, _STIRRED, _ROUNDING = 32, 12, 3  # grey levels


def is_one_colour(cutout: Pixels) -> bool:
    """A part of a scene may well have nothing but shading, so that does not make it blank."""
    cv2 = opencv()
    while min(cutout.shape[:2]) >= 4 * COARSE:  # halving is by far the fastest
        cutout = cv2.resize(cutout, (cutout.shape[1] // 2, len(cutout) // 2), interpolation=cv2.INTER_AREA)
    cells = cv2.resize(cutout, (COARSE, COARSE), interpolation=cv2.INTER_AREA)
    return bool(cv2.meanStdDev(cells)[1].max() <= VISIBLE)


def cells_of(image: Pixels) -> Floats:
    """The mean colours of a grid, from a sample of the pixels. It has enough cells for `is_flat`."""
    cv2, step = opencv(), max(1, max(image.shape) / _SAMPLES)
    rows, columns = (max(2 * _REACH + 1, int(side / step / _CELL)) for side in image.shape[:2])
    samples = cv2.resize(image, (_CELL * columns, _CELL * rows), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(samples.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA)


def is_flat(cells: Floats, *, was_flat: bool) -> bool:
    """Whether no spot stands out from its surroundings by more than the sensor's noise explains. A small lamp does."""
    return all(_detail(cells[..., colour]) <= (_BLOCKY if was_flat else 1) for colour in range(3))


def _detail(cells: Floats) -> float:
    across = [abs(x[_REACH:-_REACH] - (x[: -2 * _REACH] + x[2 * _REACH :]) / 2) for x in (cells, cells.T)]
    bends = np.concatenate(across, None)
    return float(bends.max() / (_FAINT + _CHANCE * min(bends.mean(), _NOISIEST)))


class Cards:
    """A card is mostly in exact shades. Unlike a drawing or a display, it cuts into a scene or bears a message.

    Snow counts as one too. Unlike gravel, it is new in each frame.
    """

    def __init__(self) -> None:
        self._last: Floats | None = None
        self._cut_in, self._since_scene = False, _CUT
        self._ink, self._unrelated = 0, 0

    def is_card(self, image: Pixels, cells: Floats, regions: Sequence[Box]) -> bool:
        """For each frame in turn, with the cells between its captions."""
        plain, last = _plain_share(cells), self._last
        self._last, one_view = cells, _is_one_view(last, cells)
        if plain < _CARD or last is None:
            self._cut_in = False
        elif self._cut_in:
            self._cut_in = not _may_be_a_display(last, cells)
        else:
            self._cut_in = self._since_scene < _CUT and not one_view  # or a codec has only smoothed the scene
        self._since_scene = 0 if plain < _SCENE and one_view else self._since_scene + 1

        before = self._ink
        if last is None or not np.array_equal(last, cells):
            self._ink = message_ink(image, regions) if _smooth_share(cells) >= _CARD else 0
        related = last is None or one_view or plain == 1 or abs(self._ink - before) < _SAME_INK * before
        self._unrelated = 0 if related else self._unrelated + 1
        return self._cut_in or (self._ink > 0 and self._unrelated < _FOLDER) or (not one_view and _is_snow(image))


def _is_snow(image: Pixels) -> bool:
    """Strong noise all over, in which no row is like those near it."""
    columns = without_captions(image)[:, :: max(1, image.shape[1] // 32), 1].astype(np.float32)
    columns -= columns.mean()
    variance, grain = (columns**2).mean(), max(2, len(image) // _GRAINS)
    if np.median(abs(columns)) < max(_SNOW, variance**0.5 / 2):  # a drawing's thin lines are not all over
        return False
    return all(abs((columns[rows:] * columns[:-rows]).mean()) < _WHITE * variance for rows in range(grain, 4 * grain))


def _may_be_a_display(last: Floats, cells: Floats) -> bool:
    """One that changes in the dark, after the light was turned off."""
    if last.shape != cells.shape or np.median(cells, (0, 1)).max() > _DARK:
        return False
    return bool(abs(cells - last).max() > _STIRRED)


def _is_one_view(last: Floats | None, cells: Floats) -> bool:
    if last is None or last.shape != cells.shape:
        return False
    ours, theirs = (x[..., 1] - x[..., 1].mean() for x in (last, cells))
    return bool((ours * theirs).sum() > _ALIKE * np.linalg.norm(ours) * np.linalg.norm(theirs))


def _plain_share(cells: Floats) -> float:
    """Of the cells in the exact shade of their row, or of their column. That takes in a gradient and colour bars."""
    green = cells[..., 1]
    return max(float((abs(green - np.median(green, axis, keepdims=True)) <= 1 / 8).mean()) for axis in (0, 1))


def _smooth_share(cells: Floats) -> float:
    """Of the cells that have no noise, and are in one shade but for the steps that a codec leaves."""
    green = cells[..., 1]
    return float(((np.diff(green) == 0) & (abs(green[:, 1:] - np.median(green)) <= _ROUNDING)).mean())
