"""A GPU for machines that have none: CPU tensors that say they are on cuda:0, and are held to CUDA's rules.

It faults on tensors from both devices in one operation, and on whatever a graph cannot capture. A captured graph is a
list of operations on fixed memory, so a replay drops all of the Python, as a real one does. It knows nothing of
kernels, of races between streams, or of ONNX Runtime's CUDA provider.
"""

import gc
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from functools import wraps
from unittest import mock

import onnxruntime
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
_ATTRIBUTES = {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False}
_INDEXING = (aten.index, aten.index_put, aten.index_put_)
_NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Fault(BaseException):
    """The product falls back on many an Exception, and must not on this."""


class _ThisThread(threading.local):
    graph = None
    """That which is being captured."""
    makes_on_gpu = False
    """Whether a tensor that is made from no other belongs on the GPU."""


_here = _ThisThread()


def _tensors(*things):
    found = []
    for thing in things:
        found += _tensors(*thing) if isinstance(thing, list | tuple) else [thing] * isinstance(thing, Tensor)
    return found


def _on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "pretends", False)


def _put(tensor, on_gpu):
    tensor.untyped_storage().pretends = on_gpu
    return tensor


def _uncapturable(what):
    if _here.graph is not None:
        raise Fault(f"{what} during a capture")


class _Placement(TorchFunctionMode):
    """Where Python asks for tensors to be, and what it is told of them."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        given_gpu = any(map(_on_gpu, _tensors(args, *kwargs.values())))
        if name == "__get__" and given_gpu and (attribute := function.__self__.__name__) in _ATTRIBUTES:
            return _ATTRIBUTES[attribute]
        if name in ("to", "cpu", "cuda"):
            return self._move(*args, **kwargs) if name == "to" else self._move(args[0], name)
        if name == "pin_memory":
            return args[0]
        if given_gpu and name in ("numpy", "__array__"):
            raise Fault("numpy cannot read a CUDA tensor")
        if given_gpu and name == "tolist":
            _uncapturable("tolist")
        if given_gpu and name == "__deepcopy__":
            return args[0].detach().clone()
        asked = None if name == "_parse_to" else kwargs.get("device")
        wanted = given_gpu if asked is None else torch.device(asked).type == "cuda"
        if asked is not None and wanted:
            kwargs["device"] = "cpu"
            if name in ("tensor", "as_tensor"):
                _uncapturable("a copy from the host")
                return _put(function(*args, **kwargs).clone(), True)
        before, _here.makes_on_gpu = _here.makes_on_gpu, wanted
        try:
            result = function(*args, **kwargs)
        finally:
            _here.makes_on_gpu = before
        return _put(result, wanted) if asked is not None else result

    def _move(self, tensor, *args, copy=False, **kwargs):
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        like = _tensors(args)
        wanted = _on_gpu(like[0]) if like else _on_gpu(tensor) if device is None else device.type == "cuda"
        if crosses := wanted != _on_gpu(tensor):
            _uncapturable("a copy between the host and the GPU")
        options = {"memory_format": layout or torch.preserve_format, "copy": copy or crosses}
        return _put(tensor.to(dtype or tensor.dtype, **options), wanted)


class _Rules(TorchDispatchMode):
    """Sees every operation, those of the backward pass too."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = _tensors(args, *kwargs.values())
        on_gpu = any(map(_on_gpu, inputs)) if inputs else _here.makes_on_gpu
        if on_gpu:
            self._check(operation, args, inputs)
        elif operation._schema.is_mutable and not _here.makes_on_gpu:
            _uncapturable(f"{operation}, which changes a CPU tensor,")
        result = operation(*args, **kwargs)
        if on_gpu:
            known = {tensor.untyped_storage()._cdata for tensor in inputs}
            made = {i: _put(x, True) for i, x in enumerate(_tensors(result)) if x.untyped_storage()._cdata not in known}
            changes = operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags
            if _here.graph is not None and (made or changes):
                _here.graph.add(operation, args, kwargs, made)
        return result

    def _check(self, operation, args, inputs):
        indexes = operation.overloadpacket in _INDEXING and _on_gpu(args[0])
        if strays := [tensor for tensor in inputs if not _on_gpu(tensor) and tensor.numel()]:
            scalars = all(x.ndim == 0 for x in strays) and (_on_gpu(inputs[0]) or not operation._schema.is_mutable)
            if not (scalars or indexes or operation is aten.copy_.default):
                raise Fault(f"{operation} mixes the CPU's tensors with the GPU's")
            _uncapturable(f"{operation} with a CPU tensor")
        if any(x.dtype == torch.bool for x in _tensors(args[1])) if indexes else _NEEDS_VALUES & set(operation.tags):
            _uncapturable(f"{operation}, which needs values on the host,")


