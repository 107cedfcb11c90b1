"""A GPU for machines that have none: CPU tensors that say they are on cuda:0, and are held to CUDA's rules.

It faults on tensors from both devices in one operation, and on whatever a graph cannot capture. A captured graph is a
list of operations on fixed memory, so a replay drops all of the Python, as a real one does. `_Device` has the rules for
several threads and graphs, from the strictest release of torch for each. It knows nothing of kernels, or of races
between streams.
"""

import gc
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from functools import wraps
from itertools import count
from unittest import mock

import pretend_providers
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

from edgeunidg import gpu
from edgeunidg.exporters.runtime import CUDA

aten = torch.ops.aten
_ATTRIBUTES = {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False}
_INDEXING = (aten.index, aten.index_put, aten.index_put_)
_CUBLAS = (aten.mm, aten.addmm, aten.bmm, aten.mv, aten.linear, aten.matmul)
_STREAMS = 32
_NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Fault(BaseException):
    """The product falls back on many an Exception, and must not on this."""


class _ThisThread(threading.local):
    graph = None
    """That which is being captured."""
    makes_on_gpu = False
    """Whether a tensor that is made from no other belongs on the GPU."""
    stream = None
    """The number of the current one, unless that is the default."""


class _Workspace:
    """cuBLAS's, for one stream. One that is made during a capture is in that graph's memory, and lasts as long."""

    def __init__(self):
        self.in_graph = _here.graph and _here.graph.number
        self.freed = False


class _Device:
    """What the threads share."""

    def __init__(self):
        self.threads = set()
        """The names of those that have used it."""
        self.faults = []
        """Kept, since one in a destructor or in another thread may never reach the test."""
        self.captures = 0
        self.capturing = None
        """The thread that is."""
        self.left_open = False
        """Whether the last capture failed."""
        self.streams, self.graphs, self.workspaces = count(), count(1), {}

    def fault(self, message):
        self.faults.append(message)
        raise Fault(message)

    def use(self):
        self.threads.add(threading.current_thread().name)

    def use_alone(self, what):
        self.use()
        if self.capturing not in (None, threading.current_thread()):
            self.fault(f"{what} during another thread's capture")
        _uncapturable(what)

    def use_cublas(self):
        workspace = self.workspaces.setdefault(_here.stream, _Workspace())
        if _here.graph is not None:
            _here.graph.workspaces.add(workspace)

    def free_workspaces(self, *streams):
        for stream in streams or list(self.workspaces):
            self.workspaces.pop(stream, _Workspace()).freed = True


_here, _device = _ThisThread(), _Device()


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
            _device.use()
            if operation.overloadpacket in _CUBLAS:
                _device.use_cublas()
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
        self._calls, self._device = [], _device
        self.number, self.stream, self.workspaces = next(_device.graphs), None, set()

    def __del__(self):
        if self.stream is not None and self._device is _device:
            _device.free_workspaces(self.stream)
            _device.use_alone("the end of a graph")

    def add(self, operation, *operands):
        """As views of their own, since the caller's may be reshaped in place."""
        self._calls.append((operation, *tree_map_only(Tensor, aten.alias.default, operands)))

    def replay(self):
        _device.use_alone("a replay")
        if _device.left_open:
            _device.fault("a replay after a capture that failed")
        if any(workspace.freed and workspace.in_graph != self.number for workspace in self.workspaces):
            _device.fault("a replay with a cuBLAS workspace that has been freed")
        with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.inference_mode():
            for operation, args, kwargs, made in self._calls:
                results = _tensors(operation(*args, **kwargs))
                for index, place in made.items():
                    place.copy_(results[index])


@contextmanager
def _capture(graph, stream, **options):
    if gc.isenabled():
        raise Fault("the garbage collector could free another graph during this capture")
    _device.use_alone("a capture")
    _device.captures += 1
    _device.capturing, _device.left_open, _here.graph = threading.current_thread(), True, graph
    try:
        with _on_stream(stream):
            yield
        graph.stream, _device.left_open = stream.number, False
    finally:
        _device.capturing = _here.graph = None


@contextmanager
def _on_stream(stream):
    before, _here.stream = _here.stream, stream.number
    try:
        yield
    finally:
        _here.stream = before


class _Stream:
    def __init__(self, *device, default=False):
        self.number = None if default else next(_device.streams) % _STREAMS

    def wait_stream(self, other):
        pass

    def synchronize(self):
        _uncapturable("waiting for the GPU")


class _Session(pretend_providers.Session):
    """Closing one destroys cuDNN's handle, which waits for the whole GPU."""

    _device = None

    def __init__(self, graph, options=None, providers=()):
        if on_gpu := CUDA in str(providers):
            _device.use_alone("opening an ONNX Runtime session")
        self._device = _device if on_gpu else None
        super().__init__(graph, options, providers)

    def __del__(self):
        self._use("the end of an ONNX Runtime session")

    def build(self, engine, graph):
        _device.fault("a TensorRT engine is built in the process that has the cameras")

    def run(self, *args):
        self._use("ONNX Runtime")
        return super().run(*args)

    def io_binding(self):
        self._use("ONNX Runtime")
        return super().io_binding()

    def _use(self, what):
        if self._device is _device:
            _device.use_alone(what)


@contextmanager
def pretend_gpu():
    """Yields the `_Device`."""
    global _device
    _device = device = _Device()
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
    answers |= {"current_stream": _Stream(default=True), "device": nullcontext()}
    answers |= {"is_current_stream_capturing": False, "get_rng_state": None, "set_rng_state": None}
    answers |= {"memory_allocated": 0}
    replaced = {f"torch.cuda.{name}": lambda *_, answer=answer: answer for name, answer in answers.items()} | {
        "torch.cuda.Stream": _Stream,
        "torch.cuda.synchronize": lambda *_: device.use_alone("waiting for the whole GPU"),
        "torch.cuda.stream": _on_stream,
        "torch._C._cuda_clearCublasWorkspaces": device.free_workspaces,
        "torch.cuda.CUDAGraph": _Graph,
        "torch.cuda.graph": _capture,
        "torch.autocast": lambda device, *args, **kwargs: autocast("cpu", *args, **kwargs),
        "torch.optim.Optimizer._group_tensors_by_device_and_dtype": staticmethod(group_pretending),
        "onnxruntime.InferenceSession": _Session,
        "onnxruntime.get_available_providers": pretend_providers.available,
        "onnxruntime.preload_dlls": lambda: None,
        "edgeunidg.backends.exported.providers.count_gpus": lambda: 1,
        "edgeunidg.backends.tensorrt.version": lambda: None,
        "edgeunidg.backends.tensorrt._BUILD": "pretend_providers:build",
        "edgeunidg.gpu._owner": gpu._Owner(),  # whose thread starts under these rules
        "torch.onnx.export": export_plainly,
        "threading.Thread.run": run_pretending,
    }
    if hasattr(torch, "accelerator"):
        replaced["torch.accelerator.is_available"] = lambda: False
    with ExitStack() as stack:
        for name, value in replaced.items():
            stack.enter_context(mock.patch(name, value, create=True))
        with _Placement(), _Rules():
            yield device
    if device.faults:
        raise Fault(device.faults[0])
