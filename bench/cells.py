"""One cell of `bench streams`: a method on a scenario in a domain, run once and kept."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from edgeunidg.adaptation.base import Adapter, Learning
from edgeunidg.adaptation.engine import Engine
from edgeunidg.adaptation.live import PARTS, UniDGLive
from edgeunidg.adaptation.methods import find_method
from edgeunidg.bench.domains import Domain
from edgeunidg.bench.keys import PREDICTING, code_version, digest
from edgeunidg.bench.scenarios import Script
from edgeunidg.errors import UserError
from edgeunidg.files import write_whole
from edgeunidg.runtime.cuda import describe
from edgeunidg.runtime.predictor import BATCH_SIZE, Predictor, Probabilities

_CURVE_POINTS = 48
_WITHOUT = "unidg-live-without-"
_NO_STATISTICS = "source-statistics"


@dataclass(frozen=True)
class Settings:
    limit: int | None = None
    seed: int = 0
    lr: float | None = None
    learn_batch: int = 32
    gradients: str = "all"

    def learning(self) -> Learning:
        return Learning(self.lr, self.learn_batch, self.gradients)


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


def find_variant(name: str) -> type[Adapter]:
    """A method, or for an ablation `unidg-live-without-PART`."""
    if not name.startswith(_WITHOUT):
        return find_method(name)
    part, parts = name.removeprefix(_WITHOUT), (*PARTS, _NO_STATISTICS)
    if part not in parts:
        raise UserError(f"unidg-live has no part called {part!r}. Choose from {', '.join(sorted(parts))}.")
    return type("Ablated", (UniDGLive,), {"parts": PARTS - {part}})


def run_cell(
    domain: Domain,
    scenario: str,
    method: str,
    settings: Settings,
    engine: Engine,
    folder: Path,
    on_frames: Callable[[int], None],
) -> Cell:
    """The result in `folder` if all that decides it is unchanged, or else a new one, which is kept there."""
    code = code_version(*PREDICTING, *(f"bench/{name}.py" for name in ("cells", "domains", "effects", "scenarios")))
    key = [domain.name, domain.fingerprint, scenario, method, asdict(settings), describe(engine), code]
    path = folder / f"{digest(key)}.json"
    with suppress(OSError, ValueError, TypeError):
        return Cell(**json.loads(path.read_bytes()))
    script = domain.script(scenario, settings.limit, settings.seed)
    if method == _WITHOUT + _NO_STATISTICS:
        script = replace(script, model=copy(script.model))
        script.model.statistics = None
    predictor = Predictor(
        script.model,
        find_variant(method),
        engine,
        compare=True,
        reference="torch" if engine.half else "auto",
        learning=settings.learning(),
    )
    cell = _play(script, predictor, (domain.name, scenario, method), on_frames)
    write_whole(path, json.dumps(asdict(cell)))
    return cell


def _play(script: Script, predictor: Predictor, names: tuple[str, str, str], on_frames: Callable[[int], None]) -> Cell:
    views = [Probabilities(len(script.model.classes), smooth=smooth) for smooth in (False, False, True, True)]
    labels: list[int] = []
    shift: list[float] = []
    guesses, rollbacks, started = [], 0, time.perf_counter()
    while batch := list(islice(script.shots, BATCH_SIZE)):
        outputs = predictor([pixels for pixels, _ in batch])
        assert outputs.frozen is not None and outputs.shift is not None
        logits = [outputs.logits, outputs.frozen] * 2
        guesses.append(torch.stack([view(x).argmax(1) for view, x in zip(views, logits, strict=True)]))
        labels += [-1 if label is None else label for _, label in batch]
        shift += outputs.shift
        rollbacks += len(outputs.rollbacks)
        on_frames(len(labels))
    truth = np.array(labels)
    scored = np.flatnonzero(truth >= 0)
    if not len(scored):
        raise UserError(f"No frame of {names[0]} has a label. Frames are counted from 0.")
    right = 100.0 * (torch.cat(guesses, dim=1).numpy() == truth)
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
        steps=predictor.adapter.steps,
        rollbacks=rollbacks,
        seconds=time.perf_counter() - started,
        curve_frames=curve(np.arange(len(truth))),
        curve=curve(right[0]),
        frozen_curve=curve(right[1]),
        shift_curve=curve(np.array(shift)),
    )
