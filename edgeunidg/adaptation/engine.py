"""Where, and in what precision, an adapter's steps run."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from edgeunidg.models.classifier import Classifier

Step = TypeVar("Step", bound=Callable[..., Any])
Module = TypeVar("Module", bound=nn.Module)
Encoder = Callable[[Tensor], Tensor]
"""uint8 images to fp32 features, on the same device."""
PairedStep = Callable[[Tensor, Callable[[], Tensor]], Tensor]
"""Takes images and a call that gives their frozen features. It makes that call once, and as late as it can."""
CPU = torch.device("cpu")


@dataclass
class Engine:
    """Runs steps eagerly. The runtime has a subclass that captures them as CUDA graphs."""

    device: torch.device = CPU
    half: bool = False
    """Run encoders in `half_type`. Weights, heads, losses and statistics stay in fp32."""
    compiled: bool = False
    half_type: torch.dtype = torch.float16

    def place(self, model: Module) -> Module:
        """A private, frozen, channels-last copy of the model on the device."""
        copy = deepcopy(model, {id(model.statistics): model.statistics} if isinstance(model, Classifier) else {})
        return copy.to(self.device, memory_format=torch.channels_last).eval().requires_grad_(False)  # type: ignore[call-overload]

    def encode(self, model: Classifier, images: Tensor) -> Tensor:
        with self._autocast():
            return model.features(images).float()

    def encoder(self, model: Classifier, batch_size: int) -> Encoder:
        """`encode` for a model whose layers stay as they are, which lets it be compiled for full batches."""
        eager = partial(self.encode, model)
        if not self.compiled:
            return eager
        compiled = torch.compile(model.features, dynamic=False)

        def encode(images: Tensor) -> Tensor:
            with self._autocast():
                return compiled(images).float() if len(images) == batch_size else eager(images)

        return encode

    def capture(self, step: Step, *example: Tensor) -> Step:
        """`step`, made faster for inputs shaped like `example`. It may be run, so save what it changes."""
        if self.compiled:
            step(*example)
        return step

    def pair(self, step: PairedStep, reference: Encoder) -> Callable[[Tensor], Tensor]:
        return lambda images: step(images, partial(reference, images))

    def capture_pair(self, step: PairedStep, reference: Encoder, example: Tensor) -> Callable[[Tensor], Tensor]:
        """`pair`, captured."""
        run = self.capture(lambda images, frozen: step(images, lambda: frozen), example, reference(example))
        return lambda images: run(images, reference(images))

    def _autocast(self) -> AbstractContextManager[Any]:
        # A cast cached outside a CUDA graph would go stale as the weights change.
        return torch.autocast(self.device.type, self.half_type, cache_enabled=False) if self.half else nullcontext()
