/* What a cubin's headers say. It needs no libelf, which must first be told the cubin's length. */
#ifndef INTERPOSE_IMAGE_CUBIN_HEADER_H
#define INTERPOSE_IMAGE_CUBIN_HEADER_H

#include <elf.h>

#include "interpose/image/slice.h"

/* Sections that hold attributes. */
#define SHT_CUDA_INFO SHT_LOPROC
#define SHT_CUDA_COMPAT (SHT_LOPROC + 0x86)

struct cubin_header {
    unsigned abi, architecture;
    char variant;
    size_t bytes;
};

int cubin_header_read(struct slice input, struct cubin_header *header);

struct cubin_attribute {
    uint8_t name;
    struct slice value;
};

/* Takes the attribute that `rest` starts with. False: it is cut short. */
bool cubin_attribute_take(struct slice *rest, struct cubin_attribute *attribute);

#endif
