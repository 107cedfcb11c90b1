"""The frozen encoder, in ONNX Runtime, TensorRT or torch."""

import logging
from functools import partial

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import Encoder
from edgeunidg.backends import tensorrt
from edgeunidg.backends.cache import cached_graph
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.backends.repeats import SkipRepeats
from edgeunidg.errors import UserError, first_line, out_of_memory
from edgeunidg.exporters.export import check, compare, convert
from edgeunidg.exporters.runtime import CUDA
from edgeunidg.exporters.session import Session, why_no_cuda
from edgeunidg.files import cache_folder
from edgeunidg.models.classifier import Classifier

log = logging.getLogger(__name__)


class FrozenReference:
    """Runs once per batch, however many ask for that batch's features."""

    def __init__(self, run: Encoder, description: str, eager: Encoder | None = None) -> None:
        self._run, self.description = run, description
        self.eager = eager
        """In torch: the same, in a form that can be captured as part of a larger step."""
        self._last: tuple[Tensor, Tensor] | None = None

    def __call__(self, images: Tensor) -> Tensor:
        last = self._last  # a learning step may call it from another thread
        if last is None or last[0] is not images:
            last = self._last = (images, self._run(images))
        return last[1]

    def remember(self, images: Tensor, features: Tensor) -> None:
        self._last = (images, features)


def skipping_repeats(encoder: Encoder) -> Encoder:
    run = SkipRepeats(lambda images: encoder(torch.from_numpy(images)).numpy())
    return lambda images: torch.from_numpy(run(images.numpy()))


def check_kind(kind: str, device: torch.device) -> None:
    if kind == "tensorrt" and device.type != "cuda":
        raise UserError("TensorRT needs a CUDA device. Use --reference auto.")


def open_reference(
    model: Classifier, kind: str, engine: EagerEngine, batch_size: int, *, repeats: bool = False
) -> FrozenReference:
    """`auto` is ONNX Runtime on the CPU, and torch on CUDA. With `repeats`, ONNX Runtime on the CPU skips them."""
    cuda = engine.device.type == "cuda"
    if kind in ("onnx", "tensorrt") or (kind == "auto" and not cuda):
        try:
            session = _open_session(model, kind, engine, batch_size)
            run = skipping_repeats(session) if repeats and not cuda else session
            return FrozenReference(run, f"ONNX Runtime, {session.provider}")
        except Exception as error:
            if not cuda and out_of_memory(error):  # on a GPU, torch alone may still fit
                raise
            if kind != "auto":
                raise UserError(f"{first_line(error)}. Use --reference torch.") from error
            log.warning("%s. Going on without --reference onnx.", first_line(error))
    frozen = engine.place(model)
    eager = engine.encoder(frozen, batch_size)
    return FrozenReference(engine.capture_encoder(eager, frozen.blank(batch_size)), "torch", eager)


def _open_session(model: Classifier, kind: str, engine: EagerEngine, batch_size: int) -> Session:
    verify = partial(check, model=model, output="features")
    graph = cached_graph("reference", model, lambda: convert(model, "features")[0], verify)
    if kind == "tensorrt":
        return open_tensorrt(graph, model, engine.device, batch_size, engine.half)
    session = Session(graph, engine.device, batch_size)
    session(model.blank(batch_size))  # a missing CUDA library may show only now
    if engine.device.type == "cuda" and session.provider != CUDA:
        raise RuntimeError(why_no_cuda())
    return session


def open_tensorrt(graph: bytes, model: Classifier, device: torch.device, batch_size: int, half: bool) -> Session:
    machine = f"{torch.version.cuda} {torch.cuda.get_device_name(device)} {torch.cuda.get_device_capability(device)}"
    return tensorrt.EngineCache(graph, model.resize, batch_size, half, device.index or 0, machine).open(
        cache_folder(),
        lambda options: Session(graph, device, batch_size, tensorrt=options),
        lambda session: compare(session, model, "features", {1, batch_size}, tensorrt.TOLERANCE),
    )
