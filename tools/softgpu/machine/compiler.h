/* Turns a translation into code in this process, by way of `cc` and a cache on disk. */
#ifndef SOFTGPU_MACHINE_COMPILER_H
#define SOFTGPU_MACHINE_COMPILER_H

#include <stddef.h>

#include "tools/softgpu/device/abi.h"

/* cache.c. The code stays loaded for the life of the process. Callers serialise. */
int code_load(const char *source, kernel_entry **entry);

/* compiler.c */

/* Differs whenever the same source could compile to code that must not be mixed up. */
u64 compiler_fingerprint(void);

/* Leaves a shared object in `output`. The compiler's temporary files go in `folder`, if given. */
int compiler_run(const char *source, const char *folder, int output);

#endif
