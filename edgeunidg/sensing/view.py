"""One camera's view: setting it up, keeping the regions on it, and saying when it is lost.

Views are compared by the directions of their edges, in a few small keyframes, which is why a view outlasts a change of
light. If all that was in the view moves in one step and stays, as a lorry that filled it may, no picture can tell that
from a knock.
"""

import logging
import math
import time
from collections.abc import Sequence

import numpy as np

from edgeunidg.errors import UserError
from edgeunidg.sensing.alignment import Grey, Pose, Size, edges_of, has_stirred, size_of, thumbnail
from edgeunidg.sensing.tracking import Keyframe, Tracker
from edgeunidg.state.view import SavedView, ViewFile
from edgeunidg.streams.sources.crop import WHOLE, Crop, Outline
from edgeunidg.types import Box, Fault, Frame, Pixels

log = logging.getLogger(__name__)

_SETUP_FRAMES, _MOST_SETUP_FRAMES, _SETUP_S = 8, 300, 2.0
_CURE = "Put the camera back, or accept the new view on the page or with `edgeunidg state accept-view`"
_CARD = 0.9  # of a picture in one exact shade, which no sensor gives
_VISIBLE = 2 / 3  # of a region
_QUIET_S, _SAVE_S = 10.0, 600.0  # between saves or reports of a move, and between saves for the keyframes alone


