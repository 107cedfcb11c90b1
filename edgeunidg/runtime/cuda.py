"""The tuned path on CUDA: mixed precision, and steps captured as graphs."""

import logging
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import Engine, Step
from edgeunidg.errors import first_line

log = logging.getLogger(__name__)


def make_engine(device: torch.device, *, mixed_precision: bool = True, graphs: bool = True) -> Engine:
    if device.type != "cuda":
        return Engine(device)
    return (GraphEngine if graphs else Engine)(device, half=mixed_precision)


def describe(engine: Engine) -> str:
    if engine.device.type != "cuda":
        return "cpu, fp32"
    graphs = isinstance(engine, GraphEngine) and not engine.failed
    name = torch.cuda.get_device_name(engine.device)
    return f"{engine.device} ({name}), {'fp16' if engine.half else 'fp32'}, {'CUDA graphs' if graphs else 'eager'}"


@dataclass
class GraphEngine(Engine):
    """Replays a step's kernels with one launch. Inputs of any other shape run eagerly."""

    failed: bool = False

    def capture(self, step: Step, *example: Tensor) -> Step:
        inputs = [tensor.clone() for tensor in example]
        try:
            graph, output = self._record(step, inputs)
        except RuntimeError as error:
            log.warning("CUDA graph capture failed (%s). Running eagerly, which is slower.", first_line(error))
            self.failed = True
            return step

        def replay(*given: Tensor) -> Any:
            if any(new.shape != old.shape for new, old in zip(given, inputs, strict=True)):
                return step(*given)
            for new, old in zip(given, inputs, strict=True):
                old.copy_(new)
            graph.replay()
            return None if output is None else output.clone()  # the next replay overwrites it

        return cast(Step, replay)

    def _record(self, step: Step, inputs: list[Tensor]) -> tuple[Any, Tensor | None]:
        stream = torch.cuda.Stream(self.device)
        stream.wait_stream(torch.cuda.current_stream(self.device))
        try:
            # This outer context puts the caller's stream back even if ending the capture raises.
            with torch.cuda.device(self.device), torch.cuda.stream(stream):
                for _ in range(3):  # cuDNN and the allocator settle in the first runs
                    step(*inputs)
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, stream=stream):
                    output = step(*inputs)
        finally:
            torch.cuda.synchronize(self.device)
        return graph, output
