"""Where arrays lie in memory. No library is imported, and nothing is copied."""

import ctypes
import functools
import math
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from concordia import _cuda, _dlpack
from concordia._errors import InvalidError
from concordia._memory import Layout, Memory, dense_strides

_HOLDS_OBJECTS = "the array holds Python objects, whose addresses mean nothing to another process"


class Arrays:
    """Arrays of one layout, kept allocated for as long as this lives."""

    def __init__(self, arrays: Sequence[object]) -> None:
        if not arrays:
            raise InvalidError("a view needs at least one array")
        torch = sys.modules.get("torch")
        self._memories = []
        self._tensors: list[tuple[Any, int]] = []
        self._others: list[Memory] = []
        for array in arrays:
            if torch and isinstance(array, torch.Tensor):
                memory = _describe_tensor(array, torch)
                self._tensors.append((array, memory.address))
            else:
                memory = _describe(array)
                self._others.append(memory)
            self._memories.append(memory)
        self.layout = _common_layout(self._memories)
        self.addresses = [memory.address for memory in self._memories]
        self.writable = all(memory.writable for memory in self._memories)

    def check_in_place(self) -> None:
        """PyTorch can give a tensor other memory while it is referred to."""
        for tensor, address in self._tensors:
            if tensor.data_ptr() != address:
                raise InvalidError(
                    "a tensor has been given other memory since its view was made, as by .to(), "
                    "resize_() or an assignment to .data"
                )

    @functools.cached_property
    def context(self) -> int:
        """The CUDA context of arrays that are on the device."""
        one_for_each_device = {tensor.get_device(): address for tensor, address in self._tensors}
        addresses = [*one_for_each_device.values(), *(memory.address for memory in self._others)]
        contexts = set(map(_cuda.context_of, addresses))
        if len(contexts) > 1:
            raise InvalidError("the arrays are on several GPUs or contexts; a store serves one")
        return contexts.pop()

    def streams(self) -> set[int]:
        """Those that write the arrays just now, as far as their libraries tell."""
        if not self.layout.on_device:
            return set()
        streams = [
            getattr(memory.owner, "__cuda_array_interface__", {}).get("stream") or 0
            for memory in self._others
        ]
        if self._tensors:
            streams.append(sys.modules["torch"].cuda.current_stream(self._tensors[0][0].device))
        return set(map(_cuda.stream_handle, streams))

    def as_indices(self) -> tuple[int, int, int]:
        """The address, count and width of one dense device array of int32 or int64."""
        shape, strides, width, on_device = self.layout
        first, *others = self._memories
        if others or not (on_device and first.holds_indices and width in (4, 8)):
            raise InvalidError("the marks must be one device array of int32 or int64")
        axes = zip(shape, strides, dense_strides(shape, width), strict=True)
        if any(count > 1 and stride != dense for count, stride, dense in axes):
            raise InvalidError("the marks must be contiguous")
        return first.address, math.prod(shape), width


def _common_layout(memories: Sequence[Memory]) -> Layout:
    def essence(layout: Layout) -> Layout:
        pairs = zip(layout.shape, layout.strides, strict=True)
        return layout._replace(strides=tuple(stride * (count > 1) for count, stride in pairs))

    first = memories[0].layout
    for index, memory in enumerate(memories):
        if memory.layout != first and essence(memory.layout) != essence(first):
            raise InvalidError(
                f"the arrays of a view must be laid out alike, but array {index} has "
                f"{memory.layout} and the first {first}"
            )
    return first


