"""Running an exported graph in ONNX Runtime, on torch's own tensors."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, redirect_stdout
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgeunidg.errors import UserError, first_line

CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"
_CHUNK_BYTES = 320_000  # of input: on the CPU, the activations of more would not fit the cache


def onnxruntime() -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise UserError(
            f"ONNX Runtime does not load: {first_line(error)}. Install onnxruntime-gpu (on a Jetson, NVIDIA's build)."
        ) from error
    return onnxruntime


def why_no_cuda() -> str:
    ours, theirs = getattr(onnxruntime(), "cuda_version", None), torch.version.cuda
    if ours and theirs and ours.split(".")[0] != theirs.split(".")[0]:
        return f"ONNX Runtime was built for CUDA {ours}, and torch for CUDA {theirs}. Install a pair that match"
    return "ONNX Runtime has no working CUDA provider here"


class Session:
    """A graph with one uint8 input and one [batch, width] output. See `provider` for where it really runs."""

    def __init__(
        self, graph: bytes, device: torch.device, batch_size: int = 1, *, tensorrt: dict[str, Any] | None = None
    ) -> None:
        """It takes any batch, but is fastest at `batch_size`. `tensorrt` has that provider's options."""
        ort = onnxruntime()
        options = ort.SessionOptions()
        options.log_severity_level = 4  # what goes wrong is raised, or shows in `provider`
        # Small models' layers are too brief to share out among threads. Frames are not.
        threads = torch.get_num_threads()
        self._workers = threads if device.type == "cpu" and batch_size >= max(2, threads) else 0
        options.intra_op_num_threads = 1 if self._workers else threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores next
        providers: list[Any] = ["CPUExecutionProvider"]
        # It prints its fall-backs from CUDA, and stdout may be carrying records. Redirecting affects every thread,
        # so it must not be done for the CPU's sessions, which are also made while a stream runs.
        with redirect_stdout(sys.stderr) if device.type == "cuda" else nullcontext():
            if device.type == "cuda" and CUDA in ort.get_available_providers():
                if hasattr(ort, "preload_dlls"):
                    ort.preload_dlls()
                cuda = {"device_id": device.index or 0, "cudnn_conv_algo_search": "HEURISTIC"}
                providers.insert(0, (CUDA, cuda))
                if tensorrt is not None:
                    providers.insert(0, (TENSORRT, {"device_id": device.index or 0, **tensorrt}))
            self._session = ort.InferenceSession(graph, options, providers=providers)
        self._session.disable_fallback()  # or a failed run would go on with another provider
        self.provider: str = self._session.get_providers()[0]
        self._device = device if self.provider in (CUDA, TENSORRT) else torch.device("cpu")
        self._most = batch_size if self.provider == TENSORRT else sys.maxsize  # an engine has a largest shape
        self._input, self._output = self._session.get_inputs()[0], self._session.get_outputs()[0]

    def __call__(self, images: Tensor) -> Tensor:
        bound = images.to(self._device).contiguous()
        result = torch.empty(len(images), self._output.shape[1], device=self._device)
        if self._workers and len(bound) > 1:
            size = max(1, min(_CHUNK_BYTES // bound[0].numel(), len(bound) // self._workers))
            with ThreadPoolExecutor(self._workers, "edgeunidg-onnx") as pool:
                list(pool.map(self._run, bound.split(size), result.split(size)))
        else:
            for start in range(0, len(bound), self._most):
                self._run(bound[start : start + self._most], result[start : start + self._most])
        return result.to(images.device)

    def _run(self, bound: Tensor, result: Tensor) -> None:
        where = (self._device.type, self._device.index or 0)
        binding = self._session.io_binding()
        binding.bind_input(self._input.name, *where, np.uint8, tuple(bound.shape), bound.data_ptr())
        binding.bind_output(self._output.name, *where, np.float32, tuple(result.shape), result.data_ptr())
        if self._device.type == "cuda":  # ONNX Runtime has its own stream, and would not wait for the input
            torch.cuda.current_stream(self._device).synchronize()
        # A run waits for its own stream. `synchronize_outputs` would wait for the whole GPU, and so for learning.
        self._session.run_with_iobinding(binding)
