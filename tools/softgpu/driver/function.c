/* A module's kernels: their translation on first mention, and their attributes. */
#include <stdlib.h>

#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/driver/module.h"
#include "tools/softgpu/machine/compiler.h"

static const struct kind function_kind = {free};

static CUresult compile(CUmodule module, const struct ptx_function *kernel,
                        struct translation *translation, kernel_entry **entry)
{
    if (kernel->parameter_bytes > PARAMETER_BYTES_MAX) {
        error_set("its parameters are too large");
        return CUDA_ERROR_INVALID_PTX;
    }
    if (ptx_translate(module->ptx, kernel, translation) != CONCORDIA_OK)
        return CUDA_ERROR_INVALID_PTX;

    int status = code_load(translation->source, entry);
    free(translation->source);
    translation->source = NULL;
    return status ? CUDA_ERROR_JIT_COMPILER_NOT_FOUND : CUDA_SUCCESS;
}

CUresult function_get(CUmodule module, const char *name, CUfunction *function)
{
    const struct ptx_function *kernel = ptx_find_function(module->ptx, name);
    if (!kernel || !kernel->is_kernel || !kernel->defined)
        return CUDA_ERROR_NOT_FOUND;
    for (CUfunction known = NULL; (known = object_next(module, &function_kind, known));)
        if (known->ptx == kernel)
            return GIVE(function, known);

    struct translation translation;
    kernel_entry *entry;
    CUresult result = compile(module, kernel, &translation, &entry);
    if (result) {
        complain("cannot load the kernel %s: %s", name, error_message());
        return result;
    }
    *function = object_create(&function_kind, sizeof **function, module);
    (*function)->ptx = kernel;
    (*function)->translation = translation;
    (*function)->entry = entry;
    (*function)->dynamic_shared_max = SHARED_BYTES_DEFAULT - translation.shared_bytes;
    return wait_for_device();
}

CUfunction function_find(CUfunction handle)
{
    return object_find(&function_kind, handle);
}

CUresult function_load(CUfunction function)
{
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    if (function->loaded)
        return CUDA_SUCCESS;
    function->loaded = true;
    return wait_for_device();
}

unsigned function_max_threads(CUfunction function)
{
    unsigned declared = function->ptx->max_threads;

    return declared && declared < BLOCK_THREADS_MAX ? declared : BLOCK_THREADS_MAX;
}

#if CUDA_VERSION < 12040
typedef CUresult (*PFN_cuFuncLoad_v12040)(CUfunction);
#endif

ENTRY(CONTEXT, cuFuncLoad, , 12040, (CUfunction function), (function))
{
    return function_load(function_find(function));
}

static int attribute_of(CUfunction function, CUfunction_attribute attribute)
{
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return (int)function_max_threads(function);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        return (int)function->translation.shared_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
        return (int)function->translation.local_bytes;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        return (int)function->dynamic_shared_max;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
        return (int)((CUmodule)function->object.owner)->ptx->target;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
        return COMPUTE_CAPABILITY;
    default:
        return 0; /* registers, too: none are allocated */
    }
}

ENTRY(CONTEXT, cuFuncGetAttribute, , 2020,
      (int *value, CUfunction_attribute attribute, CUfunction function),
      (value, attribute, function))
{
    CUresult result = function_load(function_find(function));

    if (result || (unsigned)attribute >= CU_FUNC_ATTRIBUTE_MAX)
        return result ? result : CUDA_ERROR_INVALID_VALUE;
    return GIVE(value, attribute_of(function, attribute));
}

ENTRY(CONTEXT | IDLE, cuFuncSetAttribute, , 9000,
      (CUfunction function, CUfunction_attribute attribute, int value),
      (function, attribute, value))
{
    CUresult result = function_load(function_find(function));

    if (result)
        return result;
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 &&
        value <= 100)
        return CUDA_SUCCESS;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        (unsigned)value > SHARED_BYTES_MAX - function->translation.shared_bytes)
        return CUDA_ERROR_INVALID_VALUE;
    function->dynamic_shared_max = (unsigned)value;
    return CUDA_SUCCESS;
}

ENTRY(CONTEXT, cuOccupancyMaxActiveBlocksPerMultiprocessor, , 6050,
      (int *blocks, CUfunction function, int threads, size_t shared_bytes),
      (blocks, function, threads, shared_bytes))
{
    CUresult result = function_load(function_find(function));

    if (result || threads < 1)
        return result ? result : CUDA_ERROR_INVALID_VALUE;

    bool fits = (unsigned)threads <= function_max_threads(function) &&
                shared_bytes <= function->dynamic_shared_max;
    return GIVE(blocks, fits ? BLOCKS_PER_MULTIPROCESSOR : 0);
}
