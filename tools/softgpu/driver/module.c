#include "tools/softgpu/driver/module.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/driver/memory.h"
#include "tools/softgpu/machine/pages.h"

static CUmodule instances; /* of libraries */

static void finish_module(void *object)
{
    CUmodule module = object;

    for (CUmodule *link = &instances; *link; link = &(*link)->next_instance) {
        if (*link == module) {
            *link = module->next_instance;
            break;
        }
    }
    ptx_module_free(module->ptx);
    free(module);
}

static const struct kind module_kind = {finish_module};

static bool is_binary(const char *image)
{
    static const char *const magic[] = {"\177ELF", "\x50\xed\x55\xba" /* a fatbin */,
                                        "\xb1\x43\x62\x46" /* its wrapper */};

    for (size_t i = 0; i < COUNT_OF(magic); i++)
        if (strncmp(image, magic[i], 4) == 0)
            return true;
    return false;
}

CUresult image_parse(const void *image, struct ptx_module **ptx)
{
    if (!image)
        return CUDA_ERROR_INVALID_VALUE;
    if (is_binary(image)) {
        error_set("softgpu runs only PTX text");
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    }

    int status = ptx_parse(image, ptx);
    if (status == CONCORDIA_OK && (*ptx)->target > COMPUTE_CAPABILITY) {
        status = fail(CONCORDIA_INVALID, "its target is sm_%u, and the device is sm_%u",
                      (*ptx)->target, COMPUTE_CAPABILITY);
        ptx_module_free(*ptx);
    }
    if (status)
        complain("cannot load PTX: %s", error_message());
    return status ? CUDA_ERROR_INVALID_PTX : CUDA_SUCCESS;
}

static bool create_globals(CUmodule module)
{
    size_t bytes = module->ptx->global_bytes;

    module->globals = memory_allocate(module, bytes);
    if (!module->globals)
        return false;

    char *memory = memset(pages_resolve(module->globals, bytes), 0, bytes);
    for (const struct ptx_datum *datum = module->ptx->data; datum; datum = datum->next) {
        uint64_t value =
            datum->value + (datum->symbol ? module->globals + datum->symbol->offset : 0);
        memcpy(memory + datum->offset, &value, datum->bytes);
    }
    return true;
}

CUresult module_create(const void *image, CUlibrary library, CUmodule *created)
{
    struct ptx_module *ptx;
    CUresult result = created ? image_parse(image, &ptx) : CUDA_ERROR_INVALID_VALUE;
    if (result)
        return result;

    CUmodule module = object_create(&module_kind, sizeof *module, context_current());
    module->ptx = ptx;
    if (ptx->global_bytes && !create_globals(module)) {
        object_destroy(module);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (library) {
        module->library = library;
        module->next_instance = instances;
        instances = module;
    }
    return GIVE(created, module);
}

CUmodule module_instance(CUlibrary library, CUcontext context)
{
    for (CUmodule module = instances; module; module = module->next_instance)
        if (module->library == library && (!context || module->object.owner == &context->object))
            return module;
    return NULL;
}

ENTRY(CONTEXT | IDLE, cuModuleLoadData, , 2000, (CUmodule * module, const void *image),
      (module, image))
{
    return module_create(image, NULL, module);
}

static void *option_value(CUjit_option wanted, unsigned count, const CUjit_option *options,
                          void **values)
{
    for (unsigned i = 0; i < count; i++)
        if (options[i] == wanted)
            return values[i];
    return NULL;
}

/* Of the options, only the error log means anything here. */
ENTRY(CONTEXT | IDLE, cuModuleLoadDataEx, , 2010,
      (CUmodule * module, const void *image, unsigned count, CUjit_option *options, void **values),
      (module, image, count, options, values))
{
    if (count && (!options || !values))
        return CUDA_ERROR_INVALID_VALUE;

    char *log = option_value(CU_JIT_ERROR_LOG_BUFFER, count, options, values);
    unsigned size = (unsigned)(uintptr_t)option_value(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, count,
                                                      options, values);
    CUresult result = module_create(image, NULL, module);
    bool explained = result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (log)
        snprintf(log, size, "%s", explained ? error_message() : "");
    return result;
}

ENTRY(CONTEXT | IDLE, cuModuleLoad, , 2000, (CUmodule * module, const char *path), (module, path))
{
    FILE *file = path ? fopen(path, "re") : NULL;
    char *text = NULL;
    size_t capacity = 0;

    if (!file)
        return path ? CUDA_ERROR_FILE_NOT_FOUND : CUDA_ERROR_INVALID_VALUE;

    CUresult result = getdelim(&text, &capacity, '\0', file) > 0 ? module_create(text, NULL, module)
                                                                 : CUDA_ERROR_INVALID_IMAGE;
    free(text);
    fclose(file);
    return result;
}

ENTRY(HEALTHY | IDLE, cuModuleUnload, , 2000, (CUmodule module), (module))
{
    if (!object_find(&module_kind, module))
        return CUDA_ERROR_INVALID_HANDLE;
    object_destroy(module);
    return CUDA_SUCCESS;
}

ENTRY(CONTEXT, cuModuleGetFunction, , 2000,
      (CUfunction * function, CUmodule module, const char *name), (function, module, name))
{
    if (!object_find(&module_kind, module))
        return CUDA_ERROR_INVALID_HANDLE;
    return function && name ? function_get(module, name, function) : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(CONTEXT | IDLE, cuModuleGetGlobal, _v2, 3020,
      (CUdeviceptr * address, size_t *bytes, CUmodule module, const char *name),
      (address, bytes, module, name))
{
    if (!object_find(&module_kind, module) || !name)
        return name ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;

    const struct ptx_variable *variable = ptx_find_variable(&module->ptx->scope, name, NULL);
    if (!variable || variable->space != PTX_GLOBAL || variable->external)
        return CUDA_ERROR_NOT_FOUND;
    if (address)
        *address = module->globals + variable->offset;
    if (bytes)
        *bytes = variable->bytes;
    return CUDA_SUCCESS;
}

ENTRY(INITIALIZED, cuModuleGetLoadingMode, , 11070, (CUmoduleLoadingMode * mode), (mode))
{
    return GIVE(mode, CU_MODULE_LAZY_LOADING);
}
