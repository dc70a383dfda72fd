"""The consumer's side of DLPack."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from concordia._errors import InvalidError
from concordia._memory import Layout, Memory, dense_strides

_CPU, _CUDA, _CUDA_PINNED, _CUDA_MANAGED = 1, 2, 3, 13
_SIGNED_INTEGER, _OPAQUE_HANDLE = 0, 3
_READ_ONLY, _COPIED = 1, 2
_LEGACY_STREAM = 1
_VERSIONED, _UNVERSIONED = b"dltensor_versioned", b"dltensor"


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _export(array: Any, on_device: bool) -> object:
    stream = _LEGACY_STREAM if on_device else None
    try:
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
        except TypeError:  # from before DLPack 1.0
            return array.__dlpack__(stream=stream)
    except BufferError as error:
        raise InvalidError(f"the {type(array).__name__} cannot share its memory: {error}") from None


def _unpack(capsule: object) -> tuple[_Tensor, int]:
    if _is_capsule(capsule, _UNVERSIONED):
        return _Tensor.from_address(_capsule_pointer(capsule, _UNVERSIONED)), 0
    if not _is_capsule(capsule, _VERSIONED):
        raise InvalidError(f"__dlpack__ returned {capsule!r}, not an unused DLPack capsule")
    versioned = _VersionedTensor.from_address(_capsule_pointer(capsule, _VERSIONED))
    if versioned.major != 1:
        raise InvalidError(f"the array speaks DLPack {versioned.major}, and Concordia DLPack 1")
    return versioned.tensor, versioned.flags


def describe(array: Any) -> Memory:
    device_type = int(array.__dlpack_device__()[0])
    if device_type not in (_CPU, _CUDA, _CUDA_PINNED, _CUDA_MANAGED):
        raise InvalidError(f"the array is on DLPack's device {device_type}, not the host or CUDA")
    on_device = device_type in (_CUDA, _CUDA_MANAGED)

    # The capsule is left unconsumed, so its own destructor returns the memory to the producer.
    capsule = _export(array, on_device)
    tensor, flags = _unpack(capsule)
    if flags & _COPIED:
        raise InvalidError(f"the {type(array).__name__} gave a copy of its memory")
    itemsize, odd_bits = divmod(tensor.bits * tensor.lanes, 8)
    if odd_bits or tensor.code == _OPAQUE_HANDLE:
        raise InvalidError("the array's elements are not whole bytes of plain data")
    shape = tuple(tensor.shape[: tensor.ndim])
    if tensor.strides:
        strides = tuple(stride * itemsize for stride in tensor.strides[: tensor.ndim])
    else:
        strides = dense_strides(shape, itemsize)
    layout = Layout(shape, strides, itemsize, on_device)
    return Memory(
        tensor.data + tensor.byte_offset,
        layout,
        writable=not flags & _READ_ONLY,
        owner=capsule,
        holds_indices=tensor.code == _SIGNED_INTEGER and tensor.lanes == 1,
    )
