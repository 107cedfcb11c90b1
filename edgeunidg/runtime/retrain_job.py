"""One retraining, from a state folder's examples to its next version."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.backends.devices import choose_device
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.exported.folder import Export
from edgeunidg.backends.torch_backend import TorchBackend
from edgeunidg.errors import UserError
from edgeunidg.models.checkpoint import load_model, save_model
from edgeunidg.models.classifier import Classifier
from edgeunidg.runtime.exporting import export_live
from edgeunidg.state.folder import StateFolder
from edgeunidg.state.versions import MODEL, Version, Versions
from edgeunidg.teaching.examples import FOLDS, ExampleFolder, check_enough, spell
from edgeunidg.training.retraining import Retraining
from edgeunidg.training.tuning import Progress
from edgeunidg.types import Retrained


def retrain(
    model: Path, state: Path, data: Path | None, device: str, seed: int, progress: Progress = lambda share: None
) -> Retrained:
    """`model` is version 0: a model file, or an export, in which case the new version is exported too."""
    export = Export(model) if model.is_dir() else None
    base, chosen = load_model(export.model_file() if export else model), choose_device(device)
    fingerprint, versions = export.about.fingerprint if export else base.fingerprint(), Versions(state)
    versions.check(current := versions.current(), fingerprint)
    if not current and state.is_dir() and (save := StateFolder(state).newest()):
        save.owner.check_model(fingerprint, state)
    examples, _ = spell(ExampleFolder(state).examples().values(), base.classes)
    labels = {example.id: example.label for example in examples}
    # Weights cannot unlearn a label, so it starts from before any that has been changed or withdrawn.
    start = next(number for number in versions.line(current) if versions.labels(number).items() <= labels.items())
    known = versions.labels(start) if start else base.provenance.get("examples", {})
    new = {id for id, label in labels.items() if known.get(id) != label}
    if start == current:
        check_enough(len(new), state)

    with versions.alone():
        done = Retrained(False, start, len(examples), 0, 0, 0, f"There are only {len(new)} new examples.")
        if len(new) >= FOLDS:
            present = load_model(versions.folder(start) / MODEL) if start else base
            retraining = Retraining(present, examples, data, chosen, seed, progress)
            trial = retraining.cross_validate(new)
            done = Retrained(trial.passed, start, len(examples), trial.tested, trial.before, trial.after, trial.verdict)
        if done.accepted:
            version = Version(base=fingerprint, previous=start, labels=labels, time=time.time(), detail=done.detail)
            with versions.adding(version) as folder:
                save_model(retrained := retraining.finish(), folder / MODEL)
                if export and not export_live(retrained, folder):
                    raise UserError("The retrained model cannot be exported. Run it from its model file.")
                if not export:
                    fill_cache(retrained, chosen)
        elif start != current:
            versions.choose(start)
    now = versions.current()
    outcome = f"Version {now} " + ("is the new one." if done.accepted else "stays." if now == current else "is back.")
    return replace(done, version=now, detail=f"{done.detail} {outcome}")


def fill_cache(model: Classifier, device: torch.device) -> None:
    """This spares the predictor that work."""
    if device.type == "cpu":
        TorchBackend(model, UniDGLive, EagerEngine(), batch_size=1).close()


def main(model: str, state: str, data: str | None, device: str, seed: int, progress: Progress) -> dict[str, Any]:
    return asdict(retrain(Path(model), Path(state), Path(data) if data else None, device, seed, progress))
