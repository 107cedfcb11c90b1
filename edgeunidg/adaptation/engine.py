"""What an adapter asks of whatever runs it. `edgeunidg.backends` has the implementations."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn

from edgeunidg.models.classifier import Classifier

Step = TypeVar("Step", bound=Callable[..., Any])
Module = TypeVar("Module", bound=nn.Module)
Encoder = Callable[[Tensor], Tensor]
"""uint8 images to fp32 features, on the same device."""
Frozen = Callable[[], Tensor]
"""Gives the frozen reference's features of the batch in hand."""
PairedStep = Callable[[Tensor, Frozen], Tensor]
"""Takes images, and asks for their frozen features once, as late as it can."""
CPU = torch.device("cpu")


class Engine(Protocol):
    device: torch.device
    compiled: bool

    @property
    def loss_scale(self) -> float:
        """What keeps the gradients of its precision from underflowing."""

    def place(self, model: Module) -> Module:
        """A private, frozen copy on the device."""

    def place_to_train(self, model: Classifier) -> Classifier:
        """`place`, with the layers whose gradients are quickest there."""

    def encode(self, model: Classifier, images: Tensor) -> Tensor:
        """Features in fp32, whatever precision the encoder runs in."""

    def encoder(self, model: Classifier, batch_size: int) -> Encoder:
        """`encode` for a model whose layers stay as they are, which lets it be compiled for full batches."""

    def capture(self, step: Step, *example: Tensor) -> Step:
        """`step`, made faster for inputs shaped like `example`. It may be run, so save what it changes."""

    def capture_encoder(self, encoder: Encoder, example: Tensor) -> Encoder:
        """The same for batches of any length, as an encoder that reads each image on its own allows."""

    def capture_pair(self, step: PairedStep, reference: Encoder, example: Tensor) -> Encoder:
        """`pair`, captured."""

    def wait(self) -> None:
        """Until the device has done all that it was asked to."""


def pair(step: PairedStep, reference: Encoder) -> Encoder:
    return lambda images: step(images, lambda: reference(images))