class View:
    """Until the same landmarks have been seen for a while, this may be no fixed camera, and the crops are left be."""

    def __init__(self, crops: Sequence[Crop], file: ViewFile | None, *, align: bool, frozen: bool) -> None:
        """If `frozen`, the file is only read."""
        self._crops, self._frozen = crops, frozen
        self._aligns = align and any(crop.box not in (None, WHOLE) for crop in crops)
        self._file = file if self._aligns else None
        self._drawn: dict[str, Outline] = {}  # in the keyframes, by the text of each crop
        self._tracker: Tracker | None = None
        self._candidate: Tracker | None = None
        self._examined: Grey | None = None
        self._size: Size = (1, 1)  # of the frames in which the view was last seen
        self._resized = ""
        self._moved: tuple[Pose, list[Outline]] | None = None
        self._seen, self._candidates, self._held, self._held_since = 0, 0, 0, 0.0
        self.lost = self._moving = self._accepted = False
        self._reported_at = self._saved_at = -math.inf
        self._reported = Pose()
        self._saved: tuple[Pose, Size, list[Keyframe]] | None = None
        self._happened: list[tuple[str, str]] = []
        if saved := self._file and self._file.read():
            self._resume(saved)

    def outlines(self, image: Pixels) -> list[Outline]:
        """Where each crop now is."""
        pose = tracker.pose if (tracker := self._tracker or self._candidate) else Pose()
        if self._moved is None or self._moved[0] != pose:
            drawn = [(self._drawn.get(str(crop)), crop) for crop in self._crops]
            self._moved = pose, [pose.move(x, self._size) if x else crop.outline(image) for x, crop in drawn]
        return self._moved[1]

    def fault(self, outline: Outline) -> Fault:
        return "view-lost" if self.lost or self._moving or outline.visible < _VISIBLE else None

    @property
    def is_settled(self) -> bool:
        """Whether seeing the last frame again would change nothing."""
        if not self._aligns:
            return True
        return self._tracker is not None and not (self._tracker.is_waiting or self.lost or self._moving)

    def follow(self, frame: Frame) -> None:
        """Give it each frame that is neither damaged, blank nor stuck."""
        if not self._aligns:
            return
        accepted = bool(self._file and self._file.take_acceptance()) or self._accepted
        self._accepted = False
        if self._tracker:
            self._track(self._tracker, frame, accepted=accepted)
            self._save(soon=True)
        else:
            self._set_up(frame)

    def accept(self) -> None:
        """If the view is lost, the next frame counts as the view too. Any thread may call this."""
        self._accepted = True

    def take_events(self) -> list[tuple[str, str]]:
        """The kind and detail of each since the last call."""
        happened, self._happened = self._happened, []
        return happened

    def close(self) -> None:
        self._save(soon=False)

    def _resume(self, saved: SavedView) -> None:
        """If every crop is new, they set up a new view."""
        self._drawn = {str(x): saved.outlines[str(x)] for x in self._crops if str(x) in saved.outlines}
        if regions := self._regions():
            self._size, self._reported = saved.size, Pose(*saved.pose)
            keyframes = list(map(Keyframe, saved.keyframes, saved.landmarks, saved.uses))
            self._tracker = Tracker(keyframes, regions, self._reported, resumed=True)
            self._saved = self._reported, saved.size, list(keyframes)

    def _regions(self) -> list[Box]:
        return [x.box for x in self._drawn.values() if x.box != WHOLE]

    def _pin_new_crops(self, tracker: Tracker, image: Pixels) -> None:
        """They were drawn on the picture as it now is, wherever the camera has moved."""
        if new := [crop for crop in self._crops if str(crop) not in self._drawn]:
            back = tracker.pose.reversed(size_of(image))
            self._drawn |= {str(crop): back.move(crop.outline(image), size_of(image)) for crop in new}
            self._saved = None
            tracker.mark(self._regions())

    def _set_up(self, frame: Frame) -> None:
        """The more pictures have passed without holding, the longer one must hold."""
        self._seen += 1
        grey, candidate = thumbnail(frame.image), self._candidate
        self._moving, self._size = False, size_of(frame.image)
        if candidate and candidate.size == size_of(grey) and self._holds(candidate, grey, frame.time):
            self._held += 1
            enough = max(_SETUP_FRAMES, min(self._seen / 2, _MOST_SETUP_FRAMES))
            if self._held >= enough and frame.time - self._held_since >= _SETUP_S:
                self._tracker = candidate
            return
        self._candidate = None
        boxes = [x.box for x in self.outlines(frame.image) if x.box != WHOLE]
        candidate = Tracker([Keyframe.of_view(grey)], boxes, Pose())
        if np.bincount(grey.ravel()).max() <= _CARD * grey.size or candidate.shows_only_figures():
            self._candidate, self._candidates = candidate, self._candidates + 1
            self._pin_new_crops(candidate, frame.image)
            self._held, self._held_since = 1, frame.time

    def _holds(self, candidate: Tracker, grey: Grey, time: float) -> bool:
        """The first picture is the one that the crops were given for. So that alone may be knocked, once."""
        if self._candidates == 1 and candidate.pose == Pose():
            self._moving = candidate.follow(grey, time, learn=False) == "moving"
        return self._moving or candidate.has_landmarks(edges_of(grey)) or candidate.has_figures(grey)

    def _track(self, tracker: Tracker, frame: Frame, *, accepted: bool) -> None:
        grey, size = thumbnail(frame.image, tracker.size), size_of(frame.image)
        resized = self._note_size(size)
        if self._examined is None or tracker.is_waiting or accepted or resized or has_stirred(self._examined, grey):
            self._examined = grey
            self._examine(tracker, grey, frame, accepted=accepted)
        if not (self.lost or self._moving):
            self._size, self._resized = size, ""
            tracker.last.uses += 1
            self._pin_new_crops(tracker, frame.image)
        if tracker.pose != self._reported and abs(frame.time - self._reported_at) >= _QUIET_S:
            self._reported, self._reported_at = tracker.pose, frame.time
            self._happened.append(("view-moved", self._describe(tracker.pose, frame.image)))

    def _examine(self, tracker: Tracker, grey: Grey, frame: Frame, *, accepted: bool) -> None:
        size = size_of(frame.image)
        reshaped = not math.isclose(size[0] / size[1], self._size[0] / self._size[1], rel_tol=0.02)
        sighting = tracker.follow(grey, frame.time, strict=reshaped)
        self._moving, found = sighting == "moving", sighting == "found"
        if self._moving:  # the next frames will tell
            self._accepted |= accepted
            return
        if accepted and not found:
            tracker.accept(grey)
            self._happened.append(("view-accepted", "what the camera now shows is accepted as its view"))
        elif found and self.lost:
            self._happened.append(("view-found", "the view is back"))
        elif not found and not self.lost:
            cause = self._resized or "the camera has been turned, or something is in the way"
            self._happened.append(("view-lost", f"the view is lost: {cause}. {_CURE}"))
        self.lost = not (found or accepted)

    def _note_size(self, size: Size) -> bool:
        """Whether it is a new one."""
        before = self._size
        change = "" if size == before else "the resolution has changed from {} x {} to {} x {}".format(*before, *size)
        new, self._resized = change != self._resized, change
        if new and change and any(crop.in_pixels for crop in self._crops):
            self._happened.append(("resolution", f"{change}, and the crops that are in pixels are scaled with it"))
        return new

    def _describe(self, pose: Pose, image: Pixels) -> str:
        if pose == Pose():
            return "the camera is back where it was set up"
        right, down = round(pose.right * image.shape[1]), round(pose.down * image.shape[0])
        way = "clockwise" if pose.turn >= 0 else "anticlockwise"
        gone = sum(outline.visible < _VISIBLE for outline in self.outlines(image))
        return (
            f"the camera has moved, and the regions follow: {abs(right)} px {'left' if right < 0 else 'right'}, "
            f"{abs(down)} px {'up' if down < 0 else 'down'} and {abs(pose.turn):.1f} degrees {way}"
            + (f". {gone} region(s) have left the frame" if gone else "")
        )

    def _save(self, *, soon: bool) -> None:
        """If anything has changed. With `soon`, that may wait for a later call."""
        if not (self._file and self._tracker) or self._frozen:
            return
        tracker, keyframes = self._tracker, list(self._tracker.keyframes)
        now = tracker.pose, self._size, keyframes
        wait = _SAVE_S if self._saved and now[:2] == self._saved[:2] else _QUIET_S
        if now == self._saved or (soon and time.monotonic() - self._saved_at < wait):
            return
        self._saved, self._saved_at = now, time.monotonic()
        greys, landmarks = np.stack([x.grey for x in keyframes]), np.stack([x.landmarks for x in keyframes])
        uses = [x.uses for x in keyframes]
        try:
            self._file.write(SavedView(self._size, self._drawn, tracker.pose, greys, landmarks, uses))
        except UserError as error:
            self._saved, self._saved_at = None, time.monotonic() + _SAVE_S
            log.warning("The view was not saved. %s", error)
