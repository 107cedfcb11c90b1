"""The last frames of each region, so that a label which comes a moment late finds its picture."""

from collections import deque

from edgeunidg.errors import UserError
from edgeunidg.teaching.pictures import Picture

_ROOM = 32_000_000  # bytes, for all of a predictor's regions


class RecentFrames:
    """In memory only. A region's latest is always there."""

    def __init__(self) -> None:
        self._regions: dict[str | None, deque[Picture]] = {}

    def add(self, picture: Picture) -> None:
        frames = self._regions.setdefault(picture.origin.region, deque())
        frames.append(picture)
        while len(frames) > max(1, _ROOM // len(self._regions) // picture.image.nbytes):
            frames.popleft()

    def find(self, region: str | None, frame: int | None) -> Picture:
        """By default, the latest."""
        if not (frames := self._regions.get(region)):
            raise UserError("No frame has been labelled yet. Try again in a moment.")
        for picture in reversed(frames):
            if frame in (None, picture.origin.frame):
                return picture
        kept = f"{frames[0].origin.frame} to {frames[-1].origin.frame}"
        raise UserError(f"Frame {frame} is not among those that are kept, {kept}. Teach sooner.")
