"""A model file, which runs in torch."""

import gc
import logging
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from torch import nn

from edgeunidg import gpu
from edgeunidg.adaptation.adapter import Adapter, Learning
from edgeunidg.adaptation.registry import find_method
from edgeunidg.backends.base import Backend
from edgeunidg.backends.devices import choose_device
from edgeunidg.backends.engines import make_engine
from edgeunidg.backends.reference import open_reference
from edgeunidg.backends.torch_backend import TorchBackend
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.models.backbones import DEFAULT_MODEL
from edgeunidg.models.checkpoint import load_model, save_model
from edgeunidg.models.classifier import Classifier, checksum
from edgeunidg.models.pretrained import from_classifier
from edgeunidg.runtime.loaders.base import Loader, ModelLike
from edgeunidg.state.format import Owner
from edgeunidg.state.versions import MODEL

log = logging.getLogger(__name__)


def resolve_model(model: ModelLike) -> Classifier:
    if model is None:
        return from_classifier(DEFAULT_MODEL)[0]
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    if not isinstance(model, Classifier):
        cure = " A bare nn.Module has no class names or preprocessing." * isinstance(model, nn.Module)
        raise UserError(
            f"The model is a {type(model).__name__}.{cure} Pass a model's path, or the Classifier that "
            "edgeunidg.train(), import_model() or load_model() gives."
        )
    return model


def owner_of(model: Classifier, method: str, gradients: str) -> Owner:
    statistics = checksum(vars(model.statistics)) if model.statistics else None
    return Owner(model.fingerprint(), statistics, method, gradients if find_method(method).learns_apart else "all")


class TorchLoader(Loader):
    def __init__(self, model: Classifier, config: PredictorConfig, method: type[Adapter] | None = None) -> None:
        """A benchmark may give a `method` that no setting names."""
        super().__init__(config)
        self._model, self._method = model, method or find_method(config.method)
        self._engine = make_engine(
            choose_device(config.device),
            mixed_precision=config.mixed_precision,
            graphs=config.graphs,
            compiled=config.compile,
        )
        self._learning = Learning(config.lr, config.learn_batch, config.gradients, seed=config.seed)
        ignored = self._learning != Learning(config.lr, seed=config.seed) or config.adapt_budget not in (None, 0.5)
        if ignored and not self._method.learns_apart:
            log.warning(
                "--adapt-budget, --learn-batch and --gradients are for unidg-live, and %s ignores them.", config.method
            )
        self.classes, self.needs_batch = self._model.classes, self._method.needs_batch

    def owner(self) -> Owner:
        return owner_of(self._model, self._config.method, self._config.gradients)

    def version(self, folder: Path) -> Loader:
        return TorchLoader(load_model(folder / MODEL), self._config)

    def on_disk(self, scratch: Path) -> Path:
        save_model(self._model, scratch / MODEL)
        return scratch / MODEL

    def _backend(self, batch_size: int, budget: float | None, compare: bool) -> Backend:
        make = partial(
            TorchBackend,
            self._model,
            self._method,
            self._engine,
            batch_size=batch_size,
            reference=self._config.reference,
            compare=compare,
            learning=replace(self._learning, budget=budget),
        )
        if self._engine.device.type != "cuda":
            return make()
        gc.collect()  # earlier versions hold their memory on the GPU in cycles
        if (kind := self._config.reference) in ("onnx", "tensorrt"):
            # Exporting and building take up to minutes, so they are not part of the turn that the cameras wait for.
            make = partial(make, opened=open_reference(self._model, kind, self._engine, batch_size))
        return gpu.own(make)
