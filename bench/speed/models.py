"""A model for timing, with no download."""

from pathlib import Path

import torch

from edgeunidg.bench.speed.synthetic import PICTURES, pictures
from edgeunidg.errors import UserError
from edgeunidg.models.checkpoint import load_model
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import from_backbone
from edgeunidg.models.statistics import measure

_CLASSES = 10


def timed_model(file: Path | None, backbone: str, size: int | None) -> Classifier:
    if file is None:
        return _random_model(backbone, size)
    if size is not None:
        raise UserError("A model file has its own size. Give --model or --size.")
    return load_model(file)


def _random_model(backbone: str, size: int | None) -> Classifier:
    """Random weights cost what trained ones do, once BatchNorm keeps their activations in range.

    Its source is the pictures that it is timed on, as at a camera where it was trained.
    """
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        model = from_backbone(backbone, [str(number) for number in range(_CLASSES)], size, pretrained=False)
        images = torch.from_numpy(pictures(PICTURES, model.resize))
        for layer in model.batch_norms():
            layer.train().momentum = 1.0
        model(images)
    model.statistics = measure(model, [(images, torch.arange(len(images)) % _CLASSES)])
    return model
