/* Libraries: code that belongs to no context, and becomes a module in each that uses it. */
#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/driver/module.h"

struct CUlib_st {
    struct object object;
    struct program *program;
    CUkernel *kernels; /* one for each of the program's */
};

struct CUkern_st {
    struct object object; /* owned by its library */
    struct kernel_code *code;
    struct tuning tunings[DEVICES_MAX];
    bool queried;
};

static void finish_library(void *object)
{
    CUlibrary library = object;

    for (CUmodule module; (module = module_instance(library, NULL));)
        object_destroy(module);
    program_free(library->program);
    free(library->kernels);
    free(library);
}

static const struct kind library_kind = {finish_library}, kernel_kind = {free};

static CUkernel kernel_of(CUlibrary library, const struct kernel_code *code)
{
    return library->kernels[code - library->program->kernels];
}

static CUlibrary library_create(struct program *program)
{
    CUlibrary library = object_create(&library_kind, sizeof *library, NULL);

    library->program = program;
    library->kernels = allocate((program->kernel_count + 1) * sizeof(void *));
    for (unsigned i = 0; i < program->kernel_count; i++) {
        library->kernels[i] = object_create(&kernel_kind, sizeof(struct CUkern_st), library);
        library->kernels[i]->code = &program->kernels[i];
    }
    return library;
}

#define OPTION_PARAMETERS                                                                       \
    CUjit_option *jit_options, void **jit_values, unsigned jit_count, CUlibraryOption *options, \
        void **values, unsigned count
#define OPTIONS jit_options, jit_values, jit_count, options, values, count

static CUresult load(CUlibrary *library, struct image image, OPTION_PARAMETERS)
{
    struct jit_options chosen;
    struct program *program;

    if (!library || jit_options_read(jit_count, jit_options, jit_values, &chosen) ||
        (count && (!options || !values)))
        return CUDA_ERROR_INVALID_VALUE;

    CUresult result = program_load(image, &chosen, &program);
    return result ? result : GIVE(library, library_create(program));
}

ENTRY(HEALTHY | IDLE, cuLibraryLoadData, , 12000,
      (CUlibrary * library, const void *image, OPTION_PARAMETERS), (library, image, OPTIONS))
{
    return load(library, (struct image){image, SIZE_UNKNOWN}, OPTIONS);
}

ENTRY(HEALTHY | IDLE, cuLibraryLoadFromFile, , 12000,
      (CUlibrary * library, const char *path, OPTION_PARAMETERS), (library, path, OPTIONS))
{
    struct image file;
    CUresult result = image_read_file(path, &file);

    if (result)
        return result;
    result = load(library, file, OPTIONS);
    free((void *)file.bytes);
    return result;
}

ENTRY(HEALTHY | IDLE, cuLibraryUnload, , 12000, (CUlibrary library), (library))
{
    if (!object_find(&library_kind, library))
        return CUDA_ERROR_INVALID_HANDLE;
    object_destroy(library);
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuLibraryGetKernel, , 12000,
      (CUkernel * kernel, CUlibrary library, const char *name), (kernel, library, name))
{
    if (!kernel || !name)
        return CUDA_ERROR_INVALID_VALUE;
    if (!object_find(&library_kind, library))
        return CUDA_ERROR_INVALID_HANDLE;

    const struct kernel_code *code = program_kernel(library->program, name);
    return code ? GIVE(kernel, kernel_of(library, code)) : CUDA_ERROR_NOT_FOUND;
}

static CUresult instantiate(CUlibrary library, CUcontext context, CUmodule *module)
{
    if (!object_find(&library_kind, library))
        return CUDA_ERROR_INVALID_HANDLE;
    *module = module_instance(library, context);
    if (*module)
        return CUDA_SUCCESS;

    CUresult result = wait_for_device();
    return result ? result : module_create(context, library->program, library, module);
}

