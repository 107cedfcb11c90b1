"""Exporting a model, as it was trained or as a stream has adapted it."""

import logging
import os
from pathlib import Path
from typing import Any

from edgeunidg.adaptation.adapter import Adapter, Learning
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.live.passes import Passes
from edgeunidg.adaptation.optimiser import Optimiser
from edgeunidg.adaptation.registry import find_method
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.torch_backend import TorchBackend
from edgeunidg.errors import UserError, first_line, out_of_memory
from edgeunidg.exporters.export import FILES, Adapted, ExportedFile, convert, exportable
from edgeunidg.exporters.live import CHECKED_STEPS, convert_live
from edgeunidg.exporters.live_format import FOLDER, GRAPHS, MODEL
from edgeunidg.files import check_writable, write_together
from edgeunidg.models.checkpoint import load_model, serialise
from edgeunidg.models.classifier import Classifier, checksum
from edgeunidg.runtime.loaders.in_torch import owner_of
from edgeunidg.state import versions
from edgeunidg.state.autosave import restore
from edgeunidg.state.folder import StateFolder
from edgeunidg.state.site import one_folder
from edgeunidg.teaching.examples import Examples

log = logging.getLogger(__name__)


def export(
    model: Classifier, folder: str | os.PathLike[str], *, state: str | os.PathLike[str] | None = None
) -> list[ExportedFile]:
    """Write `reference.onnx` and `classifier.onnx`, which are returned, and the folder `live`, which goes on adapting.

    With a `state` folder, the classifier is the adapted predictor, and `live` starts from there.
    Nothing is replaced until everything has matched torch.
    """
    paths, live = {Path(folder, name): output for name, output in FILES.items()}, _live_paths(folder)
    bundled = Path(folder, FOLDER, MODEL)
    for path in (*paths, *live.values(), bundled):
        check_writable(path)
    adapter, about = None, None
    if state is not None:
        model = _current(model, saved := one_folder(Path(state)))
        adapter, about = _restored(model, saved)
    adapted = Adapted(adapter.predict, about) if adapter and about else None
    graphs = {
        path: convert(model, output, adapted if output == "probabilities" else None) for path, output in paths.items()
    }
    if about and not isinstance(adapter, UniDGLive):
        log.warning("%s/ runs unidg-live, so it starts from the model, and not from %s.", FOLDER, about["method"])
    adapting, error = _live_graphs(model, *((adapter, about) if isinstance(adapter, UniDGLive) else ()))
    files = {path: graph for path, (graph, _) in graphs.items()} | {live[k]: x for k, x in adapting.items()}
    write_together(files | ({bundled: serialise(model)} if adapting else {}))
    if adapting:
        message = "Wrote %s, which goes on adapting. Largest error against torch: %.1e over %d learning steps."
        log.info(message, Path(folder, FOLDER), error, CHECKED_STEPS)
    else:
        for path in (*live.values(), bundled):  # or an earlier model's would be run in this one's name
            path.unlink(missing_ok=True)
    return [ExportedFile(path, errors) for path, (_, errors) in graphs.items()]


def export_live(model: Classifier, folder: Path) -> bool:
    """Write only what the runner needs. Returns whether the model allowed it."""
    graphs, _ = _live_graphs(model)
    write_together({_live_paths(folder)[name]: graph for name, graph in graphs.items()})
    return bool(graphs)


def _live_paths(folder: str | os.PathLike[str]) -> dict[str, Path]:
    return {name: Path(folder, FOLDER, f"{name}.onnx") for name in (*GRAPHS, "start")}


def _live_graphs(
    model: Classifier, learnt: UniDGLive | None = None, about: dict[str, Any] | None = None
) -> tuple[dict[str, bytes], float]:
    """The graphs by name and their error, or after a warning none."""
    passes, owner = Passes(exportable(model), EagerEngine()), owner_of(model, "unidg-live", "none")
    fingerprint = owner.model
    if learnt and (weights := passes.take_over(learnt)):
        fingerprint = checksum({f"{fingerprint}.{name}": x for name, x in weights.items()})
    try:
        return convert_live(model, passes, fingerprint, owner.statistics, about)
    except Exception as trouble:
        if out_of_memory(trouble):
            raise
        log.warning("There is no %s/, as this model's adaptation cannot be exported: %s.", FOLDER, first_line(trouble))
        return {}, 0.0


def _current(model: Classifier, folder: StateFolder) -> Classifier:
    """The version of the model that the state has reached."""
    folder.versions.check(folder.version, model.fingerprint())
    examples = Examples(folder.path)
    if len(examples.changes) > (folder.versions.read(folder.version).changes_known if folder.version else 0):
        log.warning("The export has the classes that the model was trained with. Retrain first, to change them.")
    if left := examples.by_id.keys() - folder.versions.labels(folder.version).keys():
        log.warning("%d example(s) are not in the export. Run `edgeunidg retrain` first, to put them in.", len(left))
    return load_model(folder.home / versions.MODEL) if folder.version else model


def _restored(model: Classifier, folder: StateFolder) -> tuple[Adapter | None, dict[str, Any] | None]:
    if (save := folder.newest()) is None:
        if folder.version:
            return None, None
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
    return backend.adapter, {"method": owner.method, "steps": backend.adapter.steps_taken}
