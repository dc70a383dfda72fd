/* Bytes from outside: of a checked length, and at any alignment. */
#ifndef INTERPOSE_IMAGE_SLICE_H
#define INTERPOSE_IMAGE_SLICE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const char *bytes;
    size_t length;
};

static inline bool slice_holds(struct slice slice, uint64_t offset, uint64_t length)
{
    return offset <= slice.length && length <= slice.length - offset;
}

/* What follows the first `offset` bytes, which the slice must hold. */
static inline struct slice slice_from(struct slice slice, size_t offset)
{
    return (struct slice){slice.bytes + offset, slice.length - offset};
}

/* False, with nothing copied, if the slice ends too soon. */
static inline bool slice_copy(struct slice slice, uint64_t offset, void *to, size_t length)
{
    if (!slice.bytes || !slice_holds(slice, offset, length))
        return false;
    memcpy(to, slice.bytes + offset, length);
    return true;
}

/* Stops at the first difference, so it is safe on a string of unknown length. */
static inline bool slice_starts_with(struct slice slice, const char *text)
{
    size_t length = strlen(text);
    return slice.length >= length && strncmp(slice.bytes, text, length) == 0;
}

#endif
