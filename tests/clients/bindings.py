"""A program on NVIDIA's cuda-bindings: NVRTC, a module, pools, rows, a variable and a graph."""

import ctypes

import numpy as np
from cuda.bindings import driver as cu
from cuda.bindings import nvrtc
from results import report

WORDS, ROWS, STEPS = 5000, 10, 6
SOURCE = b"""
__device__ unsigned launches;

extern "C" __global__ void step(unsigned *state, unsigned *histogram, unsigned count)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i == 0)
        launches++;
    if (i < count) {
        state[i] = state[i] * 1664525 + i;
        atomicAdd(&histogram[state[i] >> 28], 1);
    }
}
"""


def ok(outcome):
    """The bindings return a status, and then any results."""
    status, *results = outcome
    assert status == 0, status
    return results[0] if len(results) == 1 else results


def compile_ptx():
    program = ok(nvrtc.nvrtcCreateProgram(SOURCE, b"step.cu", 0, [], []))
    ok(nvrtc.nvrtcCompileProgram(program, 1, [b"--gpu-architecture=compute_80"]))
    ptx = bytes(ok(nvrtc.nvrtcGetPTXSize(program)))
    ok(nvrtc.nvrtcGetPTX(program, ptx))
    return ptx


def download(address, words):
    result = np.empty(words, np.uint32)
    ok(cu.cuMemcpyDtoH(result, address, result.nbytes))
    return result


def overwrite_first_column(state, column, stream):
    copy = cu.CUDA_MEMCPY2D()
    copy.srcMemoryType, copy.srcHost = cu.CUmemorytype.CU_MEMORYTYPE_HOST, column.ctypes.data
    copy.dstMemoryType, copy.dstDevice = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE, state
    copy.srcPitch, copy.dstPitch, copy.WidthInBytes, copy.Height = 4, 4 * WORDS // ROWS, 4, ROWS
    ok(cu.cuMemcpy2DAsync(copy, stream))


def main():
    ok(cu.cuInit(0))
    ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))
    stream = ok(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
    library = ok(cu.cuLibraryLoadData(compile_ptx(), None, None, 0, None, None, 0))
    kernel = ok(cu.cuKernelGetFunction(ok(cu.cuLibraryGetKernel(library, b"step"))))
    state, histogram = ok(cu.cuMemAlloc(4 * WORDS)), ok(cu.cuMemAllocAsync(4 * 16, stream))
    expected = np.arange(WORDS, dtype=np.uint32)
    ok(cu.cuMemcpyHtoD(state, expected, expected.nbytes))

    ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    ok(cu.cuMemsetD32Async(histogram, 0, 16, stream))
    arguments = (state, histogram, WORDS), (None, None, ctypes.c_uint)
    ok(cu.cuLaunchKernel(kernel, WORDS // 256 + 1, 1, 1, 256, 1, 1, 0, stream, arguments, 0))
    graph = ok(cu.cuGraphInstantiate(ok(cu.cuStreamEndCapture(stream)), 0))

    for step in range(STEPS):
        column = np.full(ROWS, step, np.uint32)
        overwrite_first_column(state, column, stream)
        ok(cu.cuGraphLaunch(graph, stream))
        ok(cu.cuStreamSynchronize(stream))
        expected[:: WORDS // ROWS] = column
        expected = expected * np.uint32(1664525) + np.arange(WORDS, dtype=np.uint32)
        report(f"state {step}", download(state, WORDS), expected)
        report("histogram", download(histogram, 16), np.bincount(expected >> 28, minlength=16))
    report("launches", download(ok(cu.cuLibraryGetGlobal(library, b"launches"))[0], 1), [STEPS])


if __name__ == "__main__":
    main()
