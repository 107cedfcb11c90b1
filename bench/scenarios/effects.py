"""What cameras and weather do to a picture."""

from collections.abc import Iterator

import numpy as np

from edgeunidg.pictures.opencv import opencv
from edgeunidg.types import Pixels

WEATHER = ("clean", "dark", "fog", "noise", "blur", "clean")


def weather(image: Pixels, kind: str, rng: np.random.Generator) -> Pixels:
    if kind == "dark":
        return expose(image, 0.2, rng)
    if kind == "fog":
        return (0.3 * image + 0.7 * 200).astype(np.uint8)
    if kind == "noise":
        return expose(image, 1.0, rng, noise=20.0)
    if kind == "blur":
        return opencv().GaussianBlur(image, (0, 0), len(image) / 100)
    return image


def expose(image: Pixels, light: float, rng: np.random.Generator, noise: float = 1.5) -> Pixels:
    """The scene in a share of its light, with a sensor's noise in grey levels."""
    grain = rng.standard_normal(image.shape, np.float32) * noise
    return np.rint(image * np.float32(light) + grain).clip(0, 255).astype(np.uint8)


def jitter(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Another frame of the same thing: framed and lit a little differently."""
    height, width = image.shape[:2]
    top, bottom, left, right = (rng.uniform(0, 0.06, 4) * [height, height, width, width]).astype(int)
    framed = opencv().resize(image[top : height - bottom, left : width - right], (width, height))
    return expose(framed, rng.uniform(0.9, 1.1), rng)


def in_front(image: Pixels, background: Pixels, rng: np.random.Generator) -> Pixels:
    """The image at 85% of its size, somewhere over the background."""
    height, width = (round(0.85 * side) for side in image.shape[:2])
    top, left = rng.integers([len(image) - height + 1, image.shape[1] - width + 1])
    scene = background.copy()
    scene[top : top + height, left : left + width] = opencv().resize(image, (width, height))
    return scene


def blotches(height: int, width: int, rng: np.random.Generator) -> Iterator[Pixels]:
    """Dark patches of colour that drift, like something that moves over the lens."""
    patches = np.zeros((6, 6, 3))
    while True:
        patches = 0.9 * patches + rng.normal(0, 0.12, patches.shape)
        smooth = opencv().resize((patches + 0.5).clip(0, 1), (width, height), interpolation=opencv().INTER_CUBIC)
        yield expose(smooth, 40, rng)
