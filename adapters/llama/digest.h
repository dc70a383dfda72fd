/* XXH3-128 digests of values and files. */
#ifndef LLAMA_ADAPTER_DIGEST_H
#define LLAMA_ADAPTER_DIGEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct digest {
    uint64_t low, high;
};

/* Folds more bytes into a digest, which starts as zeros. */
void digest_add(struct digest *digest, const void *bytes, size_t length);
#define DIGEST_ADD(digest, value) digest_add(digest, &(value), sizeof(value))

static inline bool digest_equal(struct digest a, struct digest b)
{
    return a.low == b.low && a.high == b.high;
}

/* A stamp tells, without reading a file, that it has changed. False if there is no such file. */
bool digest_add_stamp(struct digest *digest, const char *path);

/* The content's digest is cached under the file's stamp. Gives up if it fails. */
bool digest_add_file(struct digest *digest, const char *path);

#endif
