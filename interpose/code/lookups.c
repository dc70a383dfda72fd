#include "interpose/code/lookups.h"

#include "base/driver.h"
#include "base/util.h"
#include "interpose/code/registry.h"
#include "interpose/memory/allocations.h"
#include "interpose/ptx/device_hooks.h"

void found_kernel(const void *kernel, const void *owner, const char *name)
{
    struct meaning is = registry_meaning(owner);
    if (is.code && name) {
        registry_lock();
        is.kernel = code_kernel(is.code, name);
        registry_unlock();
    }
    registry_define(kernel, is.kernel ? is : (struct meaning){0});
}

/* The driver leaves the rest of a roomy array as it was. */
static unsigned count_found(struct loaded owner, unsigned room)
{
    return registry_meaning(owner.handle).code ? min_u64(room, loaded_kernel_count(owner)) : 0;
}

void found_functions(const CUfunction *functions, unsigned room, CUmodule module)
{
    struct loaded owner = {.handle = module};
    for (unsigned i = count_found(owner, room); i-- > 0;)
        found_kernel(functions[i], module, loaded_kernel_name(owner, functions[i]));
}

void found_kernels(const CUkernel *kernels, unsigned room, CUlibrary library)
{
    struct loaded owner = {.handle = library, .is_library = true};
    for (unsigned i = count_found(owner, room); i-- > 0;)
        found_kernel(kernels[i], library, loaded_kernel_name(owner, kernels[i]));
}

void found_variable(const void *owner, const char *name)
{
    /* Code that was loaded unseen may be unloaded unseen, so its memory is not safe to read. */
    struct meaning is = registry_meaning(owner);
    if (!is.code || strcmp(name, DEVICE_HOOKS_SYMBOL) == 0)
        return;
    struct context *context = is.home ? is.home : context_current();
    if (!context)
        return;
    registry_enter(is.code, context);

    /* The program may have asked for only the address, or only the size. */
    struct loaded asked = {.handle = (void *)owner, .is_library = !is.home};
    struct variable_place place = code_place(is.code, name);
    if (loaded_global(asked, name, &place.address, &place.bytes) == CUDA_SUCCESS)
        allocations_add_variable(context, &place);
}

/* It is the same in every context, and is registered only so that it is reported as unprotected. */
void found_managed(CUlibrary library, const char *name)
{
    const struct code *code = registry_meaning(library).code;
    struct context *context = code ? context_current() : NULL;
    if (!context)
        return;
    struct variable_place place = code_place(code, name);
    if (CALL_OPTIONAL(LibraryGetManaged, &place.address, &place.bytes, library, name) ==
        CUDA_SUCCESS)
        allocations_add_variable(context, &place);
}

void found_in_context(const void *handle, const void *everywhere)
{
    struct meaning is = registry_meaning(everywhere);
    is.home = is.code ? context_current() : NULL;
    /* A program that loads its code beforehand does so because a first launch must not wait. */
    if (is.home)
        registry_enter(is.code, is.home);
    registry_define(handle, is.home ? is : (struct meaning){0});
}

void found_module_of(CUmodule module, CUfunction function)
{
    struct meaning is = registry_meaning(function);
    if (is.home)
        registry_define(module, (struct meaning){.code = is.code, .home = is.home});
}