ENTRY(CONTEXT, cuLibraryGetModule, , 12000, (CUmodule * module, CUlibrary library),
      (module, library))
{
    return module ? instantiate(library, context_current(), module) : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(CONTEXT | IDLE, cuLibraryGetGlobal, , 12000,
      (CUdeviceptr * address, size_t *bytes, CUlibrary library, const char *name),
      (address, bytes, library, name))
{
    CUmodule module;
    CUresult result = instantiate(library, context_current(), &module);

    return result ? result : module_global(module, name, address, bytes);
}

static CUresult kernel_function(CUkernel kernel, CUcontext context, CUfunction *function)
{
    CUmodule module;

    if (!object_find(&kernel_kind, kernel))
        return CUDA_ERROR_INVALID_HANDLE;

    CUresult result = instantiate((CUlibrary)kernel->object.owner, context, &module);
    return result ? result : function_look_up(module, kernel->code, function);
}

ENTRY(CONTEXT, cuKernelGetFunction, , 12000, (CUfunction * function, CUkernel kernel),
      (function, kernel))
{
    return function ? kernel_function(kernel, context_current(), function)
                    : CUDA_ERROR_INVALID_VALUE;
}

CUresult function_in_context(CUfunction handle, CUcontext context, CUfunction *function)
{
    *function = function_find(handle);
    return *function ? code_translate((*function)->code)
                     : kernel_function((CUkernel)handle, context, function);
}

CUresult function_for_launch(CUfunction handle, CUfunction *function)
{
    return function_in_context(handle, context_current(), function);
}

struct tuning library_tuning(CUlibrary library, const struct kernel_code *code, CUdevice ordinal)
{
    return kernel_of(library, code)->tunings[ordinal];
}

/* The first question about a kernel may load it, and so waits for all the device's work. */
static CUresult begin_query(CUkernel kernel, CUdevice ordinal)
{
    if (!object_find(&kernel_kind, kernel))
        return CUDA_ERROR_INVALID_HANDLE;
    if (!device_exists(ordinal))
        return CUDA_ERROR_INVALID_DEVICE;
    if (kernel->queried)
        return CUDA_SUCCESS;
    kernel->queried = true;
    return wait_for_device();
}

ENTRY(HEALTHY, cuKernelGetAttribute, , 12000,
      (int *value, CUfunction_attribute attribute, CUkernel kernel, CUdevice ordinal),
      (value, attribute, kernel, ordinal))
{
    CUresult result = begin_query(kernel, ordinal);

    return result ? result
                  : code_get_attribute(kernel->code, kernel->tunings[ordinal], attribute, value);
}

ENTRY(HEALTHY | IDLE, cuKernelSetAttribute, , 12000,
      (CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice ordinal),
      (attribute, value, kernel, ordinal))
{
    CUresult result = begin_query(kernel, ordinal);

    return result ? result
                  : code_set_attribute(kernel->code, &kernel->tunings[ordinal], attribute, value);
}

ENTRY(HEALTHY | IDLE, cuKernelSetCacheConfig, , 12000,
      (CUkernel kernel, CUfunc_cache preference, CUdevice ordinal), (kernel, preference, ordinal))
{
    return (unsigned)preference > CU_FUNC_CACHE_PREFER_EQUAL ? CUDA_ERROR_INVALID_VALUE
                                                             : begin_query(kernel, ordinal);
}

#if CUDA_VERSION >= 12050
ENTRY(HEALTHY, cuKernelGetName, , 12030, (const char **name, CUkernel kernel), (name, kernel))
{
    return object_find(&kernel_kind, kernel) ? GIVE(name, kernel->code->ptx->name)
                                             : CUDA_ERROR_INVALID_HANDLE;
}

ENTRY(HEALTHY, cuKernelGetLibrary, , 12050, (CUlibrary * library, CUkernel kernel),
      (library, kernel))
{
    return object_find(&kernel_kind, kernel) ? GIVE(library, (CUlibrary)kernel->object.owner)
                                             : CUDA_ERROR_INVALID_HANDLE;
}

ENTRY(HEALTHY, cuKernelGetParamInfo, , 12040,
      (CUkernel kernel, size_t index, size_t *offset, size_t *bytes),
      (kernel, index, offset, bytes))
{
    CUresult result = begin_query(kernel, 0);

    return result ? result : code_parameter(kernel->code, index, offset, bytes);
}

ENTRY(HEALTHY, cuLibraryGetKernelCount, , 12040, (unsigned *count, CUlibrary library),
      (count, library))
{
    return object_find(&library_kind, library) ? GIVE(count, library->program->kernel_count)
                                               : CUDA_ERROR_INVALID_HANDLE;
}

ENTRY(HEALTHY, cuLibraryEnumerateKernels, , 12040,
      (CUkernel * kernels, unsigned count, CUlibrary library), (kernels, count, library))
{
    if (!object_find(&library_kind, library) || !kernels)
        return kernels ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
    memcpy(kernels, library->kernels,
           min_u64(count, library->program->kernel_count) * sizeof(void *));
    return CUDA_SUCCESS;
}
#endif
