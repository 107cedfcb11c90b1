"""TensorRT through ONNX Runtime, with an engine cache that cannot serve the wrong engine."""

import ctypes
import ctypes.util
import hashlib
import logging
import shutil
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import torch

from edgeunidg.exporters.export import ParityError, compare
from edgeunidg.exporters.session import TENSORRT, Session, onnxruntime
from edgeunidg.models.classifier import Classifier

log = logging.getLogger(__name__)

_TOLERANCE = 0.05  # for fp16


def version() -> str | None:
    """None if TensorRT is not installed. ONNX Runtime lists its provider even then."""
    if TENSORRT not in onnxruntime().get_available_providers():
        return None
    with suppress(ImportError):
        return str(import_module("tensorrt").__version__)  # which also loads the libraries of a wheel
    library = ctypes.util.find_library("nvinfer")
    return library and str(ctypes.CDLL(library).getInferLibVersion())


def open_session(
    graph: bytes, model: Classifier, device: torch.device, batch_size: int, half: bool, cache: Path
) -> Session:
    """A session that has matched torch. A cached engine that does not is built again, but a new one is given up."""
    if (installed := version()) is None:
        raise RuntimeError("TensorRT is not installed, or this ONNX Runtime was built without it")
    key = [installed, onnxruntime().__version__, torch.version.cuda, _gpu(device), half, batch_size]
    folder = cache / f"tensorrt-{hashlib.sha256(graph + repr(key).encode()).hexdigest()[:32]}"
    options = {"trt_fp16_enable": half, "trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder)}
    for bound, count in (("min", 1), ("opt", batch_size), ("max", batch_size)):
        options[f"trt_profile_{bound}_shapes"] = f"images:{count}x{model.resize.height}x{model.resize.width}x3"

    def load() -> Session:
        session = Session(graph, device, batch_size, tensorrt=options)
        if session.provider != TENSORRT:
            raise RuntimeError(f"ONNX Runtime cannot use TensorRT {installed}{_advice(installed)}")
        compare(session, model, "features", {1, batch_size}, _TOLERANCE)
        return session

    complete, refused = folder / "complete", folder / "refused"  # a build that was cut short has neither
    if refused.exists():
        raise RuntimeError(f"TensorRT's engine was refused, as {refused.read_text()}. Delete {folder} to try again")
    if complete.exists():
        with suppress(Exception):
            return load()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    log.info("Building a TensorRT engine, once for this model and GPU. This can take minutes.")
    try:
        session = load()
    except ParityError as error:
        refused.write_text(str(error))
        raise RuntimeError(f"TensorRT's engine is refused, as {error}") from error
    complete.touch()
    return session


def _advice(installed: str) -> str:
    """ONNX Runtime 1.32 links to libnvinfer.so.10, and `pip install tensorrt` gives a later one."""
    return "" if installed.startswith("10") else ". Its wheels need TensorRT 10: pip install 'tensorrt==10.*'"


def _gpu(device: torch.device) -> str:
    return f"{torch.cuda.get_device_name(device)} {torch.cuda.get_device_capability(device)}"
