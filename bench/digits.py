"""A simulated camera: real handwritten digits on a belt, in failing light and rising fog.

The digits are scikit-learn's copy of UCI's "Optical Recognition of Handwritten Digits" (Alpaydin and Kaynak).
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits

from edgeunidg.errors import UserError
from edgeunidg.pictures.opencv import opencv
from edgeunidg.types import Pixels

SIDE = 96
FRAMES_PER_DIGIT = 10
FPS = 20
HELD_OUT = 450
_TRAVEL = 12  # pixels to each side of the centre
_BELT, _INK = np.array([40.0, 60.0, 70.0]), np.array([250.0, 235.0, 200.0])

Digit = tuple[NDArray[np.float64], str]


def split_digits(rng: np.random.Generator) -> tuple[list[Digit], list[Digit]]:
    """Those to train on, and those that will pass the camera."""
    data = load_digits()
    digits = [(data.images[i] / 16, str(data.target[i])) for i in rng.permutation(len(data.images))]
    return digits[HELD_OUT:], digits[:HELD_OUT]


def write_folder(digits: Sequence[Digit], folder: Path, rng: np.random.Generator) -> None:
    for number, (ink, label) in enumerate(digits):
        (folder / label).mkdir(exist_ok=True)
        picture = _photograph(ink, rng.uniform(-1, 1), 0.0, rng)
        Image.fromarray(picture).save(folder / label / f"{number}.bmp")


def write_video(digits: Sequence[Digit], path: Path, rng: np.random.Generator) -> list[str]:
    """Clear for the first fifth, and at its worst for the last third. Returns each frame's label."""
    cv2 = opencv()
    writer = cv2.VideoWriter(str(path.absolute()), cv2.VideoWriter_fourcc(*"mp4v"), FPS, (SIDE, SIDE))
    if not writer.isOpened():
        raise UserError("This build of OpenCV cannot encode MP4. Install one with FFmpeg.")
    labels: list[str] = []
    for ink, label in digits:
        for position in np.linspace(-1, 1, FRAMES_PER_DIGIT):
            gloom = np.interp(len(labels) / (len(digits) * FRAMES_PER_DIGIT), [1 / 5, 2 / 3], [0, 1])
            writer.write(cv2.cvtColor(_photograph(ink, position, float(gloom), rng), cv2.COLOR_RGB2BGR))
            labels.append(label)
    writer.release()
    return labels


def _photograph(ink: NDArray[np.float64], position: float, gloom: float, rng: np.random.Generator) -> Pixels:
    cv2 = opencv()
    cover = np.zeros((SIDE, SIDE))
    left = 18 + round(_TRAVEL * position)
    cover[12:84, left : left + 60] = cv2.resize(ink, (60, 72), interpolation=cv2.INTER_CUBIC).clip(0, 1)
    scene = (_BELT + cover[..., None] * (_INK - _BELT)) * (1 - 0.5 * gloom)
    fog = 0.6 * gloom
    scene = cv2.GaussianBlur(scene, (0, 0), 0.5 + 1.5 * gloom) * (1 - fog) + 150 * fog
    return (scene + rng.normal(0, 2, scene.shape)).clip(0, 255).astype(np.uint8)
