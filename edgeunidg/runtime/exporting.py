"""Exporting a model, as it was trained or as a stream has adapted it."""

import os
from pathlib import Path

from edgeunidg.adaptation.adapter import Learning
from edgeunidg.adaptation.optimiser import Optimiser
from edgeunidg.adaptation.registry import find_method
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.torch_backend import TorchBackend
from edgeunidg.errors import UserError
from edgeunidg.exporters.export import Adapted, ExportedFile, exportable, write_graphs
from edgeunidg.models.classifier import Classifier
from edgeunidg.runtime.loading import owner_of
from edgeunidg.state.autosave import restore
from edgeunidg.state.site import folders_in


def export(
    model: Classifier, folder: str | os.PathLike[str], *, state: str | os.PathLike[str] | None = None
) -> list[ExportedFile]:
    """Write `reference.onnx` and `classifier.onnx`. With a `state` folder, the classifier is the adapted predictor."""
    return write_graphs(model, Path(folder), None if state is None else _adapted(model, Path(state)))


def _adapted(model: Classifier, path: Path) -> Adapted:
    folder, *others = folders_in(path)
    if others and folder.path != path:
        raise UserError(f"{path} holds a whole site's state. Give one predictor's folder, such as {folder.path}.")
    if (save := folder.newest()) is None:
        raise UserError(f"{folder.path} holds no saved state. Stream with --state first, or leave it out.")
    owner = save.owner
    owner.check(owner_of(model, owner.method, owner.gradients), folder.path)
    method = find_method(owner.method)
    if method.batch_statistics:
        raise UserError(
            f"{owner.method} normalises each batch by its own statistics, so it has no frame-by-frame form to "
            "export. Adapt with unidg-live."
        )
    learning = Learning(gradients=owner.gradients)
    backend = TorchBackend(exportable(model), method, EagerEngine(), batch_size=1, reference="torch", learning=learning)
    restore(backend, save)
    for part in backend.adapter.modules():
        if isinstance(part, Optimiser):
            part.detach()
    return Adapted(backend.adapter.predict, {"method": owner.method, "steps": backend.adapter.steps_taken})
