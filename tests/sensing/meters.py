"""A camera on a meter of five wheels, and what may befall it."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

import edgeunidg

SIZE, SIDE, LEFT, TOP = (320, 240), 40, 60, 100
CROPS = [f"{LEFT + SIDE * n},{TOP},{SIDE},{SIDE}" for n in range(5)]
REGIONS = "".join(f"[regions.d{n}]\ncrop = '{crop}'\n" for n, crop in enumerate(CROPS))
_RNG = np.random.default_rng(0)


def texture(seed, size=SIZE):
    grain = np.random.default_rng(seed).normal(128, 350, (*size[::-1], 3))
    return cv2.GaussianBlur(grain, (0, 0), 2.5).clip(0, 255).astype(np.uint8)


def meter(wheels, wall=None):
    """On a plain wall, unless one is given."""
    picture = np.full((*SIZE[::-1], 3), 170, np.uint8) if wall is None else wall.copy()
    picture[TOP : TOP + SIDE, LEFT : LEFT + 5 * SIDE] = np.hstack(wheels)
    return picture


def knocked(picture, right, down=0, turn=0):
    matrix = cv2.getRotationMatrix2D(((SIZE[0] - 1) / 2, (SIZE[1] - 1) / 2), -turn, 1)
    matrix[:, 2] += right, down
    return cv2.warpAffine(picture, matrix, SIZE, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def noisy(picture, level=2):
    return (picture + _RNG.normal(0, level, (*picture.shape[:2], 1))).clip(0, 255).astype(np.uint8)


def written(picture, text, place, size=12):
    ImageDraw.Draw(image := Image.fromarray(picture)).text(place, text, "white", font_size=size)
    return np.asarray(image)


def with_clock(pictures):
    return [written(picture, f"10:00:{n:02}", (250, 220)) for n, picture in enumerate(pictures)]


def covered():
    """A dark lens, with its vignette and its noise."""
    y, x = np.mgrid[-1 : 1 : SIZE[1] * 1j, -1 : 1 : SIZE[0] * 1j]
    return noisy((1 - (x * x + y * y) / 4)[..., None] * (60, 25, 20), 6)


def card(colour=(0, 0, 160), left=70):
    return written(np.full((*SIZE[::-1], 3), colour, np.uint8), "NO DEVICE", (left, TOP), 32)


def played(pictures, model, **options):
    """The predictions, and each event but those of status, by its frame."""
    events = []
    predictions = list(edgeunidg.stream(pictures, model, on_event=events.append, device="cpu", **options))
    return predictions, [(event.frame, event.kind) for event in events if event.kind.startswith(("view", "resol"))]
