"""The general encoder, which a site starts from when it has no model. It needs no torch.

A picture's features are those of a pretrained network's stages, and a template of its edges. The network goes mostly by
texture, so the template helps where the classes differ in shape, as digits do.
"""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from edgeunidg.backends.base import Choose, Outputs, Progress, SourceFeatures
from edgeunidg.backends.exported.graph import Graph, encode
from edgeunidg.backends.exported.providers import choose_gpu, cpu_threads
from edgeunidg.backends.repeats import SkipRepeats
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError, first_line, full_install
from edgeunidg.exporters.runtime import CUDA, frame_workers, open_graph
from edgeunidg.exporters.stages_format import SHIPPED
from edgeunidg.files import cache_folder, write_whole
from edgeunidg.models.backbones import BACKBONES, DEFAULT_MODEL
from edgeunidg.pictures.edges import LENGTH, template
from edgeunidg.pictures.resize import Resize
from edgeunidg.types import Floats, Pixels

log = logging.getLogger(__name__)

_HEAD = ("conv_head.", "classifier.")  # the layers after the last stage


class GeneralEncoder:
    """A graph, with the weights that it is kept without."""

    def __init__(self, backbone: str | None) -> None:
        self.name = BACKBONES.get(backbone or DEFAULT_MODEL, backbone or DEFAULT_MODEL)
        self.weights: dict[str, NDArray[Any]] = {}
        if self.name == DEFAULT_MODEL:
            self.graph, self.weights = SHIPPED.read_bytes(), _default_weights()
            return
        with full_install("Any --backbone but the default"):
            from edgeunidg.exporters.stages import convert_stages
        self.graph = convert_stages(self.name)


def _default_weights() -> dict[str, NDArray[Any]]:
    path = cache_folder() / f"{DEFAULT_MODEL}.safetensors"
    source = path if path.exists() else _download(path)
    try:
        weights = safetensors.numpy.load_file(source)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{source} is damaged ({first_line(error)}). Delete it, and it is fetched again.") from error
    return {name: x for name, x in weights.items() if x.ndim and not name.startswith(_HEAD)}


def _download(path: Path) -> Path:
    from huggingface_hub import hf_hub_download

    log.info("Fetching the weights of %s, once.", DEFAULT_MODEL)
    try:
        fetched = Path(hf_hub_download(f"timm/{DEFAULT_MODEL}", "model.safetensors"))
    except Exception as error:  # the hub's errors have no common base
        raise UserError(
            f"Cannot fetch the encoder that classes without a model start from: {first_line(error)}. On a box without "
            f"internet, save model.safetensors from huggingface.co/timm/{DEFAULT_MODEL} as {path}."
        ) from error
    try:
        write_whole(path, fetched.read_bytes())
    except UserError as error:
        log.warning("%s Set EDGEUNIDG_CACHE to keep the weights.", error)
    return fetched


class GeneralBackend:
    """A `Backend` without classes. Its weights stay as they are: the head's bank is what follows the site."""

    classes: tuple[str, ...] = ()
    source: SourceFeatures | None = None
    per_frame = skips_repeats = True
    chooses = from_words = False
    trained_on = frozenset[str]()

    def __init__(self, encoder: GeneralEncoder, config: PredictorConfig, batch_size: int) -> None:
        gpu, threads = choose_gpu(config), cpu_threads()
        workers = frame_workers(threads, batch_size) if gpu is None else 0
        session = open_graph(encoder.graph, 1 if workers else threads, gpu, frugal=True, weights=encoder.weights)
        graph, about = Graph(session), session.get_modelmeta().custom_metadata_map
        if config.device.startswith("cuda") and graph.provider != CUDA:
            raise UserError("ONNX Runtime's CUDA provider does not load. Fix that, or use --device cpu.")
        self.resize = Resize(**json.loads(about["resize"]))
        self.blocks: tuple[int, ...] = (*json.loads(about["blocks"]), LENGTH // 2, LENGTH // 2)
        self.batch_size, self.adapts, self.seconds = batch_size, config.method != "none", 0.0
        self.device = f"{f'cuda:{gpu}' if graph.provider == CUDA else 'cpu'}, fp32, without torch"
        self.reference = f"ONNX Runtime, {graph.provider}"
        self._stages = partial(encode, graph, {}, workers, batch_size)
        self._stream = SkipRepeats(self._encode)

    def step(self, images: Sequence[Pixels], choose: Choose | None = None, *, all_frozen: bool = False) -> Outputs:
        return self.predict(images)

    def predict(self, images: Sequence[Pixels]) -> Outputs:
        started = time.perf_counter()
        features = self._stream(np.stack(images))
        self.seconds += time.perf_counter() - started
        return Outputs(features[:, :0], None, None, features)

    def examine(self, images: Sequence[Pixels]) -> tuple[Floats, Floats]:
        features = self._encode(np.stack(images))
        return features, features[:, :0]

    def _encode(self, images: Pixels) -> Floats:
        return np.hstack([self._stages(images), np.stack([template(image) for image in images])])

    def learn(self) -> list[str]:
        return []

    def open_reference(self) -> None:
        """It is always open."""

    def progress(self) -> Progress:
        return Progress(0, 0, None, False)

    def state(self) -> dict[str, NDArray[Any]]:
        return {}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        if state:
            raise ValueError("The state is from a model.")

    def close(self) -> None:
        """It has no threads of its own."""
