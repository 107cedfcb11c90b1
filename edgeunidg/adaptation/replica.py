"""The copy of the encoder that predicts while another one learns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import Engine
from edgeunidg.models.classifier import Classifier


class Replica(Protocol):
    """Starts with the source's weights, and takes new ones only between two predictions, and whole."""

    def __call__(self, images: Tensor) -> Tensor:
        """Features."""

    def prepare(self, model: Classifier) -> Callable[[], None]:
        """Do the slow work, and return a quick call that makes the swap. Until then, `model` must not change."""


class TorchReplica:
    def __init__(self, model: Classifier, engine: Engine, batch_size: int) -> None:
        copy = engine.place(model)
        self._encode, self._weights = engine.encoder(copy, batch_size), encoder_weights(copy)

    def __call__(self, images: Tensor) -> Tensor:
        return self._encode(images)

    def prepare(self, model: Classifier) -> Callable[[], None]:
        return partial(copy_all, self._weights, encoder_weights(model))


def encoder_weights(model: Classifier) -> list[Tensor]:
    return [tensor for tensor in model.encoder.state_dict().values() if tensor.is_floating_point()]


@torch.no_grad()
def copy_all(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    torch._foreach_copy_(list(targets), list(sources))
