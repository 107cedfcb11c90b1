"""Checking the pictures that a user's program hands over."""

from typing import Any

import numpy as np
from PIL import Image, ImageOps

from edgeunidg.errors import UserError
from edgeunidg.pictures.decoding import to_rgb
from edgeunidg.pictures.levels import Scale
from edgeunidg.types import Pixels

_WANTED = "Pass a uint8 RGB array of shape (height, width, 3), or a PIL image"


def as_pixels(image: Any, scale: Scale) -> Pixels:
    """A PIL image is read as its file would be."""
    if isinstance(image, Image.Image):
        image = to_rgb(ImageOps.exif_transpose(image), scale)
    if not isinstance(image, np.ndarray):
        raise UserError(f"The image is of the type {type(image).__name__}. {_WANTED}.")
    if image.dtype != np.uint8:
        raise UserError(f"The image is {image.dtype}. {_WANTED}: scale it to 0 to 255, and use .astype(np.uint8).")
    if image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise UserError(f"The image has the shape {image.shape}. {_WANTED}{_advice(image.shape)}.")
    return image


def _advice(shape: tuple[int, ...]) -> str:
    match shape:
        case _ if 0 in shape:
            return ". This one is empty, as a crop from outside the frame is"
        case (_, _) | (_, _, 1):
            return ": for a grey one, np.dstack([image] * 3)"
        case (3, _, _):
            return ": for channels first, image.transpose(1, 2, 0)"
        case (_, _, 4):
            return ": for RGBA, image[..., :3]"
        case (_, _, _, 3):
            return ". For several, call predict_batch"
    return ""


def is_one_picture(given: Any) -> bool:
    """As against a sequence of them."""
    return isinstance(given, Image.Image) or (isinstance(given, np.ndarray) and given.ndim in (2, 3))
