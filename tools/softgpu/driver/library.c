/* Libraries: code that belongs to no context, and becomes a module in each that uses it. */
#include <stdlib.h>
#include <string.h>

#include "tools/softgpu/driver/module.h"

struct CUlib_st {
    struct object object;
    char *image;
    struct ptx_module *ptx;
};

struct CUkern_st {
    struct object object; /* owned by its library */
    const struct ptx_function *ptx;
};

static void finish_library(void *object)
{
    CUlibrary library = object;

    for (CUmodule module; (module = module_instance(library, NULL));)
        object_destroy(module);
    ptx_module_free(library->ptx);
    free(library->image);
    free(library);
}

static const struct kind library_kind = {finish_library}, kernel_kind = {free};

ENTRY(HEALTHY | IDLE, cuLibraryLoadData, , 12000,
      (CUlibrary * library, const void *image, CUjit_option *jit_options, void **jit_values,
       unsigned jit_count, CUlibraryOption *options, void **values, unsigned count),
      (library, image, jit_options, jit_values, jit_count, options, values, count))
{
    struct ptx_module *ptx;

    if (!library || (jit_count && (!jit_options || !jit_values)) ||
        (count && (!options || !values)))
        return CUDA_ERROR_INVALID_VALUE;

    CUresult result = image_parse(image, &ptx);
    if (result)
        return result;
    *library = object_create(&library_kind, sizeof **library, NULL);
    (*library)->image = must_have(strdup(image));
    (*library)->ptx = ptx;
    return CUDA_SUCCESS;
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

    const struct ptx_function *ptx = ptx_find_function(library->ptx, name);
    if (!ptx || !ptx->is_kernel)
        return CUDA_ERROR_NOT_FOUND;
    for (CUkernel known = NULL; (known = object_next(library, &kernel_kind, known));)
        if (known->ptx == ptx)
            return GIVE(kernel, known);
    *kernel = object_create(&kernel_kind, sizeof **kernel, library);
    (*kernel)->ptx = ptx;
    return CUDA_SUCCESS;
}

ENTRY(CONTEXT, cuLibraryGetModule, , 12000, (CUmodule * module, CUlibrary library),
      (module, library))
{
    if (!object_find(&library_kind, library) || !module)
        return module ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
    *module = module_instance(library, context_current());
    if (*module)
        return CUDA_SUCCESS;

    CUresult result = wait_for_device();
    return result ? result : module_create(library->image, library, module);
}

ENTRY(CONTEXT, cuKernelGetFunction, , 12000, (CUfunction * function, CUkernel kernel),
      (function, kernel))
{
    CUmodule module;

    if (!object_find(&kernel_kind, kernel) || !function)
        return function ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;

    CUresult result = do_cuLibraryGetModule(&module, (CUlibrary)kernel->object.owner);
    return result ? result : function_get(module, kernel->ptx->name, function);
}

CUresult function_for_launch(CUfunction handle, CUfunction *function)
{
    *function = function_find(handle);
    return *function ? CUDA_SUCCESS : do_cuKernelGetFunction(function, (CUkernel)handle);
}
