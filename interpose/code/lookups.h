/* For the table: what each lookup that has succeeded tells of its result. */
#ifndef INTERPOSE_CODE_LOOKUPS_H
#define INTERPOSE_CODE_LOOKUPS_H

#include <cuda.h>

/* `owner` is a CUmodule or a CUlibrary, and so the kernels are CUfunctions or CUkernels. */
void found_kernel(const void *kernel, const void *owner, const char *name);
void found_functions(const CUfunction *functions, unsigned room, CUmodule module);
void found_kernels(const CUkernel *kernels, unsigned room, CUlibrary library);
void found_variable(const void *owner, const char *name);
void found_managed(CUlibrary library, const char *name);

/* What stands for a CUkernel or a CUlibrary in the current context. */
void found_in_context(const void *handle, const void *everywhere);

void found_module_of(CUmodule module, CUfunction function);

#endif
