"""Exported graphs, kept from one run to the next."""

import logging
from collections.abc import Callable

from edgeunidg.errors import UserError
from edgeunidg.exporters.export import FORMAT_VERSION
from edgeunidg.files import cache_folder, write_whole
from edgeunidg.models.classifier import Classifier

log = logging.getLogger(__name__)


def cached_graph(name: str, model: Classifier, make: Callable[[], bytes], check: Callable[[bytes], object]) -> bytes:
    path = cache_folder() / f"{name}-v{FORMAT_VERSION}-{model.fingerprint()[:32]}.onnx"
    try:
        graph = path.read_bytes()
        check(graph)
    except Exception:  # absent, damaged, or from a newer ONNX than this runtime's
        log.info("Exporting the %s encoder to ONNX, once for this model.", name)
        graph = make()
        try:
            write_whole(path, graph)
        except UserError as error:
            log.warning("%s Set EDGEUNIDG_CACHE to keep the export.", error)
    return graph
