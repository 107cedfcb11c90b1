"""Pillow's bilinear shrinking by FFmpeg's vector code, which is several times as fast. Only the rounding differs."""

import math

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image

from edgeunidg.pictures.planes import planes_of
from edgeunidg.types import Pixels

_BILINEAR = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.BITEXACT


def shrunk(image: Pixels, height: int, width: int) -> Pixels:
    """Each colour is scaled as a grey picture, as FFmpeg would take RGB through YUV."""
    grey, scaler = av.VideoFrame(image.shape[1], len(image), "gray"), VideoReformatter()
    small = np.empty((height, width, 3), np.uint8)
    for colour in range(3):
        planes_of(grey)[0][:] = image[..., colour]
        scaled = scaler.reformat(grey, width, height, interpolation=_BILINEAR, threads=1)
        small[..., colour] = planes_of(scaled)[0]
    # Where the filter reaches over the edge, FFmpeg repeats the outermost pixels, and Pillow leaves that part out.
    for whole, part in ((image, small), (image.swapaxes(0, 1), small.swapaxes(0, 1))):
        part[0], part[-1] = _first_row(whole, part.shape), _first_row(whole[::-1], part.shape)
    return small


def _first_row(image: Pixels, shape: tuple[int, ...]) -> Pixels:
    rows = len(image) / shape[0]
    top = Image.fromarray(image[: math.ceil(1.5 * rows) + 1])
    return np.asarray(top.resize((shape[1], 1), Image.Resampling.BILINEAR, (0, 0, top.width, rows)))[0]
