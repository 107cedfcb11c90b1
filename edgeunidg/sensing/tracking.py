"""Following a camera against keyframes of its view. A tile *agrees* if its edges are those of a keyframe's tile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.captions import without_captions
from edgeunidg.pictures.opencv import opencv
from edgeunidg.sensing.alignment import (
    Edges,
    Grey,
    Pose,
    edges_of,
    find_pose,
    find_pose_near,
    put_back,
    refine,
    size_of,
    tiles_of,
)
from edgeunidg.sensing.moves import SLIGHT, Move
from edgeunidg.sensing.wall import Wall, steep_in
from edgeunidg.streams.sources.crop import WHOLE
from edgeunidg.types import Box, Floats

Sighting = Literal["found", "moving", "lost"]
_AGREES, _BETTER = 0.3, 0.25  # in a tile's correlation
_FEWEST, _LEAST_SHARE = 6, 0.03  # of the tiles with edges: so many may agree by chance
_CAPTIONS = 0.15  # of all tiles at most, which is about half of the margins
_DISSENT = 0.1  # tiles that have stayed, for each that has moved
_KNOWN, _FAINT = 0.55, 0.2  # in likeness: between them, a picture becomes a keyframe
_DROP = 0.85  # of the best likeness since the last search, below which it searches again
_SWAY = 1.5  # pixels of a thumbnail, by which a pole sways and the light shifts edges
_KEYFRAMES, _FADING = 12, 16
_PATCH = 3  # tiles that agree, among a tile and its neighbours: fewer may be chance
_WIDE = 0.15  # of the frame
_MINOR = 0.2  # the weight of the regions and the margins, in the search


@dataclass(eq=False)
class Keyframe:
    grey: Grey
    """A thumbnail, put back to where the view was set up."""
    landmarks: NDArray[np.bool_]
    """Its tiles that go back to a view that was set up or accepted. A lorry that has come since has none."""
    uses: int = 0

    @classmethod
    def of_view(cls, grey: Grey) -> "Keyframe":
        return cls(grey, np.count_nonzero(tiles_of(edges_of(grey)), -1) > 0)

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

    def __init__(self, keyframes: list[Keyframe], regions: Sequence[Box], pose: Pose, *, resumed: bool = False) -> None:
        self.keyframes, self.pose, self.last = keyframes, pose, keyframes[-1]
        self.size = size_of(keyframes[0].grey)
        self._best, self._previous = 1.0, (self.last.grey, Pose())
        self._move: Move | None = None
        self._resumed = resumed
        self.mark(regions)

    def mark(self, regions: Sequence[Box]) -> None:
        """Where they lie in the keyframes."""
        width, height = self.size
        self._around = np.ones((height, width, 1), np.float32)
        self._regions = []
        for x, y, w, h in regions:
            left, right, top, bottom = np.rint([x * width, (x + w) * width, y * height, (y + h) * height]).clip(0)
            self._regions.append(np.s_[int(top) : int(bottom), int(left) : int(right)])
            self._around[self._regions[-1]] = 0
        self._centre = np.mean([(y + h / 2, x + w / 2) for x, y, w, h in regions or [WHOLE]], 0)
        self._weights = np.full_like(self._around, _MINOR)
        without_captions(self._weights)[:] = np.maximum(without_captions(self._around), _MINOR)

    @property
    def is_waiting(self) -> bool:
        """To see whether a move stays. Until then it needs every frame."""
        return bool(self._move and not self._move.is_slide)

    def has_landmarks(self, edges: Edges) -> bool:
        """Whether a good part of the regions' surroundings is as in the last keyframe."""
        ours, theirs = self._surroundings(put_back(edges, self.pose)), self._surroundings(self.last.edges)
        return _count(_correlations(ours, theirs) > _AGREES) >= max(2 * _FEWEST, _FAINT * theirs.any(-1).sum())

    def shows_only_figures(self) -> bool:
        """As a display does in the dark. Then the figures are all that there is to go by, and one alone may move."""
        steep = steep_in(self.last.grey)
        filled = sum(bool(steep[region].any()) for region in self._regions)
        return filled >= max(2, len(self._regions) / 2) and self._wall(self.last.grey).is_empty()

    def has_figures(self, grey: Grey) -> bool:
        """Whether the view is only figures, and this too has nothing beside the regions."""
        return self.shows_only_figures() and self._wall(put_back(grey, self.pose)).is_empty()

    def follow(self, grey: Grey, time: float, *, strict: bool = False, learn: bool = True) -> Sighting:
        """Look for the view in this thumbnail. If `strict`, a part of it is not enough."""
        edges, resumed = edges_of(grey), self._resumed
        match, measured = self._match(edges, self.pose), self.pose
        self._best, self._resumed = max(self._best, match.likeness), False
        if self._move or not match.found or match.likeness < max(_KNOWN, _DROP * self._best):
            measured = self._measure(edges)
            there = match if measured == self.pose else self._match(edges, measured)
            fits = measured != self.pose and there.found and there.likeness > _FAINT
            spilt = fits and self.shows_only_figures() and self._wall(grey).speaks_for(self.pose, measured)
            if spilt or (fits and (moved := self._moved(grey, edges, measured)).any()):
                if not (spilt or self._encloses(moved)):
                    self._move = None
                    return "found" if self._wall(grey).is_as_it_was(self.pose) else "lost"
                move = self._move = self._move or Move(self.pose, self.size)
                move.see(measured, time)
                if move.is_slide:
                    return "lost"
                if not (move.has_stayed or resumed):  # a run may have only one frame
                    return "found" if move.is_slight else "moving"
                self.pose, match = self._refined(measured, grey), there
            self._best, self._move = match.likeness, None
        if not match.found or (strict and match.likeness < _FAINT):
            found = self.has_landmarks(edges) or (self._is_bare(edges) and self._was_bare())
            return "found" if found or (not strict and self._wall(grey).is_as_it_was(self.pose)) else "lost"
        self.last, self._previous = match.keyframe, (grey, self.pose)
        if learn and _FAINT < match.likeness < _KNOWN:
            self._learn(put_back(grey, self._exact(edges)))
        return "found"

    def accept(self, grey: Grey) -> None:
        """This too is the view, with the regions where they are."""
        self._add(Keyframe.of_view(put_back(grey, self.pose)))
        self._move, self._previous = None, (grey, self.pose)

    def _learn(self, grey: Grey) -> None:
        """The view in another light, or with other things in it."""
        cv2, tiles = opencv(), tiles_of(edges_of(grey))
        agrees = _agreement(tiles, self.keyframes, [x.tiles for x in self.keyframes]) > _AGREES
        nearby = cv2.boxFilter(agrees.astype(np.uint8), -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
        self._add(Keyframe(grey, agrees & (nearby >= _PATCH)))

    def _add(self, keyframe: Keyframe) -> None:
        """The first keyframe stays, and so do those that have served longest."""
        if len(self.keyframes) >= _KEYFRAMES:
            self.keyframes.remove(min(self.keyframes[1:], key=lambda x: x.uses))
            for other in self.keyframes:  # so that last season's make room
                other.uses -= other.uses // _FADING
        self.last, self._best = keyframe, 1.0
        self.keyframes.append(keyframe)

    def _match(self, edges: Edges, pose: Pose) -> _Match:
        tiles = tiles_of(put_back(edges, pose))
        textured = int(tiles.any(-1).sum())

        def match(keyframe: Keyframe) -> _Match:
            correlations, fewer = _correlations(tiles, keyframe.tiles), min(textured, keyframe.textured)
            found = _count(correlations > _AGREES) >= max(_FEWEST, _LEAST_SHARE * fewer)
            return _Match(found, float(correlations.sum()) / max(fewer, 2 * _FEWEST), keyframe)

        return max(map(match, self.keyframes), key=lambda x: (x.found, x.likeness))

    def _measure(self, edges: Edges) -> Pose:
        """Near where the view was set up, or where the regions are, it is taken to be just there."""
        pose = find_pose(edges, self._reference(self.last), self.pose)
        return next((x for x in (Pose(), self.pose) if pose.distance(x, self.size) < _SWAY), pose)

    def _exact(self, edges: Edges) -> Pose:
        """For a new keyframe. It is kept in line with the first, so that a creep too slight to follow adds up."""
        pose = find_pose_near(edges, self._reference(self.keyframes[0]), self.pose)
        return pose if pose.distance(self.pose, self.size) < SLIGHT else self.pose

    def _reference(self, favoured: Keyframe) -> Edges:
        usual = sum(keyframe.edges for keyframe in self.keyframes) / len(self.keyframes)
        return (favoured.edges + usual) * self._weights

    def _refined(self, pose: Pose, grey: Grey) -> Pose:
        """After a knock, the regions should show just what they did in the frame before it."""
        if pose == Pose() or pose.distance(self.pose, self.size) < SLIGHT:
            return pose
        return refine(pose, grey, put_back(*self._previous))

    def _moved(self, grey: Grey, edges: Edges, pose: Pose) -> NDArray[np.bool_]:
        """The landmarks that have moved, if nearly all have. When a lorry moves, the ground beside it stays."""
        known = [self._surroundings(keyframe.edges) for keyframe in self.keyframes]
        before, after = (
            _agreement(self._surroundings(put_back(edges, x)), self.keyframes, known) for x in (self.pose, pose)
        )
        moved = (after > _AGREES) & (after > before + _BETTER)
        stayed = (before > _AGREES) & (before > after + _BETTER)
        unanimous = without_captions(stayed).sum() <= _DISSENT * moved.sum() and stayed.mean() <= _CAPTIONS
        return moved & (moved.sum() >= _FEWEST and unanimous and not self._wall(grey).speaks_against(self.pose, pose))

    def _encloses(self, moved: NDArray[np.bool_]) -> bool:
        """Whether these tiles are spread wide, or lie about the regions. A patch to one side may be a wheel."""
        places = (np.argwhere(moved) + 0.5) / moved.shape
        first, last = places.min(0), places.max(0)
        return bool((last - first).prod() >= _WIDE or ((first <= self._centre) & (self._centre <= last)).all())

    def _wall(self, grey: Grey) -> Wall:
        return Wall(self.last.grey, self._around[..., 0] > 0, grey)

    def _surroundings(self, edges: Edges) -> Floats:
        return tiles_of(edges * self._around)

    def _is_bare(self, edges: Edges) -> bool:
        """With nothing around the regions, as when only a display is lit, there is nothing to go by."""
        return _count(np.count_nonzero(self._surroundings(edges), -1) > 0) < _FEWEST

    def _was_bare(self) -> bool:
        return any(self._is_bare(keyframe.edges) for keyframe in self.keyframes)


def _correlations(ours: Floats, theirs: Floats) -> Floats:
    return np.einsum("rcv,rcv->rc", ours, theirs)


def _agreement(tiles: Floats, keyframes: list[Keyframe], theirs: list[Floats]) -> Floats:
    """Each tile's best correlation with a landmark, given the tiles of each keyframe."""
    return np.max([_correlations(tiles, own) * x.landmarks for x, own in zip(keyframes, theirs, strict=True)], 0)


def _count(tiles: NDArray[np.bool_]) -> int:
    """Less those in the margins that could be captions."""
    middle = int(without_captions(tiles).sum())
    return middle + max(0, int(tiles.sum()) - middle - round(_CAPTIONS * tiles.size))
