/* Opening libraries in a test. */
#ifndef TESTS_PRELOAD_LIBRARIES_H
#define TESTS_PRELOAD_LIBRARIES_H

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "base/util.h"
#include "tests/support/support.h"

static inline void *open_library(const char *path, int scope)
{
    void *library = dlopen(path, RTLD_NOW | scope);
    ck_assert_msg(library, "%s", dlerror());
    return library;
}

/* The loader takes a copy of a file for another library. */
static inline void *open_copy_of(const char *library)
{
    int original = open(library, O_RDONLY), copy = memfd_create("copy", 0);
    ck_assert(original >= 0 && copy >= 0);
    ck_assert_int_gt(sendfile(copy, original, NULL, GIB), 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    return open_library(path, RTLD_LOCAL);
}

#endif
