/* Modules and their kernels, which load lazily. */
#ifndef SOFTGPU_DRIVER_MODULE_H
#define SOFTGPU_DRIVER_MODULE_H

#include "tools/softgpu/device/abi.h"
#include "tools/softgpu/driver/context.h"
#include "tools/softgpu/ptx/translate.h"

struct CUmod_st {
    struct object object; /* owned by its context */
    struct ptx_module *ptx;
    CUdeviceptr globals;
    CUlibrary library; /* if it is that library's instance in the context */
    CUmodule next_instance;
};

struct CUfunc_st {
    struct object object; /* owned by its module */
    const struct ptx_function *ptx;
    struct translation translation;
    kernel_entry *entry;
    bool loaded;
    unsigned dynamic_shared_max;
};

/* module.c */
CUresult image_parse(const void *image, struct ptx_module **ptx);
CUresult module_create(const void *image, CUlibrary library, CUmodule *created);
/* The library's instance in a context, or in any if that is NULL; NULL if there is none. */
CUmodule module_instance(CUlibrary library, CUcontext context);

/* function.c */
CUresult function_get(CUmodule module, const char *name, CUfunction *function);
CUfunction function_find(CUfunction handle);
/* A function's first use waits for all the device's work. */
CUresult function_load(CUfunction function);
unsigned function_max_threads(CUfunction function);

/* library.c: the function in the current context, for a CUkernel or a CUfunction. */
CUresult function_for_launch(CUfunction handle, CUfunction *function);

#endif
