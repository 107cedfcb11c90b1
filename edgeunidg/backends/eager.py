"""Running steps in eager torch."""

from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import CPU, Encoder, Module, PairedStep, Step
from edgeunidg.backends.kernels import speed_up_training
from edgeunidg.models.classifier import Classifier


@dataclass
class EagerEngine:
    """An `Engine` that keeps its models channels-last."""

    device: torch.device = CPU
    half: bool = False
    """Run encoders in `half_type`. Weights, heads, losses and statistics stay in fp32."""
    compiled: bool = False
    half_type: torch.dtype = torch.float16

    @property
    def loss_scale(self) -> float:
        return 1024.0 if self.half and self.half_type == torch.float16 else 1.0

    def place(self, model: Module) -> Module:
        copy = deepcopy(model, {id(model.statistics): model.statistics} if isinstance(model, Classifier) else {})
        return copy.to(self.device, memory_format=torch.channels_last).eval().requires_grad_(False)  # type: ignore[call-overload]

    def place_to_train(self, model: Classifier) -> Classifier:
        copy = self.place(model)
        speed_up_training(copy, depthwise=self.device == CPU and not (self.half or self.compiled))
        return copy

    def encode(self, model: Classifier, images: Tensor) -> Tensor:
        with self._autocast():
            return model.features(images).float()

    def encoder(self, model: Classifier, batch_size: int) -> Encoder:
        eager = partial(self.encode, model)
        if not self.compiled:
            return eager
        compiled = torch.compile(model.features, dynamic=False)

        def encode(images: Tensor) -> Tensor:
            with self._autocast():
                return compiled(images).float() if len(images) == batch_size else eager(images)

        return encode

    def capture(self, step: Step, *example: Tensor) -> Step:
        if self.compiled:
            step(*example)
        return step

    def capture_encoder(self, encoder: Encoder, example: Tensor) -> Encoder:
        return self.capture(encoder, example)

    def capture_pair(self, step: PairedStep, reference: Encoder, example: Tensor) -> Encoder:
        run = self.capture(lambda images, frozen: step(images, lambda: frozen), example, reference(example))
        return lambda images: run(images, reference(images))

    def wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()

    def describe(self) -> str:
        precision = ("bf16" if self.half_type == torch.bfloat16 else "fp16") if self.half else "fp32"
        how = precision + ", compiled" * self.compiled
        if self.device.type != "cuda":
            return f"cpu, {how}"
        return f"{self.device} ({torch.cuda.get_device_name(self.device)}), {how}, {self._launches()}"

    def _launches(self) -> str:
        return "eager"

    def _autocast(self) -> AbstractContextManager[Any]:
        # A cast cached outside a CUDA graph would go stale as the weights change.
        return torch.autocast(self.device.type, self.half_type, cache_enabled=False) if self.half else nullcontext()
