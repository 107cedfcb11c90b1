"""A model and frames for timing, with no download and no data."""

import time
from collections.abc import Generator
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.errors import UserError
from edgeunidg.images import Resize
from edgeunidg.models.checkpoint import load_model
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import from_backbone
from edgeunidg.models.statistics import measure
from edgeunidg.streams.sources.source import Prepare, Sample, Source
from edgeunidg.types import Frame

HOLD = 4
"""Frames that show the same picture."""
_CLASSES = 10
_PICTURES = 64


def timed_model(file: Path | None, backbone: str, size: int | None) -> Classifier:
    if file is None:
        return _random_model(backbone, size)
    if size is not None:
        raise UserError("A model file has its own size. Give --model or --size.")
    return load_model(file)


def _random_model(backbone: str, size: int | None) -> Classifier:
    """Random weights cost what trained ones do, once BatchNorm keeps their activations in range."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        model = from_backbone(backbone, [str(number) for number in range(_CLASSES)], size, pretrained=False)
        images = _pictures(2 * _CLASSES, model.resize)
        for layer in model.batch_norms():
            layer.train().momentum = 1.0
        model(images)
    model.statistics = measure(model, [(images, torch.arange(len(images)) % _CLASSES)])
    return model


class Synthetic(Source):
    """Patches of colour without end. As a `live` source, each frame arrives when it is asked for."""

    name = "synthetic"

    def __init__(self, *, hold: int = HOLD, live: bool = False) -> None:
        self._hold, self.live = hold, live

    def read(self, resize: Prepare) -> Generator[Sample, None, None]:
        pictures = _pictures(_PICTURES, Resize(*resize(np.zeros((8, 8, 3), np.uint8)).shape[:2])).numpy()
        for index in count():
            pixels = pictures[index // self._hold % _PICTURES]
            yield Sample(Frame(pixels, index, float(index), self.name), pixels, time.perf_counter())


def _pictures(number: int, resize: Resize) -> Tensor:
    patches = torch.randint(256, (number, 3, 6, 6), dtype=torch.uint8, generator=torch.Generator().manual_seed(number))
    return F.interpolate(patches, (resize.height, resize.width)).permute(0, 2, 3, 1).contiguous()
