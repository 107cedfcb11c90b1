"""Classes without a model."""

from importlib.util import find_spec
from pathlib import Path

from edgeunidg.backends.base import Backend
from edgeunidg.backends.exported.folder import Export
from edgeunidg.backends.exported.providers import choose_gpu
from edgeunidg.backends.general import GeneralBackend, GeneralEncoder
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.loaders.base import Loader
from edgeunidg.runtime.loaders.exported import ExportLoader
from edgeunidg.state.format import Owner
from edgeunidg.state.versions import MODEL, NO_MODEL


class GeneralLoader(Loader):
    classes = ()

    def __init__(self, encoder: GeneralEncoder, config: PredictorConfig) -> None:
        super().__init__(config)
        if config.method not in ("unidg-live", "none"):
            raise UserError(f"Classes without a model run only unidg-live or none. For {config.method}, give a model.")
        if config.teacher:
            raise UserError("--teacher needs a model to be compared with. Give --model too.")
        choose_gpu(config)
        self._encoder = encoder

    def owner(self) -> Owner:
        return Owner(NO_MODEL, None, self._config.method, "none")

    def version(self, folder: Path) -> Loader:
        """A fine-tuned version is an ordinary model, which the light install runs from its export."""
        if not find_spec("torch"):
            return ExportLoader(Export(folder), self._config)
        from edgeunidg.runtime.loaders.in_torch import TorchLoader, resolve_model

        return TorchLoader(resolve_model(folder / MODEL), self._config)

    def on_disk(self, scratch: Path) -> None:
        return None

    def _backend(self, batch_size: int, budget: float | None, compare: bool) -> Backend:
        return GeneralBackend(self._encoder, self._config, batch_size)
