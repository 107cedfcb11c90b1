"""Timing a method in torch."""

from pathlib import Path
from typing import Any

import torch

from edgeunidg.adaptation.adapter import Adapter
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.registry import find_method
from edgeunidg.backends.devices import choose_device
from edgeunidg.bench.scenarios.ablations import find_variant
from edgeunidg.bench.speed.plain import PlainFrozen, PlainTent
from edgeunidg.bench.speed.trials import Trial
from edgeunidg.config import StreamConfig
from edgeunidg.models.checkpoint import load_model
from edgeunidg.runtime.loaders.base import Loader
from edgeunidg.runtime.loaders.in_torch import TorchLoader


class TorchTrial(Trial):
    def facts(self) -> dict[str, Any]:
        device = choose_device(self._setup.device)
        on_gpu = {"peak_gpu_mb": torch.cuda.max_memory_allocated(device) / 1e6} if device.type == "cuda" else {}
        return super().facts() | on_gpu

    def _load(self, model: Path) -> None:
        self._model = load_model(model)

    def _loader(self, settings: dict[str, Any]) -> tuple[Loader, StreamConfig]:
        contender, setup = self._contender, self._setup
        kind: type[Adapter] = find_method(contender.method)
        options: dict[str, Any] = {"reference": setup.reference, "compile": setup.compile}
        if contender.engine == "plain":
            kind = PlainTent if contender.method == "tent" else PlainFrozen
            options = {"mixed_precision": False, "graphs": False}
        elif kind is UniDGLive:
            kind = kind if contender.case == "batch" else find_variant("unidg-live-without-novelty")
            options |= {"learn_batch": setup.learn_batch, "gradients": setup.gradients}
        config = StreamConfig(**settings, **options)
        return TorchLoader(self._model, config, kind), config
