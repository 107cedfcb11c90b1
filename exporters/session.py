"""Running an exported graph in ONNX Runtime, on torch's own tensors."""

import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgeunidg import gpu
from edgeunidg.exporters.runtime import CUDA, TENSORRT, frame_workers, in_chunks, onnxruntime, open_graph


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
        threads, index = torch.get_num_threads(), (device.index or 0) if device.type == "cuda" else None
        self._workers = frame_workers(threads, batch_size) if index is None else 0
        self._session = open_graph(graph, 1 if self._workers else threads, index, tensorrt)
        self.provider: str = self._session.get_providers()[0]
        self._device = device if self.provider in (CUDA, TENSORRT) else torch.device("cpu")
        self._most = batch_size if self.provider == TENSORRT else sys.maxsize  # an engine has a largest shape
        self._input, self._output = self._session.get_inputs()[0], self._session.get_outputs()[0]

    def __call__(self, images: Tensor) -> Tensor:
        return gpu.run(lambda: self._encode(images)) if self._device.type == "cuda" else self._encode(images)

    def _encode(self, images: Tensor) -> Tensor:
        bound = images.to(self._device).contiguous()
        result = torch.empty(len(images), self._output.shape[1], device=self._device)
        if self._workers and len(bound) > 1:
            in_chunks(lambda rows: self._run(bound[rows], result[rows]), len(bound), bound[0].numel(), self._workers)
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
        self._session.run_with_iobinding(binding)  # which waits for that stream
