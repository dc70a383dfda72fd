"""A Python program for guest.sh to run with and without the preload.

With the argument "gpu" it uses the driver through ctypes, and so do its children.
"""

import ctypes
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path


def holdings():
    maps = Path("/proc/self/maps").read_text()
    return {
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
        "mapped": [name for name in ("libcuda.", "libconcordia.") if name in maps],
    }


def echo_by_gpu(value):
    """Returns the driver's results, and the value as it came back."""
    cuda = ctypes.CDLL("libcuda.so.1")
    context, buffer, word = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_int()
    results = [
        cuda.cuInit(0),
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0),
        cuda.cuCtxSetCurrent(context),
        cuda.cuMemAlloc_v2(ctypes.byref(buffer), ctypes.c_size_t(4096)),
        cuda.cuMemsetD32_v2(buffer, value, ctypes.c_size_t(1024)),
        cuda.cuCtxSynchronize(),
        cuda.cuMemcpyDtoH_v2(ctypes.byref(word), buffer, ctypes.c_size_t(4)),
    ]
    return results, word.value


def in_children(function):
    for method in ("fork", "forkserver", "spawn"):
        pool = multiprocessing.get_context(method).Pool(2, maxtasksperchild=1)
        print(method, pool.map(function, [-1, -2], chunksize=1), flush=True)
        pool.close()
        pool.join()
    print(subprocess.check_output(["ls", "/proc/self/fd"], close_fds=False))


def without_gpu():
    program = ctypes.CDLL(None)
    print(program.abs(-3))
    for name in ("cuInit", "cuGetProcAddress_v2", "cuGraphicsMapResources", "curl_easy_init"):
        try:
            print(getattr(program, name).__name__)
        except AttributeError as error:
            print(error)
    print(holdings(), flush=True)
    in_children(abs)
    print("mapped:", holdings()["mapped"])


def with_gpu():
    print(echo_by_gpu(5), flush=True)
    in_children(echo_by_gpu)
    print(echo_by_gpu(6))


if __name__ == "__main__":
    if sys.argv[1:] == ["gpu"]:
        with_gpu()
    else:
        without_gpu()
