"""Timing an export, in a process that never imports torch."""

from pathlib import Path
from typing import Any

from edgeunidg.backends.exported.backend import ExportBackend
from edgeunidg.backends.exported.folder import Export
from edgeunidg.backends.exported.graph import Values
from edgeunidg.bench.speed.trials import Trial
from edgeunidg.config import StreamConfig
from edgeunidg.runtime.loaders.base import Loader
from edgeunidg.runtime.loaders.exported import ExportLoader


class _AdmitsAll(ExportBackend):
    def _admits(self, verdict: Values) -> bool:
        return True


class RunnerTrial(Trial):
    def _load(self, model: Path) -> None:
        self._export = Export(model)

    def _loader(self, settings: dict[str, Any]) -> tuple[Loader, StreamConfig]:
        config = StreamConfig(**settings, reference=self._setup.reference.replace("torch", "auto"))
        kind = ExportBackend if self._contender.case == "batch" else _AdmitsAll
        return ExportLoader(self._export, config, kind), config
