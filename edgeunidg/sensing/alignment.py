"""Comparing two pictures of a fixed camera by their edges, and finding the shift and turn between them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.captions import without_captions
from edgeunidg.pictures.opencv import opencv
from edgeunidg.streams.sources.crop import WHOLE, Outline
from edgeunidg.types import Floats, Pixels

Grey = NDArray[np.uint8]
Edges = Floats
"""The direction of the edge at each pixel, as a vector at twice its angle: [height, width, 2]."""
Size = tuple[int, int]
"""Width and height."""
_TILE = 16  # pixels of a thumbnail
_AREA = 320 * 180
_FAINT, _NOISY = 0.7, 1.0  # grey levels a pixel, and times the noise: gentler slopes count little
_NOISIEST = 6.0  # grey levels: more is taken for the scene's own grain
_TEXTURED = 0.02 * _TILE**2  # a tile's energy
_MOST_TURN, _COARSE_TURN, _FINE_TURN = 6.0, 1.5, 0.5  # degrees
_STILL = 2.0  # grey levels, in the mean of 8 x 8 pixels
_REFINEMENTS = 8
_MOST_SHIFT = 0.3  # of each side


class Pose(NamedTuple):
    """How the scene has moved in the frame: turned clockwise about the centre, in degrees, then shifted, in shares."""

    right: float = 0.0
    down: float = 0.0
    turn: float = 0.0

    def matrix(self, size: Size) -> NDArray[np.float64]:
        """It takes a pixel to where it has moved."""
        width, height = size
        matrix = opencv().getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -self.turn, 1)
        matrix[:, 2] += self.right * width, self.down * height
        return matrix

    def move(self, outline: Outline, size: Size) -> Outline:
        """One that takes the whole frame goes nowhere."""
        if self == Pose() or outline.box == WHOLE:
            return outline
        pixel = np.multiply(outline.centre, size) - 0.5
        x, y = ((self.matrix(size) @ (*pixel, 1) + 0.5) / size).tolist()
        _, _, width, height = outline.box
        return Outline((x - width / 2, y - height / 2, width, height), outline.turn + self.turn)

    def reversed(self, size: Size) -> "Pose":
        """The one that moves everything back."""
        centre = (np.array(size) - 1) / 2
        back = opencv().invertAffineTransform(self.matrix(size))
        right, down = ((back @ (*centre, 1) - centre) / size).tolist()
        return self if self == Pose() else Pose(right, down, -self.turn)

    def distance(self, other: "Pose", size: Size) -> float:
        """In pixels, at the corner where they differ most."""
        corners = np.array([[0, size[0], 0, size[0]], [0, 0, size[1], size[1]], [1, 1, 1, 1]])
        return float(np.hypot(*(self.matrix(size) - other.matrix(size)) @ corners).max())


def size_of(picture: NDArray[np.generic]) -> Size:
    return picture.shape[1], picture.shape[0]


def thumbnail(image: Pixels, size: Size | None = None) -> Grey:
    """Small and grey. By default it has the image's shape, in whole tiles."""
    cv2 = opencv()
    if size is None:
        scale = min(1.0, (_AREA / (image.shape[0] * image.shape[1])) ** 0.5)
        width, height = (_TILE * max(1, round(scale * side / _TILE)) for side in size_of(image))
        size = width, height
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    while len(grey) >= 2 * size[1] and grey.shape[1] >= 2 * size[0]:  # halving is by far the fastest
        grey = cv2.resize(grey, (grey.shape[1] // 2, len(grey) // 2), interpolation=cv2.INTER_AREA)
    return cv2.resize(grey, size, interpolation=cv2.INTER_LINEAR)


def has_stirred(before: Grey, after: Grey) -> bool:
    """Whether they differ by more than noise."""
    cv2 = opencv()
    change = cv2.resize(after.astype(np.float32) - before, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    return bool(abs(without_captions(change)).max() > _STILL)


def edges_of(grey: Grey) -> Edges:
    """They keep neither an edge's strength nor which side is brighter, so they outlast a change of light."""
    cv2 = opencv()
    picture = grey.astype(np.float32)
    noise = np.quantile(abs(cv2.Laplacian(picture, -1))[::4, ::4], 0.25) / 1.4
    x, y = _gradient(picture)
    strength = x * x + y * y + np.float32(_FAINT**2 + (_NOISY * min(noise, _NOISIEST)) ** 2)
    edges = cv2.merge([(x * x - y * y) / strength, 2 * x * y / strength])
    return edges - cv2.blur(edges, (9, 9))


def slopes_of(grey: Grey) -> Floats:
    """In grey levels a pixel."""
    return np.hypot(*_gradient(grey.astype(np.float32)))


def _gradient(picture: Floats) -> tuple[Floats, Floats]:
    cv2 = opencv()
    smooth = cv2.GaussianBlur(picture, (0, 0), 1.0)
    return cv2.Sobel(smooth, -1, 1, 0, scale=1 / 8), cv2.Sobel(smooth, -1, 0, 1, scale=1 / 8)


def put_back(picture: NDArray[Any], pose: Pose) -> NDArray[Any]:
    """To where it was before it moved. What has left the frame is filled from the border."""
    if pose == Pose():
        return picture
    cv2, size = opencv(), size_of(picture)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, pose.matrix(size), size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def tiles_of(edges: Edges) -> Floats:
    """[rows, columns, values], each tile at unit length, or zero if it is plain. Their products are correlations."""
    rows, columns = edges.shape[0] // _TILE, edges.shape[1] // _TILE
    tiles = edges.reshape(rows, _TILE, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)
    energy = np.einsum("rcv,rcv->rc", tiles, tiles)[..., None]
    return tiles * ((energy > _TEXTURED) / np.sqrt(energy + 1e-6))


def find_pose(edges: Edges, reference: Edges, last: Pose) -> Pose:
    """The one at which they correlate best. It need not be good."""
    cv2 = opencv()
    halves = [cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for x in (edges, reference)]
    turns = last.turn + np.arange(-_MOST_TURN, _MOST_TURN + 0.1, _COARSE_TURN)
    rough = _best(halves[0], halves[1], turns.tolist())
    if rough.distance(last, size_of(edges)) < 0.5:
        return last
    return find_pose_near(edges, reference, rough)


def find_pose_near(edges: Edges, reference: Edges, rough: Pose) -> Pose:
    """The same to a part of a pixel, if the turn is about that of the `rough` one."""
    return _best(edges, reference, [rough.turn + step * _FINE_TURN for step in range(-2, 3)])


def refine(pose: Pose, grey: Grey, reference: Grey) -> Pose:
    """To a small part of a pixel, against a picture in the same light. If that fails, the pose stands."""
    cv2, size = opencv(), size_of(grey)
    mask = np.zeros_like(grey)
    without_captions(mask)[:] = 1
    start, criteria = pose.matrix(size).astype(np.float32), (cv2.TERM_CRITERIA_COUNT, _REFINEMENTS, 0)
    try:  # affine, as a thumbnail's pixels are not quite square
        _, matrix = cv2.findTransformECC(reference, grey, start, cv2.MOTION_AFFINE, criteria, mask, 3)
    except cv2.error:
        return pose
    centre = (np.array(size) - 1) / 2
    right, down = ((matrix @ (*centre, 1) - centre) / size).tolist()
    refined = Pose(right, down, math.degrees(math.atan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1])))
    return refined if refined.distance(pose, size) < 1 else pose


def _best(edges: Edges, reference: Edges, turns: Sequence[float]) -> Pose:
    """By the Fourier transform, which tries every shift at once. The turns are evenly spaced."""
    cv2, (width, height) = opencv(), size_of(edges)
    across, down = round(_MOST_SHIFT * width), round(_MOST_SHIFT * height)
    padded = cv2.getOptimalDFTSize(width + across), cv2.getOptimalDFTSize(height + down)
    # Placed so far in, the frame has no negative shifts.
    frame = cv2.dft(cv2.warpAffine(edges, np.array([[1.0, 0, across], [0, 1, down]]), padded))

    def peak(turn: float) -> tuple[float, Pose]:
        turned = cv2.dft(cv2.warpAffine(reference, Pose(turn=turn).matrix((width, height)), padded))
        product = cv2.mulSpectrums(frame, turned, 0, conjB=True)
        scores = cv2.idft(product)[: 2 * down + 1, : 2 * across + 1, 0]
        y, x = np.unravel_index(scores.argmax(), scores.shape)
        shift = (_summit(scores[y]) - across) / width, (_summit(scores[:, x]) - down) / height
        return float(scores[y, x]), Pose(*shift, turn)

    heights = np.array([peak(turn)[0] for turn in turns])
    return peak(float(np.interp(_summit(heights), range(len(turns)), turns)))[1]


def _summit(values: NDArray[np.floating]) -> float:
    """Where they are highest, between the samples: the top of a parabola."""
    top = int(values.argmax())
    if not 0 < top < len(values) - 1:
        return top
    before, at, after = values[top - 1 : top + 2].tolist()
    return top + (after - before) / (2 * (2 * at - before - after))
