"""A backbone as a general encoder: its last two stages, pooled into blocks of features.

`python -m edgeunidg.exporters.stages` writes the default backbone's graph, which ships without its weights.
"""

import inspect
import io
import json
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.errors import UserError, first_line, out_of_memory
from edgeunidg.exporters.export import TOLERANCE, exportable, patches
from edgeunidg.exporters.runtime import ParityError, open_graph
from edgeunidg.exporters.stages_format import FORMAT_VERSION, SHIPPED, SIDE
from edgeunidg.files import write_whole
from edgeunidg.models.backbones import DEFAULT_MODEL
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import from_backbone

_GRID, _CHANNELS = 4, 48
_PRODUCT_BLOCKS = 3  # each block has the same say in the head
_NEAR_ZERO = 1e-3  # where a root would magnify rounding errors
_PREFIX = "model.encoder."


class _Stages(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat(self.blocks(images), dim=1)

    def blocks(self, images: Tensor) -> list[Tensor]:
        """A network that does not give its stages has one block, of its features."""
        encoder: Any = self.model.encoder
        if not hasattr(encoder, "forward_intermediates"):
            return [self.model.features(images)]
        stages = encoder.forward_intermediates(self.model.normalise(images), intermediates_only=True)
        parts, objects = stages[-min(2, len(stages))], stages[-1]
        means = objects.mean((2, 3)), objects.flatten(2) @ _window(objects)
        return [*means, _layout(parts), *_products(parts).chunk(_PRODUCT_BLOCKS, dim=1)]


def _window(stage: Tensor) -> Tensor:
    """A weight for each place, which is greatest in the middle. A region's edges often show its neighbours."""
    down, across = (np.hanning(2 * int(side) + 1)[1::2] for side in stage.shape[2:])
    weights = np.outer(down, across).ravel()
    return torch.tensor(weights / weights.sum(), dtype=torch.float32)


def _layout(stage: Tensor) -> Tensor:
    """What is where, on a grid."""
    height, width = (int(size) for size in stage.shape[2:])
    if height % _GRID or width % _GRID:  # ONNX pools only by whole factors
        height, width = height + -height % _GRID, width + -width % _GRID
        stage = F.interpolate(stage, (height, width), mode="bilinear")
    return _narrowed(F.avg_pool2d(stage, (height // _GRID, width // _GRID))).flatten(1)


def _products(stage: Tensor) -> Tensor:
    """What occurs together, wherever that is: the signed root of the mean product of each pair of channels.

    This is bilinear pooling (Lin et al., 2015). Of all the blocks, it learns the most from a few examples.
    """
    places = _narrowed(stage)
    means = (places * _window(stage)) @ places.transpose(1, 2)
    pairs = means.flatten(1)[:, torch.tensor(np.flatnonzero(np.tri(int(places.shape[1]))))]
    return pairs / (pairs.abs() + _NEAR_ZERO).sqrt()


def _narrowed(stage: Tensor) -> Tensor:
    """[pictures, channels, places]. Where there are too many channels, they are added up."""
    places = stage.flatten(2)
    channels, count = (int(size) for size in places.shape[1:])
    if channels <= _CHANNELS:
        return places
    padded = F.pad(places, (0, 0, 0, -channels % _CHANNELS))
    return padded.reshape(-1, -(-channels // _CHANNELS), _CHANNELS, count).sum(1)


def convert_stages(backbone: str, *, weights: bool = True) -> bytes:
    """A graph that has matched torch. Without `weights`, it names them as the backbone's own file does."""
    module = _Stages(exportable(from_backbone(backbone, ["unused"], SIDE))).eval()
    images = patches(module.model, 3, torch.Generator().manual_seed(0))
    try:
        with torch.no_grad():
            blocks = module.blocks(images)
        graph = _trace(module, weights=weights)
        about = {"format_version": FORMAT_VERSION, "resize": module.model.resize.stored()}
        about["blocks"] = [block.shape[1] for block in blocks]
        onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in about.items()})
        arrays = {} if weights else _take_out_weights(graph, module.model.encoder.state_dict())
        (found,) = open_graph(graph.SerializeToString(), 1, weights=arrays).run(None, {"images": images.numpy()})
        expected = torch.cat(blocks, dim=1).numpy()
        if not (error := abs(found - expected).max() / max(1, abs(expected).max())) <= TOLERANCE:
            raise ParityError(f"it differs from torch by {error:.2g}")
    except Exception as trouble:
        if out_of_memory(trouble):
            raise
        raise UserError(f"{backbone} cannot be exported to ONNX ({first_line(trouble)}). Choose another.") from trouble
    return graph.SerializeToString()


def _trace(module: _Stages, *, weights: bool) -> onnx.ModelProto:
    options: dict[str, Any] = {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    if not weights:
        options |= {"export_params": False, "do_constant_folding": False, "keep_initializers_as_inputs": True}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the parity check is the judge
        torch.onnx.export(
            module,
            (module.model.blank(2),),
            file := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["images"],
            output_names=["features"],
            dynamic_axes={"images": {0: "batch"}, "features": {0: "batch"}},
            opset_version=17,
            **options,
        )
    return onnx.load_from_string(file.getvalue())


def _take_out_weights(graph: onnx.ModelProto, weights: dict[str, Tensor]) -> dict[str, Any]:
    """They become external constants, which ONNX Runtime can still fold. Returns them by name."""
    used = {name for node in graph.graph.node for name in node.input}
    names = [value.name.removeprefix(_PREFIX) for value in graph.graph.input[1:] if value.name in used]
    del graph.graph.input[1:]
    for node in graph.graph.node:
        node.input[:] = [name.removeprefix(_PREFIX) for name in node.input]
    for name in names:
        tensor = graph.graph.initializer.add(name=name, dims=weights[name].shape, data_type=onnx.TensorProto.FLOAT)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="model.safetensors")
    return {name: weights[name].contiguous().numpy() for name in names}


if __name__ == "__main__":
    write_whole(SHIPPED, convert_stages(DEFAULT_MODEL, weights=False))