class _Graph:
    def __init__(self):
        self._calls = []

    def add(self, operation, *operands):
        """As views of their own, since the caller's may be reshaped in place."""
        self._calls.append((operation, *tree_map_only(Tensor, aten.alias.default, operands)))

    def replay(self):
        with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.inference_mode():
            for operation, args, kwargs, made in self._calls:
                results = _tensors(operation(*args, **kwargs))
                for index, place in made.items():
                    place.copy_(results[index])


@contextmanager
def _capture(graph, **options):
    if gc.isenabled():
        raise Fault("the garbage collector could free another graph during this capture")
    _here.graph = graph
    try:
        yield
    finally:
        _here.graph = None


class _Stream:
    def __init__(self, *device):
        pass

    def wait_stream(self, other):
        pass

    def synchronize(self):
        _uncapturable("waiting for the GPU")


class _Session(onnxruntime.InferenceSession):
    """Names the providers that it was asked for, and runs on the CPU."""

    def __init__(self, graph, options=None, providers=()):
        self._asked = [provider if isinstance(provider, str) else provider[0] for provider in providers]
        super().__init__(graph, options, providers=["CPUExecutionProvider"])

    def get_providers(self):
        return self._asked

    def io_binding(self):
        _uncapturable("ONNX Runtime")
        binding = super().io_binding()
        bind_input, bind_output = binding.bind_input, binding.bind_output
        binding.bind_input = lambda name, device, *rest: bind_input(name, "cpu", *rest)
        binding.bind_output = lambda name, device, *rest: bind_output(name, "cpu", *rest)
        return binding


@contextmanager
def pretend_gpu():
    run, autocast, group = (
        threading.Thread.run,
        torch.autocast,
        torch.optim.Optimizer._group_tensors_by_device_and_dtype,
    )

    export = torch.onnx.export

    def run_pretending(thread):
        with _Placement(), _Rules():
            run(thread)

    @wraps(export)
    def export_plainly(*args, **kwargs):
        """Tracing has modes of its own."""
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            return export(*args, **kwargs)

    def group_pretending(lists, *args, **kwargs):
        return {(lists[0][0].device, dtype): value for (_, dtype), value in group(lists, *args, **kwargs).items()}

    answers = {"is_available": True, "device_count": 1, "get_device_name": "pretend", "get_device_capability": (8, 7)}
    answers |= {"current_stream": _Stream(), "stream": nullcontext(), "device": nullcontext()}
    answers |= {"is_current_stream_capturing": False, "get_rng_state": None, "set_rng_state": None}
    replaced = {f"torch.cuda.{name}": lambda *_, answer=answer: answer for name, answer in answers.items()} | {
        "torch.cuda.Stream": _Stream,
        "torch.cuda.synchronize": lambda *_: _Stream().synchronize(),
        "torch.cuda.CUDAGraph": _Graph,
        "torch.cuda.graph": _capture,
        "torch.autocast": lambda device, *args, **kwargs: autocast("cpu", *args, **kwargs),
        "torch.optim.Optimizer._group_tensors_by_device_and_dtype": staticmethod(group_pretending),
        "onnxruntime.InferenceSession": _Session,
        "torch.onnx.export": export_plainly,
        "threading.Thread.run": run_pretending,
    }
    if hasattr(torch, "accelerator"):
        replaced["torch.accelerator.is_available"] = lambda: False
    with ExitStack() as stack:
        for name, value in replaced.items():
            stack.enter_context(mock.patch(name, value))
        with _Placement(), _Rules():
            yield
