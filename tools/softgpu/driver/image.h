/* The images that a client may load, each of which comes down to PTX text. */
#ifndef SOFTGPU_DRIVER_IMAGE_H
#define SOFTGPU_DRIVER_IMAGE_H

#include "tools/softgpu/driver/entry.h"

/* The size of an image that was handed over without one. */
#define SIZE_UNKNOWN SIZE_MAX

struct image {
    const void *bytes;
    size_t size;
};

/* The caller frees `text`. A failure leaves its reason in error_message(). */
CUresult image_text(struct image image, char **text);

/* The caller frees image->bytes, which have a NUL after them. */
CUresult image_read_file(const char *path, struct image *image);

/* Wraps PTX as the result of a link: an ELF file that only softgpu can load. The caller frees it.
 */
struct image image_of_link(const char *text);

/* fatbin.c: the newest PTX that the device can run. */
CUresult fatbin_text(struct image fatbin, char **text);

/* The options of a load or a link that mean something here. */
struct jit_options {
    char *error_log;
    unsigned error_log_size, max_registers;
};

CUresult jit_options_read(unsigned count, const CUjit_option *options, void *const *values,
                          struct jit_options *chosen);

/* Puts the reason for a bad image's `result` in the error log, and returns `result`. */
CUresult jit_report(const struct jit_options *options, CUresult result);

#endif
