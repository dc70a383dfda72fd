"""Device arrays by NVIDIA's cuda-bindings, with NumPy to work out their strides."""

import ctypes
import types

import numpy as np
from cuda.bindings import driver as cu


def ok(outcome):
    """The bindings return a status, and then any results."""
    status, *results = outcome
    assert status == 0, status
    return results[0] if len(results) == 1 else results


def synchronise():
    ok(cu.cuCtxSynchronize())


def new_stream():
    return ok(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))


class Memory:
    """A device copy of a host array."""

    def __init__(self, host, allocate=cu.cuMemAlloc):
        self.host = host
        self.address = int(ok(allocate(host.nbytes)))
        synchronise()
        ok(cu.cuMemcpyHtoD(self.address, host, host.nbytes))
        synchronise()

    def download(self):
        result = np.empty_like(self.host)
        ok(cu.cuMemcpyDtoH(result, self.address, result.nbytes))
        return result

    def fill(self, byte, stream):
        ok(cu.cuMemsetD8Async(self.address, byte, self.host.nbytes, stream))

    def interface(self, part):
        """That of the same part of the device copy."""
        part = self.host if part is None else part
        address = self.address + part.ctypes.data - self.host.ctypes.data
        return part.__array_interface__ | {"data": (address, not part.flags.writeable)}


class CudaArray:
    def __init__(self, memory, part=None, stream=None):
        stream = None if stream is None else int(stream)
        self.__cuda_array_interface__ = memory.interface(part) | {"stream": stream}


class DlpackArray:
    """NumPy's export of an array that it must never read, relabelled as CUDA's."""

    CUDA, DEVICE_TYPE_OFFSET = 2, 40

    def __init__(self, memory, part=None):
        self.array = np.asarray(types.SimpleNamespace(__array_interface__=memory.interface(part)))

    def __dlpack_device__(self):
        return self.CUDA, 0

    def __dlpack__(self, *, stream, **options):
        assert stream == 1, "the producer must be asked to order its work before the legacy stream"
        capsule = self.array.__dlpack__(**options)
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
            capsule, b"dltensor_versioned"
        )
        ctypes.c_int32.from_address(tensor + self.DEVICE_TYPE_OFFSET).value = self.CUDA
        return capsule


class Blockage:
    """Holds back what is queued in a stream within the `with` block."""

    def __init__(self, stream):
        self.stream = stream
        address = ok(cu.cuMemHostAlloc(4, cu.CU_MEMHOSTALLOC_DEVICEMAP))
        self.word = ctypes.c_uint32.from_address(address)
        self.device_address = ok(cu.cuMemHostGetDevicePointer(address, 0))

    def __enter__(self):
        self.word.value = 0
        ok(cu.cuStreamWaitValue32(self.stream, self.device_address, 1, 0))

    def __exit__(self, *_):
        self.word.value = 1
