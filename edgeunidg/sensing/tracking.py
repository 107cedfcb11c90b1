"""Following a camera against keyframes of its view. A tile *agrees* if its edges are those of a keyframe's tile."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.sensing.alignment import Edges, Grey, Pose, edges_of, find_pose, put_back, refine, size_of, tiles_of
from edgeunidg.sensing.captions import without_captions
from edgeunidg.types import Box, Floats

_AGREES, _BETTER = 0.3, 0.25  # in a tile's correlation
_FEWEST, _LEAST_SHARE = 6, 0.03  # of the tiles with edges: so many may agree by chance
_CAPTIONS = 0.15  # of all tiles at most, which is about half of the margins
_DISSENT = 0.1  # tiles that have stayed, for each that has moved
_KNOWN, _FAINT = 0.55, 0.2  # in likeness: between them, a picture becomes a keyframe
_DROP = 0.85  # of the best likeness since the last search, below which it searches again
_HOME, _CREEP = 0.5, 3.0  # pixels of a thumbnail
_KEYFRAMES, _PROVEN = 12, 5  # how many are kept, and the uses from which one is more than a passing lorry
_FADING = 16
_MINOR = 0.2  # the weight of the regions and the margins, in the search


@dataclass(eq=False)
class Keyframe:
    grey: Grey
    """A thumbnail, put back to where the view was set up."""
    uses: int = 0

    def __post_init__(self) -> None:
        self.edges = edges_of(self.grey)
        self.tiles = tiles_of(self.edges)
        self.textured = int(self.tiles.any(-1).sum())


class _Match(NamedTuple):
    found: bool
    likeness: float
    """The mean correlation, over as many tiles as the plainer of the two pictures has with edges."""
    keyframe: Keyframe


class Tracker:
    """What a region shows is meant to change. So only its surroundings can say that the camera has moved."""

    def __init__(self, keyframes: list[Keyframe], regions: Iterable[Box], pose: Pose) -> None:
        self.keyframes, self.pose, self.last = keyframes, pose, keyframes[-1]
        width, height = self.size = size_of(keyframes[0].grey)
        self._around = np.ones((height, width, 1), np.float32)
        for x, y, w, h in regions:
            left, right, top, bottom = np.rint([x * width, (x + w) * width, y * height, (y + h) * height]).clip(0)
            self._around[int(top) : int(bottom), int(left) : int(right)] = 0
        self._weights = np.full_like(self._around, _MINOR)
        without_captions(self._weights)[:] = np.maximum(without_captions(self._around), _MINOR)
        self._best, self._previous = 1.0, (self.last.grey, Pose())

    def has_landmarks(self, edges: Edges) -> bool:
        """Whether a good part of the regions' surroundings is as in the last keyframe."""
        ours, theirs = self._surroundings(put_back(edges, self.pose)), self._surroundings(self.last.edges)
        return _count(_correlations(ours, theirs) > _AGREES) >= max(2 * _FEWEST, _FAINT * theirs.any(-1).sum())

    def follow(self, grey: Grey, *, strict: bool = False) -> bool:
        """Whether the view is found in this thumbnail. If `strict`, a part of it is not enough."""
        edges = edges_of(grey)
        match, measured = self._match(edges, self.pose), self.pose
        self._best = max(self._best, match.likeness)
        if not match.found or match.likeness < max(_KNOWN, _DROP * self._best):
            measured = self._measure(edges)
            if measured != self.pose:
                there = self._match(edges, measured)
                if there.found and there.likeness > _FAINT and self._has_moved(edges, measured):
                    self.pose, match = self._refined(measured, grey), there
            self._best = match.likeness
        if not match.found or (strict and match.likeness < _FAINT):
            return self.has_landmarks(edges) or (self._is_bare(edges) and self._was_bare())
        self.last, self._previous = match.keyframe, (grey, self.pose)
        if _FAINT < match.likeness < _KNOWN:
            # A move that is too slight to follow is kept out of the keyframes, so that a slow creep adds up.
            self.add(grey, measured if measured.distance(self.pose, self.size) < _CREEP else self.pose)
        return True

    def add(self, grey: Grey, pose: Pose) -> None:
        """This too is the view. The first keyframe stays, and so do those that have served longest."""
        if len(self.keyframes) >= _KEYFRAMES:
            self.keyframes.remove(min(self.keyframes[1:], key=lambda keyframe: keyframe.uses))
            for keyframe in self.keyframes:  # so that last season's make room
                keyframe.uses -= keyframe.uses // _FADING
        self.last, self._best = Keyframe(put_back(grey, pose)), 1.0
        self.keyframes.append(self.last)

    def _match(self, edges: Edges, pose: Pose) -> _Match:
        tiles = tiles_of(put_back(edges, pose))
        textured = int(tiles.any(-1).sum())

        def match(keyframe: Keyframe) -> _Match:
            correlations, fewer = _correlations(tiles, keyframe.tiles), min(textured, keyframe.textured)
            found = _count(correlations > _AGREES) >= max(_FEWEST, _LEAST_SHARE * fewer)
            return _Match(found, float(correlations.sum()) / max(fewer, 2 * _FEWEST), keyframe)

        return max(map(match, self.keyframes), key=lambda x: (x.found, x.likeness))

    def _measure(self, edges: Edges) -> Pose:
        usual = sum(keyframe.edges for keyframe in self.keyframes) / len(self.keyframes)
        pose = find_pose(edges, (self.last.edges + usual) * self._weights, self.pose)
        return Pose() if pose.distance(Pose(), self.size) < _HOME else pose

    def _refined(self, pose: Pose, grey: Grey) -> Pose:
        """After a knock, the regions should show just what they did in the frame before it."""
        if pose == Pose() or pose.distance(self.pose, self.size) < _CREEP:
            return pose
        return refine(pose, grey, put_back(*self._previous))

    def _has_moved(self, edges: Edges, pose: Pose) -> bool:
        """Nearly all must have moved together. When a lorry moves, the ground beside it stays."""
        proven = [self.keyframes[0], *(x for x in self.keyframes[1:] if x.uses >= _PROVEN)]
        known = [self._surroundings(keyframe.edges) for keyframe in proven]

        def agreement(pose: Pose) -> Floats:
            tiles = self._surroundings(put_back(edges, pose))
            return np.max([_correlations(tiles, theirs) for theirs in known], 0)

        before, after = agreement(self.pose), agreement(pose)
        moved = ((after > _AGREES) & (after > before + _BETTER)).sum()
        stayed = (before > _AGREES) & (before > after + _BETTER)
        unanimous = without_captions(stayed).sum() <= _DISSENT * moved and stayed.sum() <= _CAPTIONS * stayed.size
        return bool(moved >= _FEWEST and unanimous)

    def _surroundings(self, edges: Edges) -> Floats:
        return tiles_of(edges * self._around)

    def _is_bare(self, edges: Edges) -> bool:
        """With nothing around the regions, as when only a display is lit, there is nothing to go by."""
        return _count(np.count_nonzero(self._surroundings(edges), -1) > 0) < _FEWEST

    def _was_bare(self) -> bool:
        return any(self._is_bare(keyframe.edges) for keyframe in self.keyframes)


def _correlations(ours: Floats, theirs: Floats) -> Floats:
    return np.einsum("rcv,rcv->rc", ours, theirs)


def _count(tiles: NDArray[np.bool_]) -> int:
    """Less those in the margins that could be captions."""
    middle = int(without_captions(tiles).sum())
    return middle + max(0, int(tiles.sum()) - middle - round(_CAPTIONS * tiles.size))
