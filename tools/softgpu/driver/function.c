/* A module's kernels: their lookup, their attributes, and how many blocks of them fit. */
#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/driver/module.h"

static const struct kind function_kind = {free};

CUfunction function_of(CUmodule module, struct kernel_code *code)
{
    CUfunction *function = &module->functions[code - module->program->kernels];

    if (!*function) {
        *function = object_create(&function_kind, sizeof **function, module);
        (*function)->code = code;
        (*function)->ptx = code->ptx;
    }
    return *function;
}

CUresult function_look_up(CUmodule module, struct kernel_code *code, CUfunction *function)
{
    CUresult result = code_translate(code);

    if (result)
        return result;
    *function = function_of(module, code);
    if ((*function)->looked_up)
        return CUDA_SUCCESS;
    (*function)->looked_up = true;
    return wait_for_device();
}

CUfunction function_find(CUfunction handle)
{
    return object_find(&function_kind, handle);
}

CUcontext function_context(CUfunction function)
{
    return (CUcontext)function->object.owner->owner;
}

CUresult function_load(CUfunction function)
{
    CUresult result = function ? code_translate(function->code) : CUDA_ERROR_INVALID_HANDLE;

    if (result || function->loaded)
        return result;
    function->loaded = true;
    return wait_for_device();
}

/* What was set for the function overrules what was set for its library's kernel. */
static struct tuning tuning_of(CUfunction function)
{
    CUlibrary library = ((CUmodule)function->object.owner)->library;
    struct tuning tuning = {0}, own = function->tuning;

    if (library)
        tuning = library_tuning(library, function->code, function_context(function)->ordinal);
    if (own.has_dynamic_shared_max) {
        tuning.has_dynamic_shared_max = true;
        tuning.dynamic_shared_max = own.dynamic_shared_max;
    }
    if (own.has_carveout) {
        tuning.has_carveout = true;
        tuning.carveout = own.carveout;
    }
    return tuning;
}

static int attribute_of(const struct kernel_code *code, struct tuning tuning,
                        CUfunction_attribute attribute)
{
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return (int)code->max_threads;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
        return (int)code->registers;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        return (int)code->translation.shared_bytes;
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
        return (int)program_constant_bytes(code->program);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
        return (int)code->translation.local_bytes;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        return tuning.has_dynamic_shared_max
                   ? tuning.dynamic_shared_max
                   : SHARED_BYTES_DEFAULT - (int)code->translation.shared_bytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
        return tuning.has_carveout ? tuning.carveout : CU_SHAREDMEM_CARVEOUT_DEFAULT;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
        return (int)code->program->ptx->target;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
        return COMPUTE_CAPABILITY;
    default:
        return 0;
    }
}

unsigned function_dynamic_shared_max(CUfunction function)
{
    return (unsigned)attribute_of(function->code, tuning_of(function),
                                  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
}

CUresult code_get_attribute(struct kernel_code *code, struct tuning tuning,
                            CUfunction_attribute attribute, int *value)
{
    CUresult result = code_translate(code);

    if (result || (unsigned)attribute >= CU_FUNC_ATTRIBUTE_MAX)
        return result ? result : CUDA_ERROR_INVALID_VALUE;
    return GIVE(value, attribute_of(code, tuning, attribute));
}

CUresult code_set_attribute(struct kernel_code *code, struct tuning *tuning,
                            CUfunction_attribute attribute, int value)
{
    CUresult result = code_translate(code);

    if (result)
        return result;
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 &&
        value <= 100) {
        tuning->has_carveout = true;
        tuning->carveout = value;
        return CUDA_SUCCESS;
    }
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        (unsigned)value > SHARED_BYTES_MAX - code->translation.shared_bytes)
        return CUDA_ERROR_INVALID_VALUE;
    tuning->has_dynamic_shared_max = true;
    tuning->dynamic_shared_max = value;
    return CUDA_SUCCESS;
}

CUresult code_parameter(const struct kernel_code *code, size_t index, size_t *offset, size_t *bytes)
{
    const struct ptx_variable *parameter = code->ptx->parameters;

    if (index >= code->ptx->parameter_count)
        return CUDA_ERROR_INVALID_VALUE;
    while (++index < code->ptx->parameter_count)
        parameter = parameter->next;
    if (bytes)
        *bytes = parameter->bytes;
    return GIVE(offset, parameter->offset);
}

ENTRY(CONTEXT, cuFuncGetAttribute, , 2020,
      (int *value, CUfunction_attribute attribute, CUfunction function),
      (value, attribute, function))
{
    CUresult result = function_load(function_find(function));

    return result ? result
                  : code_get_attribute(function->code, tuning_of(function), attribute, value);
}

ENTRY(CONTEXT | IDLE, cuFuncSetAttribute, , 9000,
      (CUfunction function, CUfunction_attribute attribute, int value),
      (function, attribute, value))
{
    CUresult result = function_load(function_find(function));

    return result ? result
                  : code_set_attribute(function->code, &function->tuning, attribute, value);
}

ENTRY(CONTEXT | IDLE, cuFuncSetCacheConfig, , 3000, (CUfunction function, CUfunc_cache preference),
      (function, preference))
{
    return (unsigned)preference > CU_FUNC_CACHE_PREFER_EQUAL
               ? CUDA_ERROR_INVALID_VALUE
               : function_load(function_find(function));
}

ENTRY(HEALTHY, cuFuncGetModule, , 11000, (CUmodule * module, CUfunction function),
      (module, function))
{
    return function_find(function) ? GIVE(module, (CUmodule)function->object.owner)
                                   : CUDA_ERROR_INVALID_HANDLE;
}

#if CUDA_VERSION >= 12040
ENTRY(HEALTHY, cuFuncGetName, , 12030, (const char **name, CUfunction function), (name, function))
{
    return function_find(function) ? GIVE(name, function->ptx->name) : CUDA_ERROR_INVALID_HANDLE;
}

ENTRY(HEALTHY, cuFuncGetParamInfo, , 12040,
      (CUfunction function, size_t index, size_t *offset, size_t *bytes),
      (function, index, offset, bytes))
{
    CUresult result = function_load(function_find(function));

    return result ? result : code_parameter(function->code, index, offset, bytes);
}

ENTRY(HEALTHY, cuFuncIsLoaded, , 12040, (CUfunctionLoadingState * state, CUfunction function),
      (state, function))
{
    if (!function_find(function))
        return CUDA_ERROR_INVALID_HANDLE;
    return GIVE(state, function->loaded ? CU_FUNCTION_LOADING_STATE_LOADED
                                        : CU_FUNCTION_LOADING_STATE_UNLOADED);
}
#else
typedef CUresult (*PFN_cuFuncLoad_v12040)(CUfunction);
#endif

ENTRY(CONTEXT, cuFuncLoad, , 12040, (CUfunction function), (function))
{
    CUresult result = function_load(function_find(function));

    return result ? result : code_compile(function->code);
}

ENTRY(CONTEXT, cuOccupancyMaxActiveBlocksPerMultiprocessor, , 6050,
      (int *blocks, CUfunction handle, int threads, size_t shared_bytes),
      (blocks, handle, threads, shared_bytes))
{
    CUfunction function;
    CUresult result = function_for_launch(handle, &function);

    if (result || (result = function_load(function)) || threads < 1)
        return result ? result : CUDA_ERROR_INVALID_VALUE;

    bool fits = (unsigned)threads <= function->code->max_threads &&
                shared_bytes <= function_dynamic_shared_max(function);
    return GIVE(blocks, fits ? BLOCKS_PER_MULTIPROCESSOR : 0);
}
