"""The little that must be asked of CUDA: whose memory this is, and which stream is meant."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_uint64, c_void_p
from typing import Any

from concordia import _runtime
from concordia._errors import DeviceError, InvalidError, UnsupportedError

_POINTER_CONTEXT, _POINTER_DEVICE_ORDINAL = 1, 9
_ERROR_INVALID_VALUE = 1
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


def _context_of(address: int) -> c_void_p:
    driver, context, ordinal = _driver(), c_void_p(), c_int()
    result = driver.cuPointerGetAttribute(byref(context), _POINTER_CONTEXT, c_uint64(address))
    if result == _ERROR_INVALID_VALUE:
        raise InvalidError(f"the array at {address:#x} is not memory that CUDA knows")
    _check(result, "find the array's context")
    if context:
        return context

    # Pooled and mapped memory has only a device. Libraries use its primary context.
    result = driver.cuPointerGetAttribute(
        byref(ordinal), _POINTER_DEVICE_ORDINAL, c_uint64(address)
    )
    _check(result, "find the array's device")
    device, current_device = c_int(), c_int()
    _check(driver.cuDeviceGet(byref(device), ordinal), "find the array's device")
    if driver.cuCtxGetDevice(byref(current_device)) == 0 and current_device.value == device.value:
        _check(driver.cuCtxGetCurrent(byref(context)), "find the current context")
    else:
        _check(driver.cuDevicePrimaryCtxRetain(byref(context), device), "use the primary context")
    return context


@contextlib.contextmanager
def context_of(address: int) -> Iterator[None]:
    """The runtime takes the current context, which this thread may lack or have set to another."""
    _check(_driver().cuCtxPushCurrent_v2(_context_of(address)), "enter the array's context")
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
