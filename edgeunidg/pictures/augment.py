"""The one augmenter: random changes to a picture that are meant to leave its class as it is."""

import math
import random
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from edgeunidg.types import Pixels


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Each field is the most of one kind of change, or its chance. Zero leaves that kind out."""

    shift: float = 0.0
    """As a share of each side. The picture is scaled by as much."""
    turn: float = 0.0
    """In degrees."""
    brightness: float = 0.0
    contrast: float = 0.0
    grey: float = 0.0
    blur: float = 0.0

    def __call__(self, image: Pixels, rng: random.Random) -> Pixels:
        picture = Image.fromarray(self._moved(image, rng) if self.shift or self.turn else image)
        for enhancer, most in ((ImageEnhance.Brightness, self.brightness), (ImageEnhance.Contrast, self.contrast)):
            if most:
                picture = enhancer(picture).enhance(1 + rng.uniform(-most, most))
        if rng.random() < self.grey:
            picture = picture.convert("L").convert("RGB")
        if rng.random() < self.blur:
            picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 1.5) * min(picture.size) / 128))
        return np.asarray(picture)

    def _moved(self, image: Pixels, rng: random.Random) -> Pixels:
        """What comes into view repeats the edge."""
        height, width = image.shape[:2]
        margin = max(height, width) // 3
        padded = Image.fromarray(np.pad(image, ((margin, margin), (margin, margin), (0, 0)), mode="edge"))
        angle = math.radians(rng.uniform(-self.turn, self.turn))
        scale = 1 + rng.uniform(-self.shift, self.shift)
        cos, sin = scale * math.cos(angle), scale * math.sin(angle)
        left = margin + width * (0.5 + rng.uniform(-self.shift, self.shift)) - (cos * width - sin * height) / 2
        top = margin + height * (0.5 + rng.uniform(-self.shift, self.shift)) - (sin * width + cos * height) / 2
        matrix = (cos, -sin, left, sin, cos, top)
        return np.asarray(padded.transform((width, height), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR))


FIXED_CAMERA = Augmentation(shift=0.08, turn=4, brightness=0.4, contrast=0.3, grey=0.15, blur=0.2)
"""What happens to the picture of a fixed camera: it moves a little, and the light changes."""
