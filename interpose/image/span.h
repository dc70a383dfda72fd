/* Bytes from outside: of a checked length, and at any alignment. */
#ifndef INTERPOSE_IMAGE_SPAN_H
#define INTERPOSE_IMAGE_SPAN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *bytes;
    size_t length;
};

static inline bool span_holds(struct span span, uint64_t offset, uint64_t length)
{
    return offset <= span.length && length <= span.length - offset;
}

/* What follows the first `offset` bytes, which the span must hold. */
static inline struct span span_from(struct span span, size_t offset)
{
    return (struct span){span.bytes + offset, span.length - offset};
}

/* False, with nothing copied, if the span ends too soon. */
static inline bool span_copy(struct span span, uint64_t offset, void *to, size_t length)
{
    if (!span.bytes || !span_holds(span, offset, length))
        return false;
    memcpy(to, span.bytes + offset, length);
    return true;
}

/* Stops at the first difference, so it is safe on a string of unknown length. */
static inline bool span_starts_with(struct span span, const char *text)
{
    size_t length = strlen(text);
    return span.length >= length && strncmp(span.bytes, text, length) == 0;
}

#endif
