#include "tests/trace/harness.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/driver.h"

struct gpu gpu;
struct traced traced;

void keep_messages(void)
{
    ck_assert_int_ge(dup2(memfd_create("messages", 0), STDERR_FILENO), 0);
}

void gpu_start(void)
{
    keep_messages();
    gpu_start_aloud();
}

void gpu_start_aloud(void)
{
    setenv("CONCORDIA_STORE", scratch_path(STORE), 0);
    setenv("CONCORDIA_SIZE", "64M", 0);
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&gpu.context, 0));
    CU(cuCtxSetCurrent(gpu.context));
    CU(cuStreamCreate(&gpu.stream, CU_STREAM_NON_BLOCKING));
    CU(cuModuleLoadData(&gpu.module, embedded_kernels_ptx));
}

bool on_softgpu(void)
{
    char name[64];
    CU(cuDeviceGetName(name, sizeof name, 0));
    return strcmp(name, "softgpu") == 0;
}

CUdeviceptr zeros(size_t bytes)
{
    CUdeviceptr address;
    CU(cuMemAlloc(&address, bytes));
    CU(cuMemsetD8(address, 0, bytes));
    CU(cuCtxSynchronize());
    return address;
}

CUfunction kernel(const char *name)
{
    CUfunction function;
    CU(cuModuleGetFunction(&function, gpu.module, name));
    return function;
}

void launch(CUfunction function, CUstream stream, CUdeviceptr address, uint32_t word)
{
    CU(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, ARGUMENTS(&address, &word), NULL));
}

void poke(CUdeviceptr address, uint32_t word)
{
    launch(kernel("poke"), gpu.stream, address, word);
}

const void *download(CUdeviceptr address, size_t bytes)
{
    static void *buffer;
    buffer = realloc(buffer, bytes);
    ck_assert_ptr_nonnull(buffer);
    CU(cuCtxSynchronize());
    CU(cuMemcpyDtoH(buffer, address, bytes));
    return buffer;
}

void write_unseen(CUdeviceptr address, unsigned char value, size_t bytes)
{
    OK(driver_load());
    CU(cu.MemsetD8Async(address, value, bytes, gpu.stream));
    CU(cu.StreamSynchronize(gpu.stream));
}

void expect_said(const char *words, unsigned times)
{
    char text[3000] = "";
    unsigned found = 0;
    ck_assert_int_ge(pread(STDERR_FILENO, text, sizeof text - 1, 0), 0);
    for (const char *at = text; (at = strstr(at, words ? words : "\n")); at++)
        found++;
    ck_assert_msg(found == times, "\"%s\" came %u times, not %u, in: %s", words, found, times,
                  text);
}

struct store_activity activity_of(const char *name)
{
    struct store_activity activity;
    ck_assert_int_eq(store_peek(scratch_path(name), &activity), CONCORDIA_OK);
    return activity;
}

static void commit_and_compare(void)
{
    const void *memory = download(traced.memory, TRACED_BYTES);
    OK(commit_and_wait(traced.store, ++traced.step, gpu.stream));
    expect_object(traced.store, "memory", memory, TRACED_BYTES);
}

void traced_open(void)
{
    if (!traced.memory)
        traced.memory = zeros(TRACED_BYTES);
    traced.store = open_store(STORE, 0);
    traced.region = open_region(traced.store, "memory",
                                flat_view(CONCORDIA_MEMORY_DEVICE, &traced.memory, TRACED_BYTES, 1),
                                CONCORDIA_TRACK_TRACED, CARD);
    OK(concordia_restore(traced.store, gpu.stream, NULL));
    commit_and_compare();
}

void expect_traced(void)
{
    uint64_t before = counter(traced.store, "traced_epochs");
    commit_and_compare();
    ck_assert_msg(counter(traced.store, "traced_epochs") == before + 1, "it was hashed: %s",
                  activity_of(STORE).opaque_reason);
}

void expect_hashed(const char *reason)
{
    uint64_t before = counter(traced.store, "opaque_epochs");
    commit_and_compare();
    ck_assert_uint_eq(counter(traced.store, "opaque_epochs"), before + 1);
    struct store_activity activity = activity_of(STORE);
    ck_assert_msg(strstr(activity.opaque_reason, reason), "the reason is: %s",
                  activity.opaque_reason);
}
