"""One cell of `bench streams`: a method on a scenario in a domain, run once and kept."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from copy import copy
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeunidg.adaptation.adapter import Learning
from edgeunidg.backends.base import Backend
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.torch_backend import TorchBackend
from edgeunidg.bench.keys import PREDICTING, code_version, digest
from edgeunidg.bench.scenarios.ablations import WITHOUT_STATISTICS, find_variant
from edgeunidg.bench.scenarios.domains import Domain
from edgeunidg.bench.scenarios.scripts import Script
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.files import write_whole
from edgeunidg.models.classifier import Classifier
from edgeunidg.runtime.loaders.in_torch import TorchLoader
from edgeunidg.runtime.results import Result
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.sensing.faults import Faults
from edgeunidg.sensing.history import History, Probabilities
from edgeunidg.types import Floats

_CURVE_POINTS = 48
_CONFIG = PredictorConfig(skip_still=False, device="cpu")


@dataclass(frozen=True)
class Settings:
    limit: int | None = None
    seed: int = 0
    lr: float | None = None
    learn_batch: int = 32
    gradients: str = "all"

    def learning(self) -> Learning:
        return Learning(self.lr, self.learn_batch, self.gradients, seed=self.seed)


@dataclass(frozen=True)
class Cell:
    """Scores are percentages. Each curve has a value for each of `curve_frames`."""

    domain: str
    scenario: str
    method: str
    score: float
    frozen: float
    score_smoothed: float
    frozen_smoothed: float
    frames: int
    steps: int
    rollbacks: int
    seconds: float
    curve_frames: list[float]
    curve: list[float]
    frozen_curve: list[float]
    shift_curve: list[float]
    flagged: float
    """Frames called unfamiliar or blank: of a bad stretch, if there is one."""


def run_cell(
    domain: Domain,
    scenario: str,
    method: str,
    settings: Settings,
    engine: EagerEngine,
    folder: Path,
    on_frames: Callable[[int], None],
) -> Cell:
    """The result in `folder` if all that decides it is unchanged, or else a new one, which is kept there."""
    code = code_version(*PREDICTING, "bench/scenarios/*.py")
    key = [domain.name, domain.fingerprint, scenario, method, asdict(settings), engine.describe(), code]
    path = folder / f"{digest(key)}.json"
    with suppress(OSError, ValueError, TypeError):
        return Cell(**json.loads(path.read_bytes()))
    script = domain.script(scenario, settings.limit, settings.seed)
    if method == WITHOUT_STATISTICS:
        script = replace(script, model=copy(script.model))
        script.model.statistics = None
    backend = TorchBackend(
        script.model,
        find_variant(method),
        engine,
        compare=True,
        reference="torch" if engine.half else "auto",
        learning=settings.learning(),
    )
    cell = _play(script, backend, (domain.name, scenario, method), on_frames)
    write_whole(path, json.dumps(asdict(cell)))
    return cell


class _Loader(TorchLoader):
    """For a backend that has been made already, with parts that no setting can choose."""

    def __init__(self, model: Classifier, backend: Backend) -> None:
        super().__init__(model, _CONFIG)
        self._ready = backend

    def _backend(self, batch_size: int, budget: float | None, compare: bool) -> Backend:
        return self._ready


class _Noting(Probabilities):
    """Keeps each frame's label, without smoothing and with it."""

    def __init__(self) -> None:
        super().__init__(smooth=True)
        self.labels: list[NDArray[np.int64]] = []

    def __call__(self, logits: Floats, cuts: Sequence[bool] = (), revision: int = 0) -> Floats:
        smoothed = super().__call__(logits, cuts, revision)
        self.labels.append(np.stack([logits.argmax(1), smoothed.argmax(1)]))
        return smoothed


def _play(script: Script, backend: Backend, names: tuple[str, str, str], on_frames: Callable[[int], None]) -> Cell:
    region = History(_CONFIG)
    region.adapted, region.frozen = views = _Noting(), _Noting()
    labels: list[int] = []
    results: list[Result] = []
    started = time.perf_counter()
    loader = _Loader(script.model, backend)
    with closing(ModelRunner(loader, _CONFIG, {}, immediate=False, background=False, compare=True)) as runner:
        while batch := list(islice(script.shots, backend.batch_size)):
            faults = [Faults.of_region(pixels) for pixels, _ in batch]
            results += [result for (result,) in runner([[pixels] for pixels, _ in batch], [region], faults)]
            labels += [-1 if label is None else label for _, label in batch]
            on_frames(len(labels))
        runner.learn()
        rollbacks = sum(kind == "rollback" for kind, _ in runner.take_events())
    guesses = np.stack([np.hstack(view.labels) for view in views], 1).reshape(4, -1)
    truth = np.array(labels)
    scored = np.flatnonzero(truth >= 0)
    if not len(scored):
        raise UserError(f"No frame of {names[0]} has a label. Frames are counted from 0.")
    right = 100.0 * (guesses == truth)
    groups = [np.flatnonzero(truth == label) for label in np.unique(truth[scored])] if script.by_class else [scored]
    score, frozen, smoothed, frozen_smoothed = np.mean([right[:, group].mean(1) for group in groups], axis=0).tolist()
    spans = np.array_split(scored, min(_CURVE_POINTS, len(scored)))

    def curve(values: NDArray[Any]) -> list[float]:
        return [round(float(values[span].mean()), 3) for span in spans]

    return Cell(
        *names,
        score=score,
        frozen=frozen,
        score_smoothed=smoothed,
        frozen_smoothed=frozen_smoothed,
        frames=len(truth),
        steps=backend.progress().steps,
        rollbacks=rollbacks,
        seconds=time.perf_counter() - started,
        curve_frames=curve(np.arange(len(truth))),
        curve=curve(right[0]),
        frozen_curve=curve(right[1]),
        shift_curve=curve(np.array([result.shift for result in results])),
        flagged=100 * fmean(x.status in ("unfamiliar", "blank") for x in results[slice(*script.stretch)]),
    )
