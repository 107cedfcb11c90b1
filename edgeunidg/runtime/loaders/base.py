"""What every kind of model offers."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from edgeunidg.backends.base import Backend
from edgeunidg.config import BATCH_SIZE, MAX_BATCH_SIZE, PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.state.format import Owner

if TYPE_CHECKING:
    from edgeunidg.models.classifier import Classifier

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
    def on_disk(self, scratch: Path) -> Path | None:
        """Where another process finds the model, if there is one. That may be in this folder."""

    def check_retrainable(self) -> None:
        """Raises `UserError` if it cannot be retrained here."""
        if not find_spec("torch"):
            raise UserError(
                "Retraining needs the full install, with torch. Copy the state folder and any export to a machine "
                "that has it, and run `edgeunidg retrain` there: see docs/teaching.md."
            )

    def load(self, *, regions: int, immediate: bool, background: bool, compare: bool) -> Backend:
        """A batch is whole frames of so many `regions`: one if labels must be `immediate`.

        It learns in line, or in the `background`.
        """
        images = self._config.batch_size or (1 if immediate else BATCH_SIZE)
        batch_size = min(MAX_BATCH_SIZE, max(1, images // regions) * regions)
        backend = self._backend(batch_size, self._config.adapt_budget if background else None, compare)
        backend.resize = replace(backend.resize, levels=self._config.levels or backend.resize.levels)
        return backend

    @abstractmethod
    def _backend(self, batch_size: int, budget: float | None, compare: bool) -> Backend: ...
