"""The little that must be asked of CUDA: whose memory this is, and which stream is meant."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_uint64, c_void_p
from typing import Any

from concordia import _runtime
from concordia._errors import DeviceError, InvalidError, UnsupportedError

_ATTRIBUTES = (c_int * 3)(1, 2, 9)  # of a pointer: CONTEXT, MEMORY_TYPE and DEVICE_ORDINAL
_STREAM_LEGACY = 1


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise UnsupportedError(f"device memory needs the CUDA driver: {error}") from None


def _check(result: int, doing: str) -> None:
    if result:
        name = c_char_p()
        _driver().cuGetErrorName(result, byref(name))
        raise DeviceError(f"cannot {doing}: {name.value.decode() if name.value else result}")


def context_of(address: int) -> int:
    driver, context, memory_type, ordinal = _driver(), c_void_p(), c_int(), c_int()
    values = (c_void_p * 3)(*map(ctypes.addressof, (context, memory_type, ordinal)))
    result = driver.cuPointerGetAttributes(3, _ATTRIBUTES, values, c_uint64(address))
    _check(result, "find the array's context")
    if not memory_type.value:
        raise InvalidError(f"the array at {address:#x} is not memory that CUDA knows")
    if context.value:
        return context.value

    # Pooled and mapped memory has only a device, so any context there will do.
    device, current_device = c_int(), c_int()
    _check(driver.cuDeviceGet(byref(device), ordinal), "find the array's device")
    if driver.cuCtxGetDevice(byref(current_device)) or current_device.value != device.value:
        return _primary_context(device.value)
    _check(driver.cuCtxGetCurrent(byref(context)), "find the current context")
    return context.value or 0


@functools.cache
def _primary_context(device: int) -> int:
    context = c_void_p()
    _check(_driver().cuDevicePrimaryCtxRetain(byref(context), device), "use the primary context")
    return context.value or 0


@contextlib.contextmanager
def entered(context: int) -> Iterator[None]:
    """The runtime takes the current context, which this thread may lack or have set to another."""
    _check(_driver().cuCtxPushCurrent_v2(c_void_p(context)), "enter the array's context")
    try:
        yield
    finally:
        _driver().cuCtxPopCurrent_v2(byref(c_void_p()))


def stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        stream = (protocol() if callable(protocol) else protocol)[1]
    elif hasattr(stream, "cuda_stream"):  # PyTorch's
        stream = stream.cuda_stream
    elif hasattr(stream, "ptr"):  # CuPy's
        stream = stream.ptr
    elif type(stream).__name__ in ("CUstream", "cudaStream_t"):  # those of cuda-bindings
        stream = int(stream)
    handle = _runtime.unsigned(stream, "stream")
    return 0 if handle == _STREAM_LEGACY else handle
