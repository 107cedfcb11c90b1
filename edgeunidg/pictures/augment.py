"""The one augmenter: random changes to a picture that are meant to leave its class as it is."""

import math
import random
from dataclasses import dataclass, fields, replace

import numpy as np
from PIL import Image, ImageFilter

from edgeunidg.pictures.opencv import opencv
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
            image = opencv().flip(image, 1)
        image = self._jittered(self._moved(image, rng) if self.shift or self.turn else image, rng)
        if rng.random() < self.grey:
            image = _grey(image)
        if rng.random() < self.blur:
            blur = ImageFilter.GaussianBlur(rng.uniform(0.5, 1.5) * min(image.shape[:2]) / 128)
            image = np.asarray(Image.fromarray(image).filter(blur))
        return image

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

    def _jittered(self, image: Pixels, rng: random.Random) -> Pixels:
        """Where the hue turns too, this is torchvision's `ColorJitter`, whose order is random.

        It is in OpenCV, as Pillow takes several times as long, and a GPU would wait for it.
        """
        changes = [
            (_brightened, self.brightness),
            (_contrasted, self.contrast),
            (_saturated, self.saturation),
            (_hue_turned, self.hue),
        ]
        if self.hue:
            rng.shuffle(changes)
        for change, most in changes:
            if most:
                image = change(image, rng.uniform(-most, most))
        return image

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


def _brightened(image: Pixels, amount: float) -> Pixels:
    return _away_from(np.zeros_like(image), image, amount)


def _contrasted(image: Pixels, amount: float) -> Pixels:
    return _away_from(np.full_like(image, round(opencv().mean(_grey(image))[0])), image, amount)


def _saturated(image: Pixels, amount: float) -> Pixels:
    return _away_from(_grey(image), image, amount)


def _away_from(plain: Pixels, image: Pixels, amount: float) -> Pixels:
    return opencv().addWeighted(image, 1 + amount, plain, -amount, -0.499)  # torchvision rounds down


def _grey(image: Pixels) -> Pixels:
    cv2 = opencv()
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def _hue_turned(image: Pixels, turns: float) -> Pixels:
    cv2 = opencv()
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 0] += np.uint8(int(turns * 255) % 256)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


DOMAINBED = Augmentation(crop=0.3, flip=0.5, brightness=0.3, contrast=0.3, saturation=0.3, hue=0.3, grey=0.1)
"""What DomainBed trains with, for photographs of objects."""

FIXED_CAMERA = Augmentation(shift=0.08, turn=4, brightness=0.4, contrast=0.3, grey=0.15, blur=0.2)
"""What happens to the picture of a fixed camera: it moves a little, and the light changes."""
