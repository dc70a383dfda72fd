#include "tests/core/gpu.h"

#include "base/clock.h"
#include "pkernel/parking.h"

CUstream stream;

void expect_cuda(CUresult result, const char *call, int line)
{
    if (result != CUDA_SUCCESS)
        ck_abort_msg("line %d: %s gave CUDA error %d", line, call, (int)result);
}

void gpu_start(const char *executor)
{
    CUdevice device;
    CUcontext context;
    setenv("CONCORDIA_EXECUTOR", executor, 1);
    CU(cuInit(0));
    CU(cuDeviceGet(&device, 0));
    CU(cuDevicePrimaryCtxRetain(&context, device));
    CU(cuCtxSetCurrent(context));
    stream = gpu_stream();
}

void gpu_disable_timeouts(void)
{
    setenv("CONCORDIA_IDLE_MS", "600000", 1);
    setenv("CONCORDIA_LIFETIME_MS", "600000", 1);
    setenv("CONCORDIA_WATCHDOG_MS", "600000", 1);
}

CUstream gpu_stream(void)
{
    CUstream made;
    parking_begin();
    CU(cuStreamCreate(&made, CU_STREAM_NON_BLOCKING));
    parking_end();
    return made;
}

CUdeviceptr gpu_allocate(size_t bytes)
{
    CUdeviceptr address;
    parking_begin();
    CU(cuMemAlloc(&address, bytes));
    CU(cuMemsetD8Async(address, 0, bytes, stream));
    CU(cuStreamSynchronize(stream));
    parking_end();
    return address;
}

void gpu_upload(CUdeviceptr target, const void *source, size_t bytes)
{
    CU(cuMemcpyHtoDAsync(target, source, bytes, stream));
    CU(cuStreamSynchronize(stream));
}

void gpu_download(void *target, CUdeviceptr source, size_t bytes)
{
    CU(cuMemcpyDtoHAsync(target, source, bytes, stream));
    CU(cuStreamSynchronize(stream));
}

struct latch latch_make(void)
{
    struct latch latch;
    parking_begin();
    CU(cuMemHostAlloc((void **)&latch.word, sizeof *latch.word, CU_MEMHOSTALLOC_DEVICEMAP));
    parking_end();
    CU(cuMemHostGetDevicePointer(&latch.address, (void *)latch.word, 0));
    *latch.word = 0;
    return latch;
}

void latch_hold(struct latch latch, CUstream held)
{
    CU(cuStreamWaitValue32(held, latch.address, *latch.word + 1, CU_STREAM_WAIT_VALUE_GEQ));
}

void latch_release(struct latch latch)
{
    ++*latch.word;
}

void await_counter(concordia_store *store, const char *name, uint64_t value)
{
    while (counter(store, name) < value)
        clock_sleep(NS_PER_MS);
}
