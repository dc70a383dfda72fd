#include "tests/softgpu/harness.h"

#include <concordia.h>
#include <sys/mman.h>
#include <unistd.h>

#include "jit/compile.h"

extern const char embedded_kernels_cu[];

CUcontext start_context(void)
{
    CUcontext context;

    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    return context;
}

CUstream new_stream(void)
{
    CUstream stream;

    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

CUdeviceptr new_zeros(size_t bytes)
{
    CUdeviceptr memory;

    OK(cuMemAlloc(&memory, bytes));
    OK(cuMemsetD8(memory, 0, bytes));
    OK(cuCtxSynchronize());
    return memory;
}

void read_back(void *to, CUdeviceptr from, size_t bytes)
{
    OK(cuCtxSynchronize());
    OK(cuMemcpyDtoH(to, from, bytes));
}

uint32_t read_word(CUdeviceptr from)
{
    uint32_t word;

    read_back(&word, from, sizeof word);
    return word;
}

const char *kernels_ptx(void)
{
    static struct jit_image image;
    struct jit_file file = {"kernels.cu", embedded_kernels_cu};

    if (!image.ptx)
        ck_assert_msg(jit_compile(&file, 1, 90, &image) == CONCORDIA_OK, "%s", concordia_error());
    return image.ptx;
}

static CUfunction load(const char *ptx, const char *name)
{
    CUmodule module;
    CUfunction function;
    int threads;

    OK(cuModuleLoadData(&module, ptx));
    OK(cuModuleGetFunction(&function, module, name));
    OK(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
    return function;
}

CUfunction kernel(const char *name)
{
    return load(kernels_ptx(), name);
}

CUfunction ptx_kernel(const char *ptx)
{
    return load(ptx, "k");
}

CUresult launch(CUfunction function, unsigned blocks, unsigned threads, CUstream stream,
                void **arguments)
{
    return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, NULL);
}

struct words new_words(void)
{
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct words words = {.host = page};

    OK(cuMemHostRegister(page, 4096, CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE));
    OK(cuMemHostGetDevicePointer(&words.device, page, 0));
    return words;
}

void await_word(struct words words, unsigned index, uint32_t value)
{
    while (words.host[index] != value)
        clock_sleep(100 * NS_PER_US);
}

void start_spinner(CUstream stream, struct words words)
{
    OK(launch(kernel("spin"), 1, 64, stream, ARGUMENTS(&words.device)));
    await_word(words, 1, 1);
}

void capture_messages(void)
{
    ck_assert_int_eq(dup2(memfd_create("messages", 0), STDERR_FILENO), STDERR_FILENO);
}

void assert_message(const char *part)
{
    char text[2048] = "";

    ck_assert_int_ge(pread(STDERR_FILENO, text, sizeof text - 1, 0), 0);
    ck_assert_msg(strstr(text, part), "no '%s' in the messages: %s", part, text);
}