def _describe_tensor(tensor: Any, torch: Any) -> Memory:
    """PyTorch's exports refuse parameters or bfloat16, and take several times as long as this."""
    on_device = tensor.is_cuda
    if not (on_device or tensor.is_cpu):
        raise InvalidError(f"the tensor is on {tensor.device}, not the CPU or CUDA")
    if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
        raise InvalidError("the tensor is sparse, quantized or nested; pass its plain parts")
    if tensor.is_conj() or tensor.is_neg():
        raise InvalidError("the tensor is lazily conjugated or negated; resolve that first")
    address = tensor.data_ptr()
    if not address and tensor.numel():
        raise InvalidError(f"the {type(tensor).__name__} has no memory of its own")
    itemsize = tensor.element_size()
    strides = tuple([stride * itemsize for stride in tensor.stride()])
    layout = Layout(tuple(tensor.shape), strides, itemsize, on_device)
    holds_indices = tensor.dtype in (torch.int32, torch.int64)
    return Memory(address, layout, True, tensor.untyped_storage(), holds_indices)


def _describe(array: Any) -> Memory:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(array, numpy.ndarray | numpy.generic):
        return _describe_ndarray(array, numpy)
    # Before DLPack, since it names the stream that goes on writing the array.
    if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        return _describe_cuda_array(array, interface)
    if hasattr(array, "__dlpack__"):
        return _dlpack.describe(array)
    try:
        buffer = memoryview(array)
    except TypeError:
        raise TypeError(
            f"{type(array).__name__} is not an array: it has no buffer, __dlpack__ or "
            "__cuda_array_interface__"
        ) from None
    return _describe_buffer(buffer)


def _describe_ndarray(given: Any, numpy: Any) -> Memory:
    if hasattr(given, "mask"):
        raise InvalidError("the array is masked; pass its data and its mask apart")
    array = numpy.asarray(given)
    if array.dtype.hasobject:
        raise InvalidError(_HOLDS_OBJECTS)
    layout = Layout(array.shape, array.strides, array.itemsize, False)
    address, read_only = array.__array_interface__["data"]
    return Memory(address, layout, not (read_only or numpy.isscalar(given)), array)


def _describe_cuda_array(array: object, interface: Mapping[str, Any]) -> Memory:
    if interface.get("mask") is not None:
        raise InvalidError("the array is masked; pass its data and its mask apart")
    plain = re.fullmatch(r"[<>|=][biufcmMSV](\d+)(\[\w+\])?", interface["typestr"])
    if not plain:
        raise InvalidError(f"the array's elements, {interface['typestr']!r}, are not plain data")
    itemsize = int(plain[1])
    shape = tuple(map(int, interface["shape"]))
    strides = tuple(map(int, interface.get("strides") or dense_strides(shape, itemsize)))
    if len(strides) != len(shape) or any(count < 0 for count in shape):
        raise InvalidError(f"the array has the shape {shape} and the strides {strides}")
    address, read_only = interface["data"]
    return Memory(
        int(address or 0),
        Layout(shape, strides, itemsize, on_device=True),
        writable=not read_only,
        owner=array,
        holds_indices=interface["typestr"].startswith("<i"),
    )


class _Buffer(ctypes.Structure):
    """Py_buffer, which is in Python's stable ABI."""

    _fields_ = (("address", ctypes.c_size_t), ("rest", ctypes.c_size_t * 9))


_STRIDED = 0x18
_get_buffer = ctypes.PYFUNCTYPE(
    ctypes.c_int, ctypes.py_object, ctypes.POINTER(_Buffer), ctypes.c_int
)(("PyObject_GetBuffer", ctypes.pythonapi))
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.POINTER(_Buffer))(
    ("PyBuffer_Release", ctypes.pythonapi)
)


def _describe_buffer(buffer: memoryview) -> Memory:
    if "O" in re.sub(r":[^:]*:", "", buffer.format):  # without the names of a struct's fields
        raise InvalidError(_HOLDS_OBJECTS)
    export = _Buffer()
    _get_buffer(buffer, export, _STRIDED)
    address = export.address
    _release_buffer(export)
    layout = Layout(buffer.shape or (), buffer.strides or (), buffer.itemsize, False)
    return Memory(address, layout, not buffer.readonly, buffer)
