"""DomainBed's augmentation. Workers only decode and crop; colours change on the device, a batch at a time."""

import math
import random

import torch
from torch import Tensor

from edgeunidg.types import Pixels

JITTER = 0.3
GREY_CHANCE = 0.1
_MOVE, _LIGHT = 1 / 8, 0.5


def random_crop(image: Pixels, rng: random.Random) -> Pixels:
    """70 to 100% of the area, with the aspect ratio changed by up to 4:3."""
    height, width = image.shape[:2]
    for _ in range(10):
        area, ratio = rng.uniform(0.7, 1.0), math.exp(rng.uniform(-1, 1) * math.log(4 / 3))
        h, w = round(height * math.sqrt(area / ratio)), round(width * math.sqrt(area * ratio))
        if 0 < h <= height and 0 < w <= width:
            top, left = rng.randint(0, height - h), rng.randint(0, width - w)
            return image[top : top + h, left : left + w]
    return image


def augment(images: Tensor, *, flip: bool) -> Tensor:
    """Flip, jitter and grey each image of a uint8 batch on its own. Returns floats from 0 to 255."""

    def chance() -> Tensor:
        return torch.rand(len(images), 1, 1, 1, device=images.device)

    if flip:
        images = torch.where(chance() < 0.5, images.flip(2), images)
    x = images.permute(0, 3, 1, 2).contiguous().float()
    for index in torch.randperm(len(_JITTERS)).tolist():
        x = _JITTERS[index](x, JITTER * (2 * chance() - 1)).clamp_(0, 255)
    return torch.where(chance() < GREY_CHANCE, _grey(x), x).permute(0, 2, 3, 1).contiguous()


def jostle(images: Tensor, generator: torch.Generator) -> Tensor:
    """What a fixed camera does to each image of a uint8 batch: it moves a little, and the light changes."""

    def either_way(most: float, *shape: int) -> Tensor:
        return (most * (2 * torch.rand(len(images), *shape, generator=generator) - 1)).to(images.device)

    rows, columns = (
        (torch.arange(side, device=images.device) + either_way(_MOVE * side, 1).round().long()).clamp(0, side - 1)
        for side in images.shape[1:3]
    )
    x = images[torch.arange(len(images), device=images.device)[:, None, None], rows[:, :, None], columns[:, None]]
    x = x.permute(0, 3, 1, 2).float()
    for change in (brightness, contrast):
        x = change(x, either_way(_LIGHT, 1, 1, 1)).clamp(0, 255)
    return x.permute(0, 2, 3, 1).round().to(torch.uint8).contiguous()


def _grey(x: Tensor) -> Tensor:
    return 0.299 * x[:, 0:1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:3]


def brightness(x: Tensor, change: Tensor) -> Tensor:
    return x * (1 + change)


def contrast(x: Tensor, change: Tensor) -> Tensor:
    return _grey(x).mean((2, 3), keepdim=True).lerp(x, 1 + change)


def saturation(x: Tensor, change: Tensor) -> Tensor:
    return _grey(x).lerp(x, 1 + change)


def hue(x: Tensor, turns: Tensor) -> Tensor:
    r, g, b = x.split(1, dim=1)
    value = x.amax(1, keepdim=True)
    chroma = (value - x.amin(1, keepdim=True)).clamp(min=1e-6)
    sixths = torch.where(value == r, g - b, torch.where(value == g, b - r + 2 * chroma, r - g + 4 * chroma))
    k = (sixths / chroma + 6 * turns + torch.arange(5, 0, -2, device=x.device)[:, None, None]) % 6
    return value - chroma * torch.minimum(k, 4 - k).clamp(0, 1)


_JITTERS = (brightness, contrast, saturation, hue)
