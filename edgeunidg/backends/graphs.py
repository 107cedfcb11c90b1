"""Capturing steps as CUDA graphs."""

import gc
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from edgeunidg import gpu
from edgeunidg.adaptation.engine import Encoder, PairedStep, Step
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.reference import FrozenReference
from edgeunidg.errors import first_line, out_of_memory

log = logging.getLogger(__name__)


@dataclass
class GraphEngine(EagerEngine):
    """Replays a step's kernels with one launch. A step runs eagerly on inputs of any other shape."""

    failed: bool = False

    def capture(self, step: Step, *example: Tensor) -> Step:
        try:
            graph = gpu.own(lambda: _Graph(self.device, step, example))
        except RuntimeError as error:
            # Until a capture has ended well, torch 2.4 to 2.6 takes this one to be open, and replays no other graph.
            with suppress(RuntimeError):
                gpu.own(lambda: _Graph(self.device, partial(torch.ones, 1, device=self.device), ()))
            if out_of_memory(error):
                raise
            log.warning("CUDA graph capture failed (%s). Running eagerly, which is slower.", first_line(error))
            self.failed = True
            return step
        shapes = [tensor.shape for tensor in example]

        def run(*given: Tensor) -> Any:
            return graph.replay(given) if [tensor.shape for tensor in given] == shapes else step(*given)

        return cast(Step, run)

    def capture_encoder(self, encoder: Encoder, example: Tensor) -> Encoder:
        """A batch is padded to the example's length, since cuDNN stops to plan for every shape that is new to it."""
        replay, size = self.capture(encoder, example), len(example)

        def run(images: Tensor) -> Tensor:
            if len(images) == size:
                return replay(images)
            padded = torch.cat([images, example[: -len(images) % size]])
            return torch.cat([replay(part) for part in padded.split(size)])[: len(images)]

        return run

    def capture_pair(self, step: PairedStep, reference: Encoder, example: Tensor) -> Encoder:
        """A reference in torch becomes a branch of the step's graph, so the two encoders run side by side."""
        if not isinstance(reference, FrozenReference) or (eager := reference.eager) is None:
            return super().capture_pair(step, reference, example)
        streams: Any = torch.cuda if self.device.type == "cuda" else torch.cpu
        side, width = streams.Stream(self.device), reference(example).shape[1]

        def both(images: Tensor) -> Tensor:
            main = streams.current_stream(self.device)
            side.wait_stream(main)
            with streams.stream(side):
                frozen = eager(images)

            def joined() -> Tensor:
                main.wait_stream(side)
                return frozen

            return torch.cat([step(images, joined), frozen], dim=1)

        replay = self.capture(both, example)

        def run(images: Tensor) -> Tensor:
            output = replay(images)
            reference.remember(images, output[:, -width:])
            return output[:, :-width]

        return run

    def _launches(self) -> str:
        return "eager" if self.failed else "CUDA graphs"


class _Graph:
    """A captured step, with the memory that it reads and writes."""

    def __init__(self, device: torch.device, step: Step, example: Sequence[Tensor]) -> None:
        self._inputs = [tensor.clone() for tensor in example]
        self._graph = torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream(device)
        stream.wait_stream(torch.cuda.current_stream(device))
        try:
            # This outer context puts the caller's stream back even if ending the capture raises.
            with torch.cuda.device(device), torch.cuda.stream(stream):
                for _ in range(3):  # cuDNN and the allocator settle in the first runs
                    step(*self._inputs)
                # cuBLAS has a workspace for each stream, which the end of any graph from that stream frees, and streams
                # repeat after 32 (pytorch issue 193402). With none at hand, this graph gets one in its own memory.
                torch._C._cuda_clearCublasWorkspaces()
                # The program around us may have threads of its own that allocate on the GPU.
                with _no_collection(), torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                    self._output: Tensor | None = step(*self._inputs)
        finally:
            torch.cuda.synchronize(device)
            torch._C._cuda_clearCublasWorkspaces()  # or later work on the stream would hold on to the graph's memory

    def replay(self, given: Sequence[Tensor]) -> Tensor | None:
        for new, old in zip(given, self._inputs, strict=True):
            old.copy_(new)
        self._graph.replay()
        return None if self._output is None else self._output.clone()  # the next replay overwrites it


@contextmanager
def _no_collection() -> Iterator[None]:
    """A collection may run any object's clean-up in this thread, in the middle of the capture."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
