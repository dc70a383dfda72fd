/* Which bytes of a struct that is passed by value a kernel can read. The rest may be padding. */
#ifndef INTERPOSE_PTX_PARAMETERS_H
#define INTERPOSE_PTX_PARAMETERS_H

#include <stddef.h>
#include <stdint.h>

struct ptx_parameter {
    uint32_t struct_bytes; /* 0 for a scalar */
    unsigned char *mask;   /* of a struct: 0xff for each byte that may be read, and else 0 */
};

/* Takes over the array, which ptx_parameters_free frees. */
typedef int ptx_parameters_visitor(void *context, const char *kernel,
                                   struct ptx_parameter *parameters, size_t count);

/* Visits each kernel that has a struct among its parameters. `text` has passed ptx_read. */
int ptx_find_structs(const char *text, size_t length, ptx_parameters_visitor *visit, void *context);

void ptx_parameters_free(struct ptx_parameter *parameters, size_t count);

#endif
