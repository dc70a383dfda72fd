/* CUDA C to a loadable image, by NVRTC or from the disk cache. */
#ifndef JIT_COMPILE_H
#define JIT_COMPILE_H

#include <stdbool.h>
#include <stddef.h>

struct jit_file {
    const char *name;
    const char *text;
};

struct jit_image {
    char *ptx;
    char *cubin; /* NULL for a GPU that is newer than NVRTC */
    size_t cubin_length;
    bool cached;
};

/* Compiles the first file, which may include the others, for a compute capability such as 90. */
int jit_compile(const struct jit_file *files, size_t count, int capability,
                struct jit_image *image);
void jit_image_free(struct jit_image *image);

/* Has NVRTC open all that it needs, so that no later compilation waits for the loader's lock. */
void jit_warm_up(void);

#endif
