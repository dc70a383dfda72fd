#include "tools/softgpu/driver/module.h"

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
    if (!module->library)
        program_free(module->program);
    free(module->functions);
    free(module);
}

static const struct kind module_kind = {finish_module};

static bool create_globals(CUmodule module)
{
    const struct ptx_module *ptx = module->program->ptx;

    module->globals =
        memory_allocate(module, ((CUcontext)module->object.owner)->ordinal, ptx->global_bytes);
    if (!module->globals)
        return false;

    char *memory = memset(pages_resolve(module->globals, ptx->global_bytes), 0, ptx->global_bytes);
    for (const struct ptx_datum *datum = ptx->data; datum; datum = datum->next) {
        uint64_t value =
            datum->value + (datum->symbol ? module->globals + datum->symbol->offset : 0);
        memcpy(memory + datum->offset, &value, datum->bytes);
    }
    return true;
}

CUresult module_create(CUcontext context, struct program *program, CUlibrary library,
                       CUmodule *created)
{
    CUmodule module = object_create(&module_kind, sizeof *module, context);

    module->program = program;
    module->library = library;
    module->functions = allocate((program->kernel_count + 1) * sizeof(void *));
    if (program->ptx->global_bytes && !create_globals(module)) {
        object_destroy(module);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (library) {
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

static CUresult load(CUmodule *module, struct image image, const struct jit_options *options)
{
    struct program *program;
    CUresult result = module ? program_load(image, options, &program) : CUDA_ERROR_INVALID_VALUE;

    return result ? result : module_create(context_current(), program, NULL, module);
}

ENTRY(CONTEXT | IDLE, cuModuleLoadDataEx, , 2010,
      (CUmodule * module, const void *image, unsigned count, CUjit_option *options, void **values),
      (module, image, count, options, values))
{
    struct jit_options chosen;
    CUresult result = jit_options_read(count, options, values, &chosen);

    return result ? result : load(module, (struct image){image, SIZE_UNKNOWN}, &chosen);
}

ENTRY(CONTEXT | IDLE, cuModuleLoadData, , 2000, (CUmodule * module, const void *image),
      (module, image))
{
    return do_cuModuleLoadDataEx(module, image, 0, NULL, NULL);
}

ENTRY(CONTEXT | IDLE, cuModuleLoadFatBinary, , 2000, (CUmodule * module, const void *image),
      (module, image))
{
    return do_cuModuleLoadData(module, image);
}

ENTRY(CONTEXT | IDLE, cuModuleLoad, , 2000, (CUmodule * module, const char *path), (module, path))
{
    struct image file;
    CUresult result = image_read_file(path, &file);

    if (result)
        return result;
    result = load(module, file, &(struct jit_options){0});
    free((void *)file.bytes);
    return result;
}

ENTRY(HEALTHY | IDLE, cuModuleUnload, , 2000, (CUmodule module), (module))
{
    if (!object_find(&module_kind, module))
        return CUDA_ERROR_INVALID_HANDLE;
    if (module->library)
        return CUDA_ERROR_NOT_PERMITTED;
    object_destroy(module);
    return CUDA_SUCCESS;
}

ENTRY(CONTEXT, cuModuleGetFunction, , 2000,
      (CUfunction * function, CUmodule module, const char *name), (function, module, name))
{
    if (!object_find(&module_kind, module))
        return CUDA_ERROR_INVALID_HANDLE;
    if (!function || !name)
        return CUDA_ERROR_INVALID_VALUE;

    struct kernel_code *code = program_kernel(module->program, name);
    return code ? function_look_up(module, code, function) : CUDA_ERROR_NOT_FOUND;
}

#if CUDA_VERSION >= 12040
ENTRY(CONTEXT, cuModuleGetFunctionCount, , 12040, (unsigned *count, CUmodule module),
      (count, module))
{
    return object_find(&module_kind, module) ? GIVE(count, module->program->kernel_count)
                                             : CUDA_ERROR_INVALID_HANDLE;
}

ENTRY(CONTEXT | IDLE, cuModuleEnumerateFunctions, , 12040,
      (CUfunction * functions, unsigned count, CUmodule module), (functions, count, module))
{
    if (!object_find(&module_kind, module) || !functions)
        return functions ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < count && i < module->program->kernel_count; i++)
        functions[i] = function_of(module, &module->program->kernels[i]);
    return CUDA_SUCCESS;
}
#endif

static bool is_global(const struct ptx_variable *variable)
{
    return variable && variable->space == PTX_GLOBAL && !variable->external;
}

CUresult module_global(CUmodule module, const char *name, CUdeviceptr *address, size_t *bytes)
{
    if (!name || (!address && !bytes))
        return CUDA_ERROR_INVALID_VALUE;

    const struct ptx_variable *variable =
        ptx_find_variable(&module->program->ptx->scope, name, NULL);
    if (!is_global(variable))
        return CUDA_ERROR_NOT_FOUND;
    if (address)
        *address = module->globals + variable->offset;
    if (bytes)
        *bytes = variable->bytes;
    return CUDA_SUCCESS;
}

void module_narrow_to_variable(const void *owner, CUdeviceptr address, CUdeviceptr *base,
                               size_t *bytes)
{
    CUmodule module = object_find(&module_kind, owner);

    if (!module)
        return;
    for (const struct ptx_variable *variable = module->program->ptx->scope.variables; variable;
         variable = variable->next) {
        if (is_global(variable) && address - module->globals - variable->offset < variable->bytes) {
            *base = module->globals + variable->offset;
            *bytes = variable->bytes;
        }
    }
}

ENTRY(CONTEXT | IDLE, cuModuleGetGlobal, _v2, 3020,
      (CUdeviceptr * address, size_t *bytes, CUmodule module, const char *name),
      (address, bytes, module, name))
{
    return object_find(&module_kind, module) ? module_global(module, name, address, bytes)
                                             : CUDA_ERROR_INVALID_HANDLE;
}

ENTRY(INITIALIZED, cuModuleGetLoadingMode, , 11070, (CUmoduleLoadingMode * mode), (mode))
{
    return GIVE(mode, CU_MODULE_LAZY_LOADING);
}
