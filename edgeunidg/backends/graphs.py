"""Capturing steps as CUDA graphs."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import Encoder, PairedStep, Step
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.reference import FrozenReference
from edgeunidg.errors import first_line, out_of_memory

log = logging.getLogger(__name__)


@dataclass
class GraphEngine(EagerEngine):
    """Replays a step's kernels with one launch. Inputs of any other shape run eagerly."""

    failed: bool = False

    def capture(self, step: Step, *example: Tensor) -> Step:
        inputs = [tensor.clone() for tensor in example]
        try:
            graph, output = self._record(step, inputs)
        except RuntimeError as error:
            if out_of_memory(error):
                raise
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

    def _record(self, step: Step, inputs: list[Tensor]) -> tuple[Any, Tensor | None]:
        stream = torch.cuda.Stream(self.device)
        stream.wait_stream(torch.cuda.current_stream(self.device))
        try:
            # This outer context puts the caller's stream back even if ending the capture raises.
            with torch.cuda.device(self.device), torch.cuda.stream(stream):
                for _ in range(3):  # cuDNN and the allocator settle in the first runs
                    step(*inputs)
                graph = torch.cuda.CUDAGraph()
                # Only this thread's calls can spoil the capture: another predictor may be running in another.
                with _no_collection(), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    output = step(*inputs)
        finally:
            torch.cuda.synchronize(self.device)
        return graph, output


@contextmanager
def _no_collection() -> Iterator[None]:
    """Freeing an old graph spoils a capture, and finished adapters hold theirs in cycles (pytorch issue 161037)."""
    enabled = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
