"""From a function that changes tensors in place to an ONNX graph that takes them in and gives them out."""

import inspect
import io
import tempfile
import warnings
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from edgeunidg.exporters.live_format import NEXT
from edgeunidg.exporters.runtime import CPU, onnxruntime

_OPSET = 17
Named = Mapping[str, Tensor]


@torch.no_grad()
def trace_stateful(
    function: Callable[..., Named], example: Named, state: Named, *, any_batch: bool = False
) -> onnx.ModelProto:
    """The graph takes the arguments and the state that it reads, and gives the results and the state it changes."""
    before, versions = [x.clone() for x in state.values()], [x._version for x in state.values()]
    results = list(function(**example))
    changed = [name for (name, x), version in zip(state.items(), versions, strict=True) if x._version != version]

    class Graph(nn.Module):
        def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
            with _Exportable():  # the tracer knows the state's tensors for its inputs, wherever they are used
                return *function(*inputs[: len(example)]).values(), *(state[name] for name in changed)

    options: dict[str, Any] = {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    torch.onnx.register_custom_op_symbolic("aten::copy", _copy, _OPSET)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the parity check is the judge
            torch.onnx.export(
                Graph().eval(),
                (*example.values(), *state.values()),
                file := io.BytesIO(),  # type: ignore[arg-type]
                input_names=[*example, *state],
                output_names=[*results, *(NEXT + name for name in changed)],
                dynamic_axes={name: {0: "batch"} for name in (*example, *results) if any_batch},
                opset_version=_OPSET,
                **options,
            )
    finally:
        torch.onnx.unregister_custom_op_symbolic("aten::copy", _OPSET)
        for tensor, value in zip(state.values(), before, strict=True):
            tensor.copy_(value)
    return simplified(onnx.load_from_string(file.getvalue()))


def simplified(graph: onnx.ModelProto) -> onnx.ModelProto:
    """With its constants folded and shared, which halves the time to open it. These changes need no new operator."""
    ort = onnxruntime()
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = f"{folder}/graph.onnx", 4
        ort.InferenceSession(graph.SerializeToString(), options, providers=[CPU])
        simple = onnx.load(options.optimized_model_filepath)
    del simple.opset_import[:], simple.graph.value_info[:]
    simple.opset_import.extend(graph.opset_import)
    return simple


def constants(values: Named, ir_version: int) -> onnx.ModelProto:
    """A graph without inputs, which gives these values. One that is the same throughout takes no room."""
    make, nodes, outputs = onnx.helper, [], []
    for name, value in values.items():
        array, output = value.numpy(), NEXT + name
        if array.size > 1 and (array == array.flat[0]).all():
            shape, first = (
                onnx.numpy_helper.from_array(x) for x in (np.array(array.shape, np.int64), array.ravel()[:1])
            )
            nodes.append(make.make_node("Constant", [], [f"{name}.shape"], value=shape))
            nodes.append(make.make_node("ConstantOfShape", [f"{name}.shape"], [output], value=first))
        else:
            nodes.append(make.make_node("Constant", [], [output], value=onnx.numpy_helper.from_array(array)))
        outputs.append(make.make_tensor_value_info(output, make.np_dtype_to_tensor_dtype(array.dtype), array.shape))
    graph = make.make_graph(nodes, "start", [], outputs)
    return make.make_model(graph, ir_version=ir_version, opset_imports=[make.make_opsetid("", _OPSET)])


def _copy(g: object, target: Any, source: Any, *_: Any) -> Any:
    return cast("Any", g).op("Identity", source)  # torch 2.4 needs the first annotation to be a class


def _thumbnail(images: Tensor, side: int) -> Tensor:
    """ONNX pools only by whole factors."""
    if not any(int(length) % side for length in images.shape[2:]):
        return F.adaptive_avg_pool2d(images, side)
    down, across = (F.adaptive_avg_pool1d(torch.eye(int(length)), side).numpy() for length in images.shape[2:])
    return torch.from_numpy(down.T.copy()) @ images @ torch.from_numpy(across)


class _Exportable(TorchFunctionMode):
    """The same values, from operations that the exporter knows."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func is torch.special.entr:
            return -args[0] * args[0].clamp(min=1e-37).log()
        if func is F.adaptive_avg_pool2d and isinstance(args[1], int) and args[1] > 1:
            return _thumbnail(*args)
        if func is Tensor.cumsum and args[0].dtype == torch.bool:
            args = (args[0].long(), *args[1:])
        if func in (Tensor.lerp, Tensor.lerp_):  # the exporter's own takes eight nodes
            start, end, weight = args
            return (Tensor.add if func is Tensor.lerp else Tensor.add_)(start, weight * (end - start))
        if func is Tensor.sort:
            kwargs.pop("stable", None)  # ONNX's TopK always is
        return func(*args, **kwargs)
