"""A plain wall has no edges to follow. But when the camera moves, the edges of other things come to lie on it."""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.captions import without_captions
from edgeunidg.pictures.opencv import opencv
from edgeunidg.sensing.alignment import Grey, Pose, put_back, slopes_of

_PLAIN, _STEEP = 1.5, 3.0  # grey levels a pixel
_GAP = np.ones((25, 25), np.uint8)  # a narrower one between edges is no wall
_SPECKS = 24  # pixels of edge, which may be noise
_MOSTLY = 0.5


def steep_in(grey: Grey) -> NDArray[np.bool_]:
    return slopes_of(grey) > _STEEP


class Wall:
    """Where a keyframe is plain around the regions, and what a later thumbnail shows there."""

    def __init__(self, keyframe: Grey, around: NDArray[np.bool_], grey: Grey) -> None:
        self._then, self._now, self._around = slopes_of(keyframe), slopes_of(grey), around
        self._inside = np.zeros_like(grey)
        without_captions(self._inside)[1:-1, 1:-1] = 1

    def is_empty(self) -> bool:
        return self._edges_on(self._seen(Pose()), Pose()) <= _SPECKS

    def speaks_against(self, before: Pose, after: Pose) -> bool:
        """Whether that move would put edges on it. Wheels move behind their window, and the window stays."""
        cv2 = opencv()
        wall = (cv2.morphologyEx(self._then, cv2.MORPH_CLOSE, _GAP) < _PLAIN) & self._seen(before) & self._seen(after)
        return self._edges_on(wall, after) > 2 * self._edges_on(wall, before) + _SPECKS

    def speaks_for(self, before: Pose, after: Pose) -> bool:
        """Whether edges have come onto it, and that move takes them off again."""
        return self._edges_on(self._seen(before), before) > _SPECKS >= 2 * self._edges_on(self._seen(after), after)

    def is_as_it_was(self, pose: Pose) -> bool:
        """Whether it fills most of the view, and has things only where it had. What they show may have changed."""
        seen = self._seen(pose)
        wall = (opencv().dilate(self._then, _GAP) < _PLAIN) & seen
        had = int(((self._then > _STEEP) & seen).sum())
        return bool(
            wall.sum() > _MOSTLY * seen.sum()
            and self._edges_on(wall, pose) <= _SPECKS
            and self._edges_on(seen, pose) > _MOSTLY * had
        )

    def _seen(self, pose: Pose) -> NDArray[np.bool_]:
        return (put_back(self._inside, pose) > 0) & self._around

    def _edges_on(self, part: NDArray[np.bool_], pose: Pose) -> int:
        return int(((put_back(self._now, pose) > _STEEP) & part).sum())
