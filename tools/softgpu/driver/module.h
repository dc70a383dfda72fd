/* Modules, libraries and their kernels, which load lazily. */
#ifndef SOFTGPU_DRIVER_MODULE_H
#define SOFTGPU_DRIVER_MODULE_H

#include "tools/softgpu/driver/context.h"
#include "tools/softgpu/driver/program.h"
#include "tools/softgpu/machine/settings.h"

struct CUmod_st {
    struct object object; /* owned by its context */
    struct program *program;
    CUfunction *functions; /* one for each of the program's kernels, or NULL until it is wanted */
    CUdeviceptr globals;
    CUlibrary
        library; /* if it is that library's instance in the context, and borrows its program */
    CUmodule next_instance;
};

/* What a client may change of a kernel. */
struct tuning {
    bool has_dynamic_shared_max, has_carveout;
    int dynamic_shared_max, carveout;
};

struct CUfunc_st {
    struct object object; /* owned by its module */
    struct kernel_code *code;
    const struct ptx_function *ptx;
    struct tuning tuning;
    bool looked_up, loaded;
};

/* module.c */

/* Takes over the program, come what may, unless it is a library's. */
CUresult module_create(CUcontext context, struct program *program, CUlibrary library,
                       CUmodule *created);
/* The library's instance in a context, or in any if that is NULL; NULL if there is none. */
CUmodule module_instance(CUlibrary library, CUcontext context);
CUresult module_global(CUmodule module, const char *name, CUdeviceptr *address, size_t *bytes);
/* Narrows a range to the variable that holds `address`, if `owner` is a module. */
void module_narrow_to_variable(const void *owner, CUdeviceptr address, CUdeviceptr *base,
                               size_t *bytes);

/* function.c */
CUfunction function_of(CUmodule module, struct kernel_code *code);
/* The first lookup waits for all the device's work, and so does the first use. */
CUresult function_look_up(CUmodule module, struct kernel_code *code, CUfunction *function);
CUresult function_load(CUfunction function);
CUfunction function_find(CUfunction handle);
CUcontext function_context(CUfunction function);
unsigned function_dynamic_shared_max(CUfunction function);

/* For functions and library kernels alike. */
CUresult code_get_attribute(struct kernel_code *code, struct tuning tuning,
                            CUfunction_attribute attribute, int *value);
CUresult code_set_attribute(struct kernel_code *code, struct tuning *tuning,
                            CUfunction_attribute attribute, int value);
CUresult code_parameter(const struct kernel_code *code, size_t index, size_t *offset,
                        size_t *bytes);

/* library.c */

/* The function that a CUfunction is, or that a CUkernel is in the context. */
CUresult function_in_context(CUfunction handle, CUcontext context, CUfunction *function);
/* The same in the current context. */
CUresult function_for_launch(CUfunction handle, CUfunction *function);
struct tuning library_tuning(CUlibrary library, const struct kernel_code *code, CUdevice ordinal);

#endif
