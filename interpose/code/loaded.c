#include "interpose/code/loaded.h"

#include "base/driver.h"
#include "base/error.h"
#include "base/util.h"

#define LOG_BYTES 200

int loaded_open(struct loaded *loaded, const void *image, const struct jit_options *options)
{
    char log[LOG_BYTES] = "";
    struct jit_options all = *options;
    all.names[all.count] = CU_JIT_ERROR_LOG_BUFFER;
    all.values[all.count++] = log;
    all.names[all.count] = CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
    all.values[all.count++] = (void *)sizeof log;

    CUmodule module = NULL;
    CUlibrary library = NULL;
    CUresult result =
        loaded->is_library
            ? cu.LibraryLoadData(&library, image, all.names, all.values, all.count, NULL, NULL, 0)
            : cu.ModuleLoadDataEx(&module, image, all.count, all.names, all.values);
    loaded->handle = loaded->is_library ? (void *)library : (void *)module;
    int status = driver_check(result, "load its rewritten PTX");
    if (status && log[0])
        return fail(status, "%s: %.*s", error_message(), (int)strcspn(log, "\n"), log);
    return status;
}

void loaded_close(struct loaded loaded)
{
    if (loaded.is_library)
        cu.LibraryUnload(loaded.handle);
    else
        cu.ModuleUnload(loaded.handle);
}

int loaded_measure(struct loaded loaded, const char *kernel, CUdevice device,
                   struct kernel_needs *needs)
{
    static const CUfunction_attribute asked[] = {CU_FUNC_ATTRIBUTE_NUM_REGS,
                                                 CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK};
    int answers[COUNT_OF(asked)] = {0};
    CUkernel in_library;
    CUfunction in_module;
    CUresult result = loaded.is_library ? cu.LibraryGetKernel(&in_library, loaded.handle, kernel)
                                        : cu.ModuleGetFunction(&in_module, loaded.handle, kernel);
    for (size_t i = 0; i < COUNT_OF(asked) && result == CUDA_SUCCESS; i++)
        result = loaded.is_library
                     ? cu.KernelGetAttribute(&answers[i], asked[i], in_library, device)
                     : cu.FuncGetAttribute(&answers[i], asked[i], in_module);
    *needs = (struct kernel_needs){.registers = answers[0], .largest_block = answers[1]};
    return driver_check(result, "examine it");
}

unsigned loaded_kernel_count(struct loaded loaded)
{
    unsigned count;
    CUresult result = loaded.is_library
                          ? CALL_OPTIONAL(LibraryGetKernelCount, &count, loaded.handle)
                          : CALL_OPTIONAL(ModuleGetFunctionCount, &count, loaded.handle);
    return result == CUDA_SUCCESS ? count : 0;
}

const char *loaded_kernel_name(struct loaded loaded, void *kernel)
{
    const char *name;
    CUresult result = loaded.is_library ? CALL_OPTIONAL(KernelGetName, &name, kernel)
                                        : CALL_OPTIONAL(FuncGetName, &name, kernel);
    return result == CUDA_SUCCESS ? name : NULL;
}

CUresult loaded_global(struct loaded loaded, const char *name, CUdeviceptr *address, size_t *bytes)
{
    return loaded.is_library ? cu.LibraryGetGlobal(address, bytes, loaded.handle, name)
                             : cu.ModuleGetGlobal(address, bytes, loaded.handle, name);
}
