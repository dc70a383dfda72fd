/* The fixtures that make-fixtures.sh made with NVIDIA's tools, and ways to damage them. */
#ifndef TESTS_IMAGE_HARNESS_H
#define TESTS_IMAGE_HARNESS_H

#include "base/error.h"
#include "base/util.h"
#include "interpose/image/fatbin.h"
#include "tests/ckptctl/harness.h"

#define FIXTURES SOURCE_ROOT "/tests/image/fixtures/"
#define KERNELS_SOURCE SOURCE_ROOT "/tests/image/kernels.cu"

/* Always followed by a NUL, and never freed. */
struct bytes {
    char *at;
    size_t length;
};

struct bytes bytes_of_file(const char *path);
struct bytes fixture(const char *name);
struct bytes bytes_copy(const void *bytes, size_t length);
void bytes_append(struct bytes *to, const void *bytes, size_t length);

/* Writes a file in the scratch folder, and returns its path. */
const char *bytes_save(struct bytes bytes, const char *name);

/* A read-only copy that ends at a page which cannot be read. */
const char *against_guard(const void *bytes, size_t length);

/* What cuobjdump said of a fixture. */
const char *listing(const char *name);

struct fatbin_part_header *first_part(struct bytes fatbin);

void assert_ok(int status);
void assert_fails(int status, int expected, const char *message);

#endif
