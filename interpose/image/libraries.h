/* libelf, liblz4 and libzstd, each opened on first use. */
#ifndef INTERPOSE_IMAGE_LIBRARIES_H
#define INTERPOSE_IMAGE_LIBRARIES_H

#include <gelf.h>
#include <lz4.h>
#include <zstd.h>

#include "base/library.h"

#define LIBELF_ENTRY_POINTS(X) \
    X(elf_version)             \
    X(elf_errmsg)              \
    X(elf_memory)              \
    X(elf_end)                 \
    X(elf_kind)                \
    X(elf_getshdrnum)          \
    X(elf_getshdrstrndx)       \
    X(elf_getscn)              \
    X(gelf_getehdr)            \
    X(gelf_getshdr)
#define LIBLZ4_ENTRY_POINTS(X) X(LZ4_decompress_safe)
#define LIBZSTD_ENTRY_POINTS(X) \
    X(ZSTD_decompress)          \
    X(ZSTD_isError)             \
    X(ZSTD_getErrorName)

struct image_libraries {
    LIBELF_ENTRY_POINTS(LIBRARY_POINTER)
    LIBLZ4_ENTRY_POINTS(LIBRARY_POINTER)
    LIBZSTD_ENTRY_POINTS(LIBRARY_POINTER)
};

/* A library's entry points are valid once its function below has succeeded. */
extern struct image_libraries libs;

int libelf_load(void);
int liblz4_load(void);
int libzstd_load(void);

#endif
