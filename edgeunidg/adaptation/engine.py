"""Where, and in what precision, an adapter's steps run."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from edgeunidg.models.classifier import Classifier

Step = TypeVar("Step", bound=Callable[..., Any])
CPU = torch.device("cpu")


@dataclass
class Engine:
    """Runs steps eagerly. The runtime has a subclass that captures them as CUDA graphs."""

    device: torch.device = CPU
    half: bool = False
    """Run encoders in fp16. Weights, heads, losses and statistics stay in fp32."""

    def place(self, model: Classifier) -> Classifier:
        """A private, frozen, channels-last copy of the model on the device."""
        copy = deepcopy(model, {id(model.statistics): model.statistics})
        return copy.to(self.device, memory_format=torch.channels_last).eval().requires_grad_(False)  # type: ignore[call-overload]

    def encode(self, model: Classifier, images: Tensor) -> Tensor:
        with self._autocast():
            return model.features(images).float()

    def capture(self, step: Step, *example: Tensor) -> Step:
        """`step`, made faster for inputs shaped like `example`. It may be run, so save what it changes."""
        return step

    def _autocast(self) -> AbstractContextManager[Any]:
        # A cast cached outside a CUDA graph would go stale as the weights change.
        return torch.autocast(self.device.type, torch.float16, cache_enabled=False) if self.half else nullcontext()
