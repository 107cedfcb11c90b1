"""Choosing where an export's encoders run."""

import ctypes
import logging
import os
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from edgeunidg.backends import tensorrt
from edgeunidg.backends.exported.folder import Export
from edgeunidg.backends.exported.graph import Graph
from edgeunidg.config import PredictorConfig, gpu_index
from edgeunidg.errors import UserError, first_line
from edgeunidg.exporters.runtime import CPU, CUDA, ParityError, frame_workers, onnxruntime, open_graph
from edgeunidg.files import cache_folder

log = logging.getLogger(__name__)


def cpu_threads() -> int:
    """As many as torch would take."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    cores = psutil.cpu_count(logical=False) or 1
    return min(cores, len(os.sched_getaffinity(0))) if sys.platform == "linux" else cores


def count_gpus() -> int:
    """From the driver. onnxruntime-gpu lists its CUDA provider on any machine, and loads gigabytes to try it."""
    try:
        driver, count = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"), ctypes.c_int()
    except OSError:
        return 0
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def choose_gpu(config: PredictorConfig) -> int | None:
    """The one to try, if any."""
    index = gpu_index(config.device)
    if index is None:
        cause = "--device is cpu"
    elif CUDA not in onnxruntime().get_available_providers():
        cause = "this ONNX Runtime has no CUDA provider, which onnxruntime-gpu has"
    elif index >= (count := count_gpus()):
        cause = f"the driver finds {count} GPU(s)"
    else:
        return index
    if config.reference == "tensorrt":
        raise UserError(f"TensorRT needs a CUDA device, and {cause}. Use --reference auto.")
    if config.device.startswith("cuda"):
        raise UserError(f"CUDA is not available: {cause}. Fix that, or use --device cpu.")
    return None


class Placement:
    """The two encoders, on the best provider that works. `auto` goes on to the next after a warning."""

    def __init__(
        self, export: Export, state: Mapping[str, NDArray[Any]], config: PredictorConfig, batch_size: int
    ) -> None:
        self._export, self._state, self._config, self._batch_size = export, state, config, batch_size
        self.gpu, self.threads, self.workers = choose_gpu(config), cpu_threads(), 0
        ways = []
        if self.gpu is not None:
            wanted = config.reference == "tensorrt"
            if wanted or (config.reference == "auto" and tensorrt.version()):
                ways.append((self._on_tensorrt, wanted, "--reference onnx"))
            ways.append((self._on_cuda, config.device != "auto", "--device cpu"))
        for way, wanted, instead in ways:
            try:
                self.reference, self.encoder = way("reference"), way("encoder")
                return
            except Exception as error:
                if wanted:
                    raise UserError(f"{first_line(error)}. Fix that, or use {instead}.") from error
                log.warning("%s. Going on as with %s.", first_line(error), instead)
        self.gpu, self.workers = None, frame_workers(self.threads, batch_size)
        self.reference, self.encoder = (
            Graph(open_graph(export.graph(name), 1 if self.workers else self.threads, frugal=True))
            for name in ("reference", "encoder")
        )

    def describe(self) -> str:
        half = self.reference.provider not in (CPU, CUDA) and self._config.mixed_precision
        return f"{'cpu' if self.gpu is None else f'cuda:{self.gpu}'}, {'fp16' if half else 'fp32'}, without torch"

    def _on_cuda(self, name: str) -> Graph:
        graph = Graph(open_graph(self._export.graph(name), self.threads, self.gpu))
        if graph.provider != CUDA:
            raise RuntimeError(
                "ONNX Runtime's CUDA provider does not load. It needs CUDA and cuDNN of its own versions"
            )
        self._compare(name, graph)  # a missing library may show only now
        return graph

    def _on_tensorrt(self, name: str) -> Graph:
        graph = (self._export.path / f"{name}.onnx").read_bytes()
        # ONNX Runtime puts the GPU's architecture in each engine's name.
        half = self._config.mixed_precision
        engine = tensorrt.EngineCache(graph, self._export.resize, self._batch_size, half, self.gpu or 0, "")
        return engine.open(
            cache_folder(),
            lambda options: Graph(open_graph(graph, self.threads, self.gpu, options)),
            partial(self._compare, name),
        )

    def _compare(self, name: str, graph: Graph) -> None:
        resize, rng = self._export.resize, np.random.default_rng(0)
        images = np.stack([resize(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)) for _ in range(self._batch_size)])
        (found,) = graph(self._state, images=images)[0].values()
        (expected,) = Graph(open_graph(self._export.graph(name), self.threads))(self._state, images=images)[0].values()
        if not (error := abs(found - expected).max() / max(1, abs(expected).max())) <= tensorrt.TOLERANCE:
            raise ParityError(f"{name}.onnx differs from the CPU by {error:.2g} on the {graph.provider}")
