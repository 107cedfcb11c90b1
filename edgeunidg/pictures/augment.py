"""The one augmenter: random changes to a picture that are meant to leave its class as it is."""

import math
import random
from dataclasses import dataclass, fields, replace

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from edgeunidg.pictures.resize import Resize
from edgeunidg.types import Pixels


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Each field is the most of one kind of change, or its chance. Zero leaves that kind out."""

    crop: float = 0.0
    """The share of the area that may be cut off. The aspect ratio changes by up to 4:3."""
    flip: float = 0.0
    shift: float = 0.0
    """As a share of each side. The picture is scaled by as much."""
    turn: float = 0.0
    """In degrees."""
    brightness: float = 0.0
    contrast: float = 0.0
    saturation: float = 0.0
    hue: float = 0.0
    """In turns of the colour wheel."""
    grey: float = 0.0
    blur: float = 0.0

    def __call__(self, image: Pixels, rng: random.Random, resize: Resize | None = None) -> Pixels:
        """The result has the picture's own size, or that of `resize`."""
        if self.crop or resize:
            resize = resize or Resize(*image.shape[:2])
            image = resize(self._cropped(image, rng) if self.crop else image)
        if self.flip and rng.random() < self.flip:
            image = image[:, ::-1]
        picture = self._jittered(Image.fromarray(self._moved(image, rng) if self.shift or self.turn else image), rng)
        if rng.random() < self.grey:
            picture = picture.convert("L").convert("RGB")
        if rng.random() < self.blur:
            picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 1.5) * min(picture.size) / 128))
        return np.asarray(picture)

    def kinds(self) -> dict[str, "Augmentation"]:
        """Each of its kinds of change alone, by name."""
        amounts = {field.name: getattr(self, field.name) for field in fields(self)}
        return {x: Augmentation(**{x: most}) for x, most in amounts.items() if most}

    def without(self, *kinds: str) -> "Augmentation":
        return replace(self, **dict.fromkeys(kinds, 0.0))

    def _cropped(self, image: Pixels, rng: random.Random) -> Pixels:
        height, width = image.shape[:2]
        for _ in range(10):
            area = rng.uniform(1 - self.crop, 1)
            ratio = (4 / 3) ** rng.uniform(-1, 1)
            h, w = round(height * math.sqrt(area / ratio)), round(width * math.sqrt(area * ratio))
            if 0 < h <= height and 0 < w <= width:
                top, left = rng.randint(0, height - h), rng.randint(0, width - w)
                return image[top : top + h, left : left + w]
        return image

    def _jittered(self, picture: Image.Image, rng: random.Random) -> Image.Image:
        """Where the hue turns too, this is torchvision's `ColorJitter`, whose order is random."""
        changes = [
            (ImageEnhance.Brightness, self.brightness),
            (ImageEnhance.Contrast, self.contrast),
            (ImageEnhance.Color, self.saturation),
            (None, self.hue),
        ]
        if self.hue:
            rng.shuffle(changes)
        for enhancer, most in changes:
            if most:
                amount = rng.uniform(-most, most)
                picture = enhancer(picture).enhance(1 + amount) if enhancer else _hue_turned(picture, amount)
        return picture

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


def _hue_turned(picture: Image.Image, turns: float) -> Image.Image:
    hsv = np.array(picture.convert("HSV"))
    hsv[..., 0] += np.uint8(int(turns * 255) % 256)
    return Image.frombytes("HSV", picture.size, hsv.tobytes()).convert("RGB")


DOMAINBED = Augmentation(crop=0.3, flip=0.5, brightness=0.3, contrast=0.3, saturation=0.3, hue=0.3, grey=0.1)
"""What DomainBed trains with, for photographs of objects."""

FIXED_CAMERA = Augmentation(shift=0.08, turn=4, brightness=0.4, contrast=0.3, grey=0.15, blur=0.2)
"""What happens to the picture of a fixed camera: it moves a little, and the light changes."""
