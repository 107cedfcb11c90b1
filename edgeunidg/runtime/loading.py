"""From a model and its settings to a backend. Only a model that needs torch imports it."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from edgeunidg.backends.base import Backend
from edgeunidg.backends.exported.backend import ExportBackend
from edgeunidg.backends.exported.folder import Export
from edgeunidg.backends.exported.providers import choose_gpu
from edgeunidg.config import BATCH_SIZE, MAX_BATCH_SIZE, PredictorConfig
from edgeunidg.errors import UserError, full_install
from edgeunidg.exporters.live_format import FOLDER
from edgeunidg.state.format import Owner

if TYPE_CHECKING:
    from edgeunidg.models.classifier import Classifier

log = logging.getLogger(__name__)

ModelLike: TypeAlias = "Classifier | str | os.PathLike[str] | None"


class Loader(ABC):
    """Checks what is quick to check at once, and leaves the slow part to `load`."""

    classes: tuple[str, ...]
    needs_batch = False

    def __init__(self, config: PredictorConfig) -> None:
        self._config = config

    @abstractmethod
    def owner(self) -> Owner: ...

    @abstractmethod
    def version(self, folder: Path) -> "Loader":
        """For the retrained version of the model that is in this folder."""

    @abstractmethod
    def on_disk(self, scratch: Path) -> Path:
        """Where another process finds the model, which may be in this folder."""

    def check_retrainable(self) -> None:  # noqa: B027
        """Raises `UserError` if it cannot be retrained here."""

    def load(self, *, regions: int, prompt: bool, beside: bool, compare: bool) -> Backend:
        """A batch is whole frames of so many `regions`: one if labels must be `prompt`. It may learn `beside` them."""
        images = self._config.batch_size or (1 if prompt else BATCH_SIZE)
        batch_size = min(MAX_BATCH_SIZE, max(1, images // regions) * regions)
        return self._backend(batch_size, self._config.adapt_budget if beside else None, compare)

    @abstractmethod
    def _backend(self, batch_size: int, budget: float | None, compare: bool) -> Backend: ...


class ExportLoader(Loader):
    def __init__(self, export: Export, config: PredictorConfig, kind: type[ExportBackend] = ExportBackend) -> None:
        super().__init__(config)
        if config.method not in ("unidg-live", "none"):
            raise UserError(f"An export runs only unidg-live or none. For {config.method}, give the model file.")
        if config.reference == "torch":
            raise UserError("An export runs without torch. Use --reference auto, or give the model file.")
        fixed = {"gradients": "none", "lr": None, "learn_batch": export.about.learn_batch, "compile": False}
        for name, value in config.given().items():
            if value != fixed.get(name, value):
                flag, how = name.replace("_", "-"), f"without gradients, {fixed['learn_batch']} frames at a time"
                log.warning("An export learns %s, and ignores --%s.", how, flag)
        choose_gpu(config)
        self._export, self._kind, self.classes = export, kind, export.classes

    def owner(self) -> Owner:
        about, method = self._export.about, self._config.method
        return Owner(about.fingerprint, about.statistics, method, "all" if method == "none" else "none")

    def version(self, folder: Path) -> Loader:
        if not (folder / FOLDER).is_dir():
            raise UserError(f"{folder} has no export. Revert it, and retrain with the export as the --model.")
        return ExportLoader(Export(folder), self._config, self._kind)

    def on_disk(self, scratch: Path) -> Path:
        return self._export.path

    def check_retrainable(self) -> None:
        if not find_spec("torch"):
            raise UserError(
                "Retraining needs the full install, with torch. Copy the export and the state folder to a machine "
                "that has it, and run `edgeunidg retrain` there: see docs/teaching.md."
            )
        self._export.model_file()

    def _backend(self, batch_size: int, budget: float | None, compare: bool) -> Backend:
        return self._kind(self._export, self._config, batch_size, budget, compare=compare)


def make_loader(model: ModelLike, config: PredictorConfig, opened: dict[Any, Any] | None = None) -> Loader:
    """A folder is an export. Loaders that are given the same `opened` read each model once."""
    known = {} if opened is None else opened

    def once(read: Callable[[Any], Any]) -> Any:
        if (key := str(model)) not in known:
            known[key] = read(model)
        return known[key]

    if isinstance(model, str | os.PathLike):
        if os.path.isdir(model):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
            return ExportLoader(once(lambda path: Export(Path(path))), config)
        if not os.path.exists(model):  # noqa: PTH110
            raise UserError(
                f"The model {model} does not exist. Make a model file with `edgeunidg train` or `edgeunidg import`."
            )
        if Path(model).suffix == ".onnx":
            raise UserError(f"{model} cannot adapt by itself. Give the whole folder that `edgeunidg export` wrote.")
    with full_install("Any model but a folder from `edgeunidg export`"):
        from edgeunidg.adaptation.registry import find_method
        from edgeunidg.runtime.torch_loader import TorchLoader, resolve_model

    method = find_method(config.method)  # before a download
    return TorchLoader(once(resolve_model), config, method)
