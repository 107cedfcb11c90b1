"""Running an exported graph in ONNX Runtime, on torch's own tensors."""

import sys
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgeunidg.errors import UserError, first_line

CUDA = "CUDAExecutionProvider"


def onnxruntime() -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise UserError(
            f"ONNX Runtime does not load: {first_line(error)}. Install onnxruntime-gpu (on a Jetson, NVIDIA's build)."
        ) from error
    return onnxruntime


class Session:
    """A graph with one uint8 input and one [batch, width] output. See `provider` for where it really runs."""

    def __init__(self, graph: bytes, device: torch.device) -> None:
        ort = onnxruntime()
        options = ort.SessionOptions()
        options.log_severity_level = 4  # what goes wrong is raised, or shows in `provider`
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores next
        providers: list[Any] = ["CPUExecutionProvider"]
        with redirect_stdout(sys.stderr):  # it prints its fall-backs, and stdout may be carrying records
            if device.type == "cuda" and CUDA in ort.get_available_providers():
                if hasattr(ort, "preload_dlls"):
                    ort.preload_dlls()
                cuda = {"device_id": device.index or 0, "cudnn_conv_algo_search": "HEURISTIC"}
                providers.insert(0, (CUDA, cuda))
            self._session = ort.InferenceSession(graph, options, providers=providers)
        self.provider: str = self._session.get_providers()[0]
        self._device = device if self.provider == CUDA else torch.device("cpu")
        self._input, self._output = self._session.get_inputs()[0], self._session.get_outputs()[0]

    def __call__(self, images: Tensor) -> Tensor:
        bound = images.to(self._device).contiguous()
        result = torch.empty(len(images), self._output.shape[1], device=self._device)
        where = (self._device.type, self._device.index or 0)
        binding = self._session.io_binding()
        binding.bind_input(self._input.name, *where, np.uint8, tuple(bound.shape), bound.data_ptr())
        binding.bind_output(self._output.name, *where, np.float32, tuple(result.shape), result.data_ptr())
        if self._device.type == "cuda":  # ONNX Runtime has its own stream, and would not wait for the input
            torch.cuda.current_stream(self._device).synchronize()
        self._session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return result.to(images.device)
