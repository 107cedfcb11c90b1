"""Exporting a model, as it was trained or as a stream has adapted it."""

import os
from pathlib import Path

from edgeunidg.adaptation.base import Learning
from edgeunidg.adaptation.engine import Engine
from edgeunidg.adaptation.methods import find_method
from edgeunidg.errors import UserError
from edgeunidg.exporters.export import Adapted, ExportedFile, exportable, write_graphs
from edgeunidg.models.classifier import Classifier
from edgeunidg.runtime.keeper import restore
from edgeunidg.runtime.predictor import Predictor
from edgeunidg.runtime.saved import Owner, StateFolder


def export(
    model: Classifier, folder: str | os.PathLike[str], *, state: str | os.PathLike[str] | None = None
) -> list[ExportedFile]:
    """Write `reference.onnx` and `classifier.onnx`. With a `state` folder, the classifier is the adapted predictor."""
    return write_graphs(model, Path(folder), None if state is None else _adapted(model, StateFolder(state)))


def _adapted(model: Classifier, folder: StateFolder) -> Adapted:
    if (save := folder.newest()) is None:
        raise UserError(f"{folder.path} holds no saved state. Stream with --state first, or leave it out.")
    owner = save.owner
    owner.check(Owner.of(model, owner.method, owner.gradients), folder.path)
    method = find_method(owner.method)
    if method.batch_statistics:
        raise UserError(
            f"{owner.method} normalises each batch by its own statistics, so it has no frame-by-frame form to "
            "export. Adapt with unidg-live."
        )
    learning = Learning(gradients=owner.gradients)
    predictor = Predictor(exportable(model), method, Engine(), batch_size=1, reference="torch", learning=learning)
    restore(predictor, save)
    predictor.adapter.settle()
    return Adapted(predictor.adapter.predict, {"method": owner.method, "steps": predictor.adapter.steps})
