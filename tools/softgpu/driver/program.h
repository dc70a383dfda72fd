/* The code of a module, or of a library in all its contexts. A kernel's is made when needed. */
#ifndef SOFTGPU_DRIVER_PROGRAM_H
#define SOFTGPU_DRIVER_PROGRAM_H

#include "tools/softgpu/device/abi.h"
#include "tools/softgpu/driver/image.h"
#include "tools/softgpu/driver/outline.h"
#include "tools/softgpu/ptx/translate.h"

struct kernel_code {
    const struct program *program;
    const struct ptx_function *ptx;

    bool translated;
    struct translation translation;
    unsigned registers, max_threads;

    kernel_entry *entry; /* once compiled */
};

struct program {
    char *text;
    struct ptx_module *ptx;
    struct outline outline;
    unsigned max_registers; /* as an option of the load, else 0 */
    struct kernel_code *kernels;
    unsigned kernel_count;
};

/* A failure leaves its reason in error_message(). */
CUresult program_create(struct image image, struct program **program);
void program_free(struct program *program);

/* The same for a load that the client asked for, which obeys its options and SOFTGPU_FAULT. */
CUresult program_load(struct image image, const struct jit_options *options,
                      struct program **program);

/* NULL if there is none. */
struct kernel_code *program_kernel(const struct program *program, const char *name);
size_t program_constant_bytes(const struct program *program);

/* Translating is enough to know a kernel's attributes. Only compiling needs `cc`. */
CUresult code_translate(struct kernel_code *code);
CUresult code_compile(struct kernel_code *code);

/* registers.c: sets code->registers and code->max_threads. */
void code_count_registers(struct kernel_code *code);

#endif
