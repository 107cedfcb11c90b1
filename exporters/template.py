"""An encoder's graph without its weights, which is quick to fill with new ones."""

from collections.abc import Mapping
from copy import deepcopy

import onnx
import torch
from torch import Tensor

from edgeunidg.exporters.export import check, trace
from edgeunidg.models.classifier import Classifier

_PREFIX = "model.encoder."


class Template:
    def __init__(self, graph: bytes) -> None:
        self._graph = onnx.load_from_string(graph)
        self._names = [value.name for value in self._graph.graph.input[1:]]
        del self._graph.graph.input[1:]

    def fill(self, weights: Mapping[str, Tensor]) -> bytes:
        """A graph with the weights of an encoder's `state_dict`. As constants, ONNX Runtime can fold and pack them."""
        graph = deepcopy(self._graph)
        for name in self._names:
            array = weights[name.removeprefix(_PREFIX)].numpy()
            graph.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return graph.SerializeToString()


def make_template(model: Classifier) -> bytes:
    graph = trace(model, "features", dynamo=False, weights=False).SerializeToString()
    check_template(graph, model)
    return graph


@torch.no_grad()
def check_template(graph: bytes, model: Classifier) -> None:
    """Checks with other weights than the model's, so that one which was traced as a constant shows."""
    changed, generator = deepcopy(model), torch.Generator().manual_seed(0)
    for tensor in changed.encoder.state_dict().values():
        if tensor.is_floating_point():
            tensor.add_(0.02 * (tensor.abs() + 0.01) * torch.rand(tensor.shape, generator=generator))
    check(Template(graph).fill(changed.encoder.state_dict()), changed, "features")
