"""One retraining, from a state folder's examples to its next version."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edgeunidg.adaptation.frozen import NoAdaptation
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.backends.base import Backend
from edgeunidg.backends.devices import choose_device
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.exported.folder import Export
from edgeunidg.backends.general import GeneralBackend, GeneralEncoder
from edgeunidg.backends.torch_backend import TorchBackend
from edgeunidg.config import PredictorConfig
from edgeunidg.data.split import FOLDS
from edgeunidg.errors import UserError
from edgeunidg.models.backbones import DEFAULT_MODEL
from edgeunidg.models.checkpoint import load_model, save_model
from edgeunidg.models.classifier import Classifier
from edgeunidg.runtime.exporting import export_live
from edgeunidg.runtime.retrainer import check_enough
from edgeunidg.state.folder import StateFolder
from edgeunidg.state.versions import MODEL, NO_MODEL, Version, Versions
from edgeunidg.teaching.classes import GivenClasses, name_after, read_given
from edgeunidg.teaching.encodings import Encodings
from edgeunidg.teaching.examples import Examples
from edgeunidg.teaching.fitting import fit
from edgeunidg.teaching.head import Encoded
from edgeunidg.teaching.question_folder import read_questions
from edgeunidg.training import retraining
from edgeunidg.types import Example, Pixels, Retrained


def retrain(
    model: Path | None,
    state: Path,
    data: Path | None,
    config: PredictorConfig,
    pictures: Path | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Retrained:
    """`model` is version 0: a model file, an export, or none. `pictures` is a state whose questions show the site."""
    export = Export(model) if model and model.is_dir() else None
    base = load_model(export.model_file() if export else model) if model else None
    fingerprint = export.about.fingerprint if export else base.fingerprint() if base else NO_MODEL
    versions, examples, device = Versions(state), Examples(state), choose_device(config.device)
    if not base and not versions.current() and read_given(state).model:
        raise UserError(f"{state} is used with a model. Give that as --model.")
    current = _checked_version(versions, fingerprint)

    def trained_on(number: int) -> dict[str, str | None]:
        changes = examples.changes[versions.read(number).changes_known :] if number else examples.changes
        labels = versions.labels(number) if number or not base else base.provenance.get("examples", {})
        return {id: name_after(label, changes) for id, label in labels.items()}

    examples.take_classes(GivenClasses(base.classes if base else (), 0, read_given(state).declared))
    labels = {id: example.label for id, example in examples.by_id.items()}
    # Weights cannot unlearn a label, so it starts from before any that has been changed or withdrawn.
    start = next(
        number for number in versions.line(current) if not number or trained_on(number).items() <= labels.items()
    )
    unseen = {id for id, _ in labels.items() - trained_on(start).items()}
    if start == current:
        check_enough(len(unseen), state)

    with versions.alone():
        outcome = retraining.Outcome(None, 0, 0, 0, f"There are only {len(unseen)} new examples.")
        if len(unseen) >= FOLDS:
            present = load_model(versions.folder(start) / MODEL) if start else base
            given = GivenClasses(present.classes if present else (), versions.read(start).changes_known if start else 0)
            site = [picture.image for picture in read_questions(pictures or state)]
            rival = _Present(present, config, examples, given, site)
            outcome = retraining.retrain(
                present or config.backbone or DEFAULT_MODEL,
                rival.counted,
                renamed={old: new for old, new in zip(given.model, rival.of_model, strict=True) if old != new},
                unseen=unseen,
                present=rival.guesses,
                unlabelled=site,
                data=data,
                device=device,
                seed=config.seed,
                progress=progress,
            )
        if outcome.model:
            version = Version(
                base=fingerprint,
                previous=start,
                labels=labels,
                changes_known=len(examples.changes),
                time=time.time(),
                detail=outcome.detail,
            )
            with versions.adding(version) as folder:
                save_model(outcome.model, folder / MODEL)
                # The light install runs only exports, and a site without a model may move to it.
                if (export or not base) and not export_live(outcome.model, folder) and export:
                    raise UserError("The retrained model cannot be exported. Run it from its model file.")
                if not export and device.type == "cpu":  # this fills the cache, and spares the predictor that work
                    TorchBackend(outcome.model, UniDGLive, EagerEngine(), batch_size=1).close()
        elif start != current:
            versions.choose(start)
    now = versions.current()
    ending = "is the new one" if outcome.model else "stays" if now == current else "is back"
    detail = f"{outcome.detail} Version {now} {ending}."
    return Retrained(outcome.model is not None, now, len(labels), outcome.tested, outcome.before, outcome.after, detail)


def _checked_version(versions: Versions, fingerprint: str) -> int:
    versions.check(current := versions.current(), fingerprint)
    if not current and versions.state.is_dir() and (save := StateFolder(versions.state).newest()):
        save.owner.check_model(fingerprint, versions.state)
    return current


class _Present:
    """The version to beat, with its head."""

    def __init__(
        self,
        model: Classifier | None,
        config: PredictorConfig,
        examples: Examples,
        given: GivenClasses,
        site: Sequence[Pixels],
    ) -> None:
        backend: Backend
        if model:
            engine = EagerEngine(choose_device(config.device))
            backend = TorchBackend(model, NoAdaptation, engine, batch_size=1, reference="torch")
        else:
            backend = GeneralBackend(GeneralEncoder(config.backbone), PredictorConfig(device="cpu"), 1)
        self._encodings, self._changes = Encodings(backend, given.changes_known), examples.changes
        self.of_model = given.of_model(examples.changes)
        self._classes = tuple(dict.fromkeys([*filter(None, self.of_model), *examples.classes]))
        self._site = list(map(self._encodings.encode, site))
        self.counted = self._encodings.update(examples.by_id)[0]
        self._encoded = {example.id: self._encodings.of([example]) for example in self.counted}

    def guesses(self, taught: Sequence[Example], tested: Sequence[Example]) -> list[str]:
        pictures = Encoded.joined([self._encoded[example.id] for example in tested])
        snapshot = fit(self._encodings, {x.id: x for x in taught}, self._classes, self._changes, self._site)
        if not snapshot.known:
            return [""] * len(tested)
        return [snapshot.known[column] for column in snapshot.probabilities(pictures).argmax(1)]


def main(
    model: str | None,
    state: str,
    data: str | None,
    pictures: str,
    options: Mapping[str, Any],
    progress: Callable[[float], None],
) -> dict[str, Any]:
    paths = Path(model) if model else None, Path(state), Path(data) if data else None
    return asdict(retrain(*paths, PredictorConfig.of(options), Path(pictures), progress))
