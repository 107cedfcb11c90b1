"""ONNX Runtime's GPU providers for a machine that has no GPU. It imports no torch, so that a job starts quickly."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import onnxruntime

from edgeunidg.backends import tensorrt
from edgeunidg.exporters.runtime import CPU, CUDA, TENSORRT


class Session(onnxruntime.InferenceSession):
    """Names the providers that it was asked for, and runs on the CPU.

    As in TensorRT's cache, an engine that is there is used, whatever the graph is.
    """

    def __init__(self, graph, options=None, providers=()):
        self._asked = dict((provider, {}) if isinstance(provider, str) else provider for provider in providers)
        if TENSORRT in self._asked:
            engine = Path(self._asked[TENSORRT]["trt_engine_cache_path"]) / "engine"
            if not engine.exists():
                self.build(engine, graph)
            graph = engine.read_bytes()
        super().__init__(graph, options, providers=[CPU])

    def build(self, engine, graph):
        engine.write_bytes(graph)
        with (engine.parents[1] / "builds").open("a") as log:
            log.write(f"{engine}\n")

    def get_providers(self):
        return list(self._asked)

    def io_binding(self):
        binding = super().io_binding()
        return SimpleNamespace(
            **vars(binding),
            bind_input=lambda name, device, *rest: binding.bind_input(name, "cpu", *rest),
            bind_output=lambda name, device, *rest: binding.bind_output(name, "cpu", *rest),
        )


def available():
    return [TENSORRT, CUDA, CPU]


def build(**arguments):
    """The job that builds an engine. If PRETEND_BUILD_WAITS names a file, it makes that and waits until it is gone."""
    if waits := os.environ.get("PRETEND_BUILD_WAITS"):
        Path(waits).touch()
        while Path(waits).exists():
            time.sleep(0.05)
    onnxruntime.InferenceSession, onnxruntime.get_available_providers = Session, available
    tensorrt.build(**arguments)
