/* What a program hands the driver as code: PTX text, a cubin, or a fatbin that holds several. */
#ifndef INTERPOSE_IMAGE_IMAGE_H
#define INTERPOSE_IMAGE_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define IMAGE_LENGTH_UNKNOWN SIZE_MAX /* as at a load call, which is given none */

/* Limits. Beyond one, a call fails with CONCORDIA_UNSUPPORTED. */
#define IMAGE_MAX_BYTES (UINT64_C(2) << 30)
#define IMAGE_MAX_PARTS 4096
#define PART_MAX_BYTES (UINT64_C(1) << 30) /* unpacked */
#define PART_SMALL_BYTES (UINT64_C(64) << 20)
#define PART_MAX_EXPANSION 1000 /* unpacked to stored, unless it unpacks to a small part */

enum code_kind {
    CODE_PTX,
    CODE_CUBIN,
    CODE_OTHER /* LTO IR, or a kind from a later toolkit */
};

struct image_part {
    enum code_kind kind;
    unsigned architecture; /* as in 90 */
    char variant;          /* 'a', 'f' or 0 */

    enum {
        PACKING_NONE,
        PACKING_LZ4,
        PACKING_ZSTD,
        PACKING_UNKNOWN
    } packing;
    const void *stored;
    size_t stored_bytes, unpacked_bytes;

    /* The ptxas options that a fatbin asks the driver to compile its PTX with. No NUL ends them. */
    const char *options;
    size_t options_bytes;
};

/* Points into the bytes that it was read from. PTX text and a cubin are images of one part. */
struct image {
    struct image_part *parts;
    size_t part_count;
    size_t bytes;
    bool is_fatbin;
};

/*
 * A fatbin's wrapper holds pointers, so it is followed only if the length is unknown. Of a wrapper
 * of version 2 this reads the linked fatbin, and not the relocatable ones that it was linked from.
 * CONCORDIA_INVALID: it is damaged, or not code. After a failure the image is empty.
 */
int image_read(const void *bytes, size_t length, struct image *image);
void image_free(struct image *image);

/* The part that the driver would run on a GPU of this compute capability, or NULL. */
const struct image_part *image_choose(const struct image *image, unsigned capability);

/* The best PTX for that GPU, whether or not the driver would prefer a cubin; or NULL. */
const struct image_part *image_choose_ptx(const struct image *image, unsigned capability);

/* A copy of the part's code, followed by a NUL, for the caller to free. PTX loses its padding. */
int image_unpack(const struct image_part *part, char **code, size_t *length);

#endif
