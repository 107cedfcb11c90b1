"""Choosing the loader for a model."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edgeunidg.backends.exported.folder import Export
from edgeunidg.backends.general import GeneralEncoder
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError, full_install
from edgeunidg.runtime.loaders.base import Loader, ModelLike
from edgeunidg.runtime.loaders.exported import ExportLoader
from edgeunidg.runtime.loaders.general import GeneralLoader

log = logging.getLogger(__name__)


def make_loader(model: ModelLike, config: PredictorConfig, opened: dict[Any, Any] | None = None) -> Loader:
    """A folder is an export. Loaders that are given the same `opened` read each model once."""
    known = {} if opened is None else opened

    def once(read: Callable[[Any], Any], name: object = model) -> Any:
        if (key := (read, str(name))) not in known:
            known[key] = read(name)
        return known[key]

    if model is None and config.names_classes:
        return GeneralLoader(once(GeneralEncoder, config.backbone), config)
    if model is None and config.backbone:
        log.warning("--backbone is only for --classes, so the ImageNet model runs. `edgeunidg import` makes another.")
    if isinstance(model, str | os.PathLike):
        if os.path.isdir(model):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
            return ExportLoader(once(Export, Path(model)), config)
        if not os.path.exists(model):  # noqa: PTH110
            raise UserError(
                f"The model {model} does not exist. Make a model file with `edgeunidg train` or `edgeunidg import`."
            )
        if Path(model).suffix == ".onnx":
            raise UserError(f"{model} cannot adapt by itself. Give the whole folder that `edgeunidg export` wrote.")
    with full_install("Any model but a folder from `edgeunidg export`, or --classes without one,"):
        from edgeunidg.adaptation.registry import find_method
        from edgeunidg.runtime.loaders.in_torch import TorchLoader, resolve_model

    find_method(config.method)  # before a download
    return TorchLoader(once(resolve_model), config)
