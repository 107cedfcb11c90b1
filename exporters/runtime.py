"""ONNX Runtime, set up the same way with torch and without."""

import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from edgeunidg.errors import UserError, first_line
from edgeunidg.gpu import is_this_thread, own

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
_ERRORS, _FATAL = 3, 4  # levels of ONNX Runtime's log
_CHUNK_BYTES = 320_000  # of input: on the CPU, the activations of more would not fit the cache


class ParityError(ValueError):
    """A graph's output is too far from what it should be."""


def onnxruntime() -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise UserError(
            f"ONNX Runtime does not load: {first_line(error)}. Install onnxruntime-gpu (on a Jetson, NVIDIA's build)."
        ) from error
    return onnxruntime


def open_graph(
    graph: bytes | Path,
    threads: int,
    gpu: int | None = None,
    tensorrt: dict[str, Any] | None = None,
    *,
    frugal: bool = False,
    optimise: bool = True,
    weights: Mapping[str, Any] | None = None,
) -> Any:
    """An `InferenceSession`, whose `get_providers` says where it really runs. `tensorrt` has that provider's options.

    `frugal` sessions work in the same memory, where others each keep their own.
    `weights` are the arrays of a graph that is kept without them.
    """
    ort = onnxruntime()
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL  # what goes wrong is raised, or shows in the provider
    options.intra_op_num_threads, options.enable_mem_pattern = threads, not frugal
    options.add_session_config_entry("session.force_spinning_stop", "1")  # something else needs the cores next
    if frugal:
        _share_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if weights:
        values = list(map(ort.OrtValue.ortvalue_from_numpy, weights.values()))  # alive until the session has them
        options.add_external_initializers(list(weights), values)
    if gpu is None or CUDA not in ort.get_available_providers():
        session = ort.InferenceSession(graph, options, providers=[CPU])
    else:
        # TF32, the provider's default, has the ten bits of fp16, and an export is checked in fp32.
        providers = [(CUDA, {"device_id": gpu, "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}), CPU]
        if tensorrt is not None:
            providers.insert(0, (TENSORRT, {"device_id": gpu, **tensorrt}))
        session = own(lambda: _open_on_gpu(graph, options, providers))
    session.disable_fallback()  # or a failed run would go on with another provider
    return session


def _open_on_gpu(graph: bytes | Path, options: Any, providers: Sequence[object]) -> Any:
    ort = onnxruntime()
    ort.set_default_logger_severity(_ERRORS)  # it warns of plug-ins that we do not use, and of every ScatterND
    with redirect_stdout(_diverted(sys.stdout)):
        if hasattr(ort, "preload_dlls"):
            ort.preload_dlls()
        return ort.InferenceSession(graph, options, providers=providers)


class _Diverted:
    """ONNX Runtime prints its trouble with CUDA. That goes to stderr, while other threads' records keep stdout."""

    def __init__(self, stdout: object) -> None:
        self._stdout = stdout

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr if is_this_thread() else self._stdout, name)


# Kept for good, as another thread's `print` may go on using one without holding a reference to it.
_diverted: Callable[[Any], Any] = cache(_Diverted)


def frame_workers(threads: int, batch_size: int) -> int:
    """How many threads share a batch's frames on the CPU, or 0 if they should share each layer.

    Small models' layers are too brief to share out. Frames are not.
    """
    return threads if batch_size >= max(2, threads) else 0


def in_chunks(run: Callable[[slice], object], frames: int, frame_bytes: int, workers: int) -> None:
    size = max(1, min(_CHUNK_BYTES // frame_bytes, frames // workers))
    with ThreadPoolExecutor(workers, "edgeunidg-onnx") as pool:
        list(pool.map(run, (slice(start, start + size) for start in range(0, frames, size))))


@cache
def _share_arena() -> None:
    """By default a tensor may waste half of the block that it is given."""
    ort = onnxruntime()
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({"max_dead_bytes_per_chunk": 1 << 16}))
