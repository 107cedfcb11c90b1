"""Telling a knock of the camera from a lorry that drives past. A knock is abrupt, and then stays."""

import math

from edgeunidg.sensing.alignment import Pose, Size

SLIGHT = 3.0
"""Pixels of a thumbnail. A region that is off by less still shows its subject."""
_SAME, _SAME_SHARE = 1.0, 0.1  # pixels, or of the whole move: poses that differ by less are one
_ABRUPT_S, _ABRUPT_FRAMES = 1.0, 2  # within either, a knock has gone as far as it will
_FURTHER = 1.25  # times as far is a slide
_STAY_S = 2.0


class Move:
    """The frames in which the view is seen away from the regions, until they follow it."""

    def __init__(self, start: Pose, size: Size) -> None:
        self._start, self._size, self._pose = start, size, start
        self._frames, self._distance = 0, 0.0
        self._arrived, self._arrived_at = 0, math.inf  # at the present pose: the frame, and the time
        self._left, self._left_at = 0, math.inf  # the same, for going beyond a slight move
        self._reach = 0.0
        self.has_stayed = self._has_slid = False

    @property
    def is_slight(self) -> bool:
        return self._distance < SLIGHT

    @property
    def is_slide(self) -> bool:
        """Then it is never followed, even if it stops."""
        return self._has_slid and not self.is_slight

    def see(self, pose: Pose, time: float) -> None:
        """It must stay for some seconds, or, unless it is slight, for as many frames as it took."""
        self._frames, self._distance = self._frames + 1, pose.distance(self._start, self._size)
        if self._frames == 1 or pose.distance(self._pose, self._size) > max(_SAME, _SAME_SHARE * self._distance):
            self._pose, self._arrived, self._arrived_at = pose, self._frames, time
        if not (self._left or self.is_slight):
            self._left, self._left_at = self._frames, time
        if self._frames - self._left < _ABRUPT_FRAMES or time - self._left_at < _ABRUPT_S:
            self._reach = max(self._reach, self._distance)
        self._has_slid |= self._distance > _FURTHER * self._reach + _SAME
        as_long = self._frames >= 2 * self._arrived and not self.is_slight
        self.has_stayed = as_long or time - self._arrived_at >= _STAY_S
