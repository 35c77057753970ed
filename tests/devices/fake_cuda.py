"""A fake CUDA device for machines with no GPU. Its tensors hold CPU data and follow CUDA's rules.

An operation that mixes devices raises, and one that would block the CPU is recorded in
`host_syncs`. A non-blocking copy to the CPU holds NaN until an event is synchronized.
FakeTensorMode and the meta device catch none of this. Importing this module patches torch for the
whole process.
"""

from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


backend_registration._setup_privateuseone_for_python_backend("fake", Backend())
_no_casts = torch.library.Library("_", "IMPL")  # autocast may be entered, and changes nothing
_no_casts.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
# Otherwise Module.half assigns to each weight's `data`, which leaves the old values in its wrapper.
torch.__future__.set_overwrite_module_params_on_conversion(True)

DEVICE, aten = torch.device("fake:0"), torch.ops.aten
COPIES = {aten.copy_, aten._to_copy}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
READ_BACK = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten._unique2}
host_syncs = []
pending_copies = []  # pending copies to the CPU, as (destination, values)
capturing = []  # contains the graph that is being captured, if any


class FakeCudaTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        with torch.inference_mode(False):  # a view of a weight is not an inference tensor
            tensor = torch.Tensor._make_wrapper_subclass(
                cls, values.shape, values.stride(), dtype=values.dtype, device=DEVICE
            )
        tensor.values_on_cpu = values
        return tensor

    def __reduce_ex__(self, protocol):  # as torch.load(map_location="cpu") would give it
        return self.cpu().__reduce_ex__(protocol)

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run_operation(operation, args, kwargs or {})


def map_tensors(function, value):
    """Apply `function` to each tensor in nested lists, far faster than torch's pytree does."""
    if isinstance(value, list | tuple):
        return type(value)([map_tensors(function, item) for item in value])
    return function(value) if isinstance(value, torch.Tensor) else value


def list_tensors(value):
    map_tensors((tensors := []).append, value)
    return tensors


def unwrap_tensor(tensor):
    return getattr(tensor, "values_on_cpu", tensor)


def run_operation(operation, args, kwargs):
    kind, target = operation.overloadpacket, kwargs.get("device")
    tensors = list_tensors([*args, *kwargs.values()])
    device_tensors = {
        id(tensor.values_on_cpu): tensor for tensor in tensors if isinstance(tensor, FakeCudaTensor)
    }
    to_device = target.type == DEVICE.type if target else bool(device_tensors)
    if not device_tensors and not to_device:
        return operation(*args, **kwargs)

    if kind is aten._to_copy and device_tensors and not to_device and kwargs.get("non_blocking"):
        values = args[0].values_on_cpu
        pending_copies.append((torch.full_like(values, torch.nan), values.clone()))
        return pending_copies[-1][0]

    indices = [index for index in args[1] if index is not None] if kind in INDEXING else []
    # CUDA also takes a CPU scalar as an operand, and CPU indices into one of its tensors.
    on_cpu = [
        tensor for tensor in tensors if not isinstance(tensor, FakeCudaTensor) and tensor.ndim
    ]
    if device_tensors and kind not in COPIES and set(map(id, on_cpu)) - set(map(id, indices)):
        raise RuntimeError(f"{operation} mixes tensors of the CPU and of the device")
    if (
        kind in READ_BACK
        or any(index.is_cpu or index.dtype == torch.bool for index in indices)
        or (kind is aten.copy_ and args[0].device != args[1].device and not any(args[2:]))
        or (kind is aten._to_copy and bool(device_tensors) and not to_device)
        or (kind is aten._to_copy and not device_tensors and not kwargs.get("non_blocking"))
    ):
        if capturing:
            raise RuntimeError(f"{operation} is not permitted when stream is capturing")
        host_syncs.append(str(operation))

    inputs = {id(tensor): tensor for tensor in tensors} | device_tensors
    args = map_tensors(unwrap_tensor, args)
    kwargs = {name: map_tensors(unwrap_tensor, value) for name, value in kwargs.items()}
    call = partial(operation, *args, **kwargs | ({"device": torch.device("cpu")} if target else {}))
    result = call()
    if capturing and not operation.is_view:
        capturing[0].kernels.append((call, result))

    def wrap_tensor(output):
        if id(output) in inputs and operation._schema.is_mutable:
            return update_wrapper_shape(inputs[id(output)], output)
        return FakeCudaTensor(output) if to_device else output

    return map_tensors(wrap_tensor, result)


def update_wrapper_shape(tensor, values):
    """After an in-place operation such as resize_, give the wrapper the shape of its values."""
    if (tensor.shape, tensor.stride()) != (values.shape, values.stride()):
        with torch._C._DisableTorchDispatch():
            tensor.data = FakeCudaTensor(values)
    return tensor


class FactoryMode(TorchDispatchMode):
    """Intercepts operations that create a device tensor and have no device tensor as input."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.overloadpacket is aten.to:  # under inference_mode it is not yet decomposed
            with self:
                return operation.decompose(*args, **kwargs or {})
        return run_operation(operation, args, kwargs or {})


class ConstructorMode(TorchFunctionMode):
    """Intercepts tensors created from Python data, which bypass the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.new_tensor:
            like, *args = args
            function, kwargs = torch.tensor, {"dtype": like.dtype, "device": like.device} | kwargs
        if function in (torch.tensor, torch.as_tensor) and (device := kwargs.pop("device", None)):
            return function(*args, **kwargs).to(device)
        return function(*args, **kwargs)


class Event:
    def __init__(self, blocking=False):
        self.is_blocking, self.copies = blocking, []

    def record(self, stream):
        self.copies = [pending_copies.pop() for _ in list(pending_copies)]

    def synchronize(self):
        if not self.is_blocking:
            host_syncs.append("an event that spins")
        with torch.inference_mode():
            for tensor, values in self.copies:
                tensor.copy_(values)


class FakeCudaGraph:
    """Replays the captured operations on the same memory, without the Python code around them."""

    def __init__(self):
        self.kernels = []

    @torch.inference_mode()
    def replay(self):
        for call, results in self.kernels:
            for output, replayed in zip(list_tensors(results), list_tensors(call()), strict=True):
                output.copy_(replayed)

    @contextmanager
    def capture(self, pool, stream):
        capturing.append(self)
        try:
            yield
        finally:
            capturing.clear()


class Stream:
    def wait_stream(self, other):
        pass


# What the engines use of torch.cuda.
CUDA = {
    "Event": Event,
    "CUDAGraph": FakeCudaGraph,
    "graph": FakeCudaGraph.capture,
    "graph_pool_handle": object,
    "Stream": Stream,
    "current_stream": lambda device=None: Stream(),
    "stream": nullcontext,
    "device": nullcontext,
}
