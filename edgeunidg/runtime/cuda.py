"""The tuned path on CUDA: mixed precision, and steps captured as graphs."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import Encoder, Engine, PairedStep, Step
from edgeunidg.errors import UserError, first_line
from edgeunidg.runtime.reference import FrozenReference

log = logging.getLogger(__name__)


def make_engine(
    device: torch.device, *, mixed_precision: bool = True, graphs: bool = True, compiled: bool = False
) -> Engine:
    if compiled:
        try:
            torch.compile(lambda x: x.sin() + 1)(torch.ones(4, device=device))
        except Exception as error:
            needs = "Triton" if device.type == "cuda" else "a C++ compiler"
            raise UserError(
                f"torch.compile fails here: {first_line(error)}. Install {needs}, or drop --compile."
            ) from error
    if device.type != "cuda":
        return Engine(device, compiled=compiled)
    return (GraphEngine if graphs else Engine)(device, half=mixed_precision, compiled=compiled)


def with_precision(engine: Engine, precision: str) -> Engine:
    """For measuring what a precision costs in accuracy. Streams use fp16 on CUDA, and fp32 on the CPU."""
    if precision not in ("auto", "fp32", "fp16", "bf16"):
        raise UserError(f"Unknown precision {precision!r}. Choose from auto, fp32, fp16, bf16.")
    if precision != "bf16":
        return engine if precision == "auto" else replace(engine, half=precision == "fp16")
    if engine.device.type == "cuda" and torch.cuda.get_device_capability(engine.device)[0] < 8:
        raise UserError("This GPU would only emulate bf16. Use fp16.")
    return replace(engine, half=True, half_type=torch.bfloat16)


def describe(engine: Engine) -> str:
    precision = ("bf16" if engine.half_type == torch.bfloat16 else "fp16") if engine.half else "fp32"
    how = precision + ", compiled" * engine.compiled
    if engine.device.type != "cuda":
        return f"cpu, {how}"
    graphs = isinstance(engine, GraphEngine) and not engine.failed
    name = torch.cuda.get_device_name(engine.device)
    return f"{engine.device} ({name}), {how}, {'CUDA graphs' if graphs else 'eager'}"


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

    def capture_pair(self, step: PairedStep, reference: Encoder, example: Tensor) -> Callable[[Tensor], Tensor]:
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
