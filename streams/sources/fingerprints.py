"""What a keyframe tells of whether the camera's sensor is alive.

Between keyframes, an encoder repeats a still scene exactly, live or not. But it renders each keyframe anew. If it does
that finely enough to keep faint grain, a sensor's noise changes the grain every time.
"""

import math
import zlib
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.captions import without_captions

_SIDE, _MOST_BLOCKS, _MOST_MARKS = 8, 3200, 128
_FAINT = 24  # grey levels, from a block's darkest pixel to its brightest
_RIPPLES = 6  # in a block with grain, both across and down
_FEWEST, _FINE = 12, 0.15  # blocks with grain, and their share of those with any detail

_DETAILED = 100  # blocks that are not faint: fewer may well come out the same through any noise


class Fingerprint(NamedTuple):
    """Of a keyframe. It is small, and goes into JSON."""

    number: int
    grain: list[int]
    """Checksums of some blocks that have faint grain. There are none if the keyframe is too coarse to tell by."""
    whole: int | None
    """The checksum of all the blocks, if they have enough detail."""


def next_fingerprint(last: Fingerprint | None, keyframe: av.VideoFrame, codec: av.Codec) -> Fingerprint | None:
    """None if the pictures of this stream do not build on keyframes."""
    if codec.intra_only or not keyframe.format.is_planar:
        return None
    blocks = _blocks(keyframe)
    bold = np.ptp(blocks, axis=(0, 1)) > _FAINT
    whole = zlib.crc32(blocks.data) if bold.sum() >= _DETAILED else None
    return Fingerprint(last.number + 1 if last else 0, _grain(blocks, bold), whole)


def _grain(blocks: NDArray[np.int16], bold: NDArray[np.bool_]) -> list[int]:
    places = np.flatnonzero(~bold & (np.minimum(_ripples(blocks), _ripples(blocks.swapaxes(0, 1))) >= _RIPPLES))
    if len(places) < max(_FEWEST, _FINE * (len(places) + bold.sum())):
        return []
    grainy = np.ascontiguousarray(blocks.transpose(2, 0, 1)[places])
    return sorted(map(zlib.crc32, grainy, places.tolist()))[:_MOST_MARKS]


def _blocks(frame: av.VideoFrame) -> NDArray[np.int16]:
    """Of its brightness as decoded, spread evenly between the captions: [rows, columns, blocks]."""
    plane, extra_bits = frame.planes[0], max(0, frame.format.components[0].bits - 8)
    lines = np.frombuffer(memoryview(plane), np.uint16 if extra_bits else np.uint8).reshape(plane.height, -1)
    rows, columns = plane.height // _SIDE, plane.width // _SIDE
    grid = without_captions(lines[: rows * _SIDE, : columns * _SIDE].reshape(rows, _SIDE, columns, _SIDE))
    step = max(1, math.ceil((len(grid) * columns / _MOST_BLOCKS) ** 0.5))
    blocks = grid[::step, :, ::step].transpose(1, 3, 0, 2) >> extra_bits
    return blocks.astype(np.int16, "C").reshape(_SIDE, _SIDE, math.prod(blocks.shape[2:]))


def _ripples(blocks: NDArray[np.int16]) -> NDArray[np.int64]:
    """How often the brightness turns from rising to falling or back, down each block."""
    slopes = np.sign(np.diff(blocks, axis=0))
    return (slopes[1:] * slopes[:-1] < 0).sum((0, 1))
