"""The frozen encoder, in ONNX Runtime or in torch."""

import logging
import os
from pathlib import Path

import platformdirs
from torch import Tensor

from edgeunidg.adaptation.base import Reference
from edgeunidg.adaptation.engine import Engine
from edgeunidg.errors import UserError, first_line
from edgeunidg.exporters.export import FORMAT_VERSION, check, convert
from edgeunidg.exporters.session import CUDA, Session
from edgeunidg.files import write_whole
from edgeunidg.models.classifier import Classifier

log = logging.getLogger(__name__)

KINDS = ("auto", "onnx", "torch")


class FrozenReference:
    """Runs once per batch, however many ask for that batch's features."""

    def __init__(self, run: Reference, description: str) -> None:
        self._run, self.description = run, description
        self._last: tuple[Tensor, Tensor] | None = None

    def __call__(self, images: Tensor) -> Tensor:
        if self._last is None or self._last[0] is not images:
            self._last = (images, self._run(images))
        return self._last[1]


def open_reference(model: Classifier, kind: str, engine: Engine, batch_size: int) -> FrozenReference:
    """`auto` is ONNX Runtime if that can run this model on the engine's device, and says so if not."""
    if kind != "torch":
        try:
            session = Session(_cached_graph(model), engine.device)
            session(model.blank(batch_size).to(engine.device))  # a missing CUDA library may show only now
        except Exception as error:
            if kind == "onnx":
                raise UserError(f"{first_line(error)}. Use --reference torch.") from error
            log.warning("%s. The reference runs in torch.", first_line(error))
        else:
            stranded = engine.device.type == "cuda" and session.provider != CUDA
            if stranded:
                instead = "on the CPU" if kind == "onnx" else "in torch"
                log.warning("ONNX Runtime has no working CUDA provider here. The reference runs %s.", instead)
            if kind == "onnx" or not stranded:
                return FrozenReference(session, f"ONNX Runtime, {session.provider}")
    frozen = engine.place(model)
    return FrozenReference(engine.capture(lambda x: engine.encode(frozen, x), frozen.blank(batch_size)), "torch")


def _cached_graph(model: Classifier) -> bytes:
    folder = Path(os.environ.get("EDGEUNIDG_CACHE") or platformdirs.user_cache_dir("edgeunidg"))
    path = folder / f"reference-v{FORMAT_VERSION}-{model.fingerprint()[:32]}.onnx"
    try:
        graph = path.read_bytes()
        check(graph, model, "features")
    except Exception:  # absent, damaged, or from a newer ONNX than this runtime's
        log.info("Exporting the frozen reference to ONNX, once for this model.")
        graph, _ = convert(model, "features")
        try:
            write_whole(path, graph)
        except UserError as error:
            log.warning("%s Set EDGEUNIDG_CACHE to keep the export.", error)
    return graph
