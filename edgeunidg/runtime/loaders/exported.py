"""A folder from `edgeunidg export`."""

import logging
from pathlib import Path

from edgeunidg.backends.base import Backend
from edgeunidg.backends.exported.backend import ExportBackend
from edgeunidg.backends.exported.folder import Export
from edgeunidg.backends.exported.providers import choose_gpu
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.exporters.live_format import FOLDER
from edgeunidg.runtime.loaders.base import Loader
from edgeunidg.state.format import Owner

log = logging.getLogger(__name__)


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
        super().check_retrainable()
        self._export.model_file()

    def _backend(self, batch_size: int, budget: float | None, compare: bool) -> Backend:
        return self._kind(self._export, self._config, batch_size, budget, compare=compare)
