"""TensorRT through ONNX Runtime, with an engine cache that cannot serve the wrong engine."""

import ctypes
import ctypes.util
import hashlib
import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypeVar

from edgeunidg.errors import UserError
from edgeunidg.exporters.runtime import TENSORRT, ParityError, onnxruntime, open_graph
from edgeunidg.jobs import Job, threads_job
from edgeunidg.pictures.resize import Resize

log = logging.getLogger(__name__)

TOLERANCE = 0.05  # for fp16
_BUILD = f"{__name__}:build"


class _Running(Protocol):
    provider: str


Running = TypeVar("Running", bound=_Running)


def version() -> str | None:
    """None if TensorRT is not installed. ONNX Runtime lists its provider even then."""
    if TENSORRT not in onnxruntime().get_available_providers():
        return None
    with suppress(ImportError):
        return str(import_module("tensorrt").__version__)  # which also loads the libraries of a wheel
    library = ctypes.util.find_library("nvinfer")
    return library and str(ctypes.CDLL(library).getInferLibVersion())


@dataclass(frozen=True)
class EngineCache:
    """All that decides one, beside the versions of TensorRT and ONNX Runtime."""

    graph: bytes
    resize: Resize
    batch_size: int
    half: bool
    gpu: int
    machine: str

    def open(
        self, cache: Path, make: Callable[[dict[str, Any]], Running], check: Callable[[Running], object]
    ) -> Running:
        """What `make` gives for the provider's options, once it has passed `check`.

        A cached engine that does not is built again, but a new one is given up.
        """
        if (installed := version()) is None:
            raise RuntimeError("TensorRT is not installed, or this ONNX Runtime was built without it")
        key = [installed, onnxruntime().__version__, self.machine, self.half, self.batch_size]
        folder = cache / f"tensorrt-{hashlib.sha256(self.graph + repr(key).encode()).hexdigest()[:32]}"
        options = {"trt_fp16_enable": self.half, "trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder)}
        for bound, count in (("min", 1), ("opt", self.batch_size), ("max", self.batch_size)):
            options[f"trt_profile_{bound}_shapes"] = f"images:{count}x{self.resize.height}x{self.resize.width}x3"
        job = threads_job.get(Job())

        def load() -> Running:
            # Every time, as only ONNX Runtime knows whether it would build the engine again.
            with TemporaryDirectory() as scratch:
                (graph := Path(scratch) / "graph.onnx").write_bytes(self.graph)
                job.run("Building a TensorRT engine", _BUILD, graph=graph, gpu=self.gpu, options=options)
            running = make(options)
            _check_provider(running.provider)
            check(running)
            return running

        complete, refused = folder / "complete", folder / "refused"  # a build that was cut short has neither
        if refused.exists():
            raise RuntimeError(f"TensorRT's engine was refused, as {refused.read_text()}. Delete {folder} to try again")
        if complete.exists():
            try:
                return load()
            except Exception:
                if job.closed:  # which is no fault of the engine's
                    raise
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        log.info("Building a TensorRT engine, once for this model and GPU. This can take minutes.")
        try:
            running = load()
        except ParityError as error:
            refused.write_text(str(error))
            raise RuntimeError(f"TensorRT's engine is refused, as {error}") from error
        complete.touch()
        return running


def build(graph: str, gpu: int, options: dict[str, Any]) -> None:
    """A job, which leaves the engine in the cache unless it is there.

    Given the shapes, ONNX Runtime builds an engine as the session opens. That holds the GPU's thread for minutes, and
    in 1.23 the GIL too. The graph is given as bytes, as it is later, since a file's name would be part of the engine's.
    """
    version()  # for its libraries
    _check_provider(open_graph(Path(graph).read_bytes(), 1, gpu, options).get_providers()[0])


def _check_provider(provider: str) -> None:
    """ONNX Runtime 1.32 links to libnvinfer.so.10, and `pip install tensorrt` gives a later one."""
    if provider != TENSORRT:
        installed = str(version())
        advice = "" if installed.startswith("10") else ". Its wheels need TensorRT 10: pip install 'tensorrt==10.*'"
        raise UserError(f"ONNX Runtime cannot use TensorRT {installed}{advice}")
