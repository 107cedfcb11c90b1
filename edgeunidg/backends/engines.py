"""Choosing an engine and its precision."""

from dataclasses import replace

import torch

from edgeunidg.backends.devices import run_on
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.graphs import GraphEngine
from edgeunidg.errors import UserError, first_line


def make_engine(
    device: torch.device, *, mixed_precision: bool = True, graphs: bool = True, compiled: bool = False
) -> EagerEngine:
    if compiled:
        try:
            run_on(device, lambda: torch.compile(lambda x: x.sin() + 1)(torch.ones(4, device=device)))
        except Exception as error:
            needs = "Triton" if device.type == "cuda" else "a C++ compiler"
            raise UserError(
                f"torch.compile fails here: {first_line(error)}. Install {needs}, or drop --compile."
            ) from error
    if device.type != "cuda":
        return EagerEngine(device, compiled=compiled)
    return (GraphEngine if graphs else EagerEngine)(device, half=mixed_precision, compiled=compiled)


def with_precision(engine: EagerEngine, precision: str) -> EagerEngine:
    """For measuring what a precision costs in accuracy. Streams use fp16 on CUDA, and fp32 on the CPU."""
    if precision not in ("auto", "fp32", "fp16", "bf16"):
        raise UserError(f"Unknown precision {precision!r}. Choose from auto, fp32, fp16, bf16.")
    if precision != "bf16":
        return engine if precision == "auto" else replace(engine, half=precision == "fp16")
    if engine.device.type == "cuda" and torch.cuda.get_device_capability(engine.device)[0] < 8:
        raise UserError("This GPU would only emulate bf16. Use fp16.")
    return replace(engine, half=True, half_type=torch.bfloat16)
