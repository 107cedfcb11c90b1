"""The random changes of colour and position under which ROID and RoTTA ask for the same prediction.

It has the authors' ranges of colour, rotation, shift and scale, and their mirroring. But it changes the colours in a
fixed order, turns the hue in RGB, and leaves out RoTTA's slight blur and noise.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.adaptation.stateful import Stateful

_DRAWS = 4096


class Augmentation(Stateful):
    """Changes all images of a batch alike. Its numbers are drawn ahead, so a counter is all of its state."""

    def __init__(self, seed: int, padding: str, device: torch.device) -> None:
        """`padding` is a mode of `grid_sample`."""
        super().__init__()
        self._padding = padding
        self._draws = (2 * torch.rand(_DRAWS, 10, generator=torch.Generator().manual_seed(seed)) - 1).to(device)
        self._turn = self._filled("turn", (1,), 0, device, torch.int64)

    def forward(self, images: Tensor) -> Tensor:
        draw = self._draws.index_select(0, self._turn % _DRAWS)[0]
        self._turn.add_(1)
        coloured = _recolour(images / 255, draw[:5])
        moved = _move(coloured.permute(0, 3, 1, 2), draw[5:], self._padding)
        return (255 * moved.permute(0, 2, 3, 1)).round().to(torch.uint8).contiguous()


def _recolour(x: Tensor, draw: Tensor) -> Tensor:
    brightness, contrast, saturation, hue, gamma = draw.unbind()
    x = (x * (1 + 0.4 * brightness)).clamp(0, 1)
    x = (x + 0.3 * contrast * (x - _grey(x).mean((1, 2), keepdim=True))).clamp(0, 1)
    x = (x + 0.5 * saturation * (x - _grey(x))).clamp(0, 1)
    angle, axis = 0.06 * math.tau * hue, x.mean(3, keepdim=True)  # a turn about the line from black to white
    x = axis + (x - axis) * angle.cos() + (x.roll(1, 3) - x.roll(-1, 3)) * angle.sin() / math.sqrt(3)
    return x.clamp(0, 1) ** (1 + 0.3 * gamma)


def _grey(x: Tensor) -> Tensor:
    return 0.299 * x[..., :1] + 0.587 * x[..., 1:2] + 0.114 * x[..., 2:]


def _move(x: Tensor, draw: Tensor, padding: str) -> Tensor:
    turn, zoom, across, down, side = draw.unbind()
    angle, scale, aspect = math.radians(15) * turn, 1 + 0.1 * zoom, x.shape[2] / x.shape[3]
    cos, sin, mirror = angle.cos() / scale, angle.sin() / scale, 1 - 2 * (side < 0)
    # The image is 2 wide here, so it moves by up to an eighth: the authors' sixteenth of an image padded to double.
    matrix = torch.stack([mirror * cos, -sin * aspect, across / 4, mirror * sin / aspect, cos, down / 4])
    grid = F.affine_grid(matrix.view(1, 2, 3), [1, *x.shape[1:]], align_corners=False)
    return F.grid_sample(x, grid.expand(len(x), -1, -1, -1), padding_mode=padding, align_corners=False)
