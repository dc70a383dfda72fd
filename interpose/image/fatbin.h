/* The fatbin container: a header, then parts that each have a header. Little-endian. */
#ifndef INTERPOSE_IMAGE_FATBIN_H
#define INTERPOSE_IMAGE_FATBIN_H

#include "interpose/image/image.h"
#include "interpose/image/slice.h"

#define FATBIN_MAGIC "\x50\xed\x55\xba"
#define FATBIN_WRAPPER_MAGIC "\xb1\x43\x62\x46"

/* What nvcc registers with the runtime, which hands it on to the driver. */
struct fatbin_wrapper {
    char magic[4];
    uint32_t version; /* 1, or 2 after a device link */
    const void *fatbin;
    const void *name_or_relocatable_fatbins;
};

struct fatbin_header {
    char magic[4];
    uint16_t version; /* 1 */
    uint16_t header_bytes;
    uint64_t parts_bytes;
};

#define FATBIN_KIND_PTX 1
#define FATBIN_KIND_CUBIN 2

#define FATBIN_FLAG_LZ4 0x2000 /* one raw block */
#define FATBIN_FLAG_ZSTD 0x8000
#define FATBIN_FLAG_VARIANT_A 0x100000
#define FATBIN_FLAG_VARIANT_F 0x200000

struct fatbin_part_header {
    uint16_t kind, version;
    uint32_t header_bytes;  /* with the strings that follow this struct */
    uint64_t payload_bytes; /* with padding */
    uint32_t packed_bytes;  /* 0 unless it is packed */
    uint32_t options_at;    /* for PTX: where in the header a struct fatbin_string is, or 0 */
    uint16_t minor, major;
    uint32_t architecture;
    uint32_t name_at, name_bytes;
    uint64_t flags;
    uint64_t unused;
    uint64_t unpacked_bytes; /* 0 unless it is packed */
};

struct fatbin_string {
    uint32_t at, bytes; /* within the part's header */
};

/* `input` starts with FATBIN_MAGIC. The caller frees the image whatever the outcome. */
int fatbin_read(struct slice input, struct image *image);

#endif
