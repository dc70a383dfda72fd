/* Stand-ins for the libraries around the preload. They do nothing but say that they were called. */
#ifndef TESTS_PRELOAD_MOCKS_H
#define TESTS_PRELOAD_MOCKS_H

#include <dlfcn.h>

#include "interpose/table/contract.h"

/* Defined by the program under test: `who` is "hook", "export", "resolved" or a neighbour. */
void trail_add(const char *who, const char *symbol);

/* ---- driver.c, resolvers.c: libcuda.so.1, whose resolver gives other pointers than it exports
 * ---- */

/* What every function returns, so that a lost result shows. */
#define MOCK_RESULT CUDA_ERROR_NOT_READY

/* From this version on, the resolver gives every name an ABI that the table does not have. */
#define MOCK_FUTURE 99000

void *mock_find(const char *name, int version, cuuint64_t flags);

/* The resolver also knows "cuMockEndless", with another pointer, not to be called, for each
 * version. */

struct mock_text {
    char text[256];
};

/* A stranger that takes its arguments, and returns its result, in every way that the ABI has. */
struct mock_text cuMockPrint(const char *format, ...);

/* ---- lookalikes.c ---- */

#define MOCK_LOOKALIKES(X) X(curl_easy_init) X(cublasCreate_v2) X(cuFileRead) X(cuptiSubscribe)

/* Called by its constructor, if the program defines it. */
void mock_while_loading(void);

/* ---- runtime.c: libconcordia.so.0 ---- */

extern struct interpose_preload *mock_preload;

/* Called while the preload attaches, if set. */
extern void (*mock_while_attaching)(void);

/* ---- plugin.c: a library that is linked against the driver ---- */

extern void *const plugin_imports[ENTRY_COUNT];

/* These call the loader from within the plug-in. */
void plugin_dlopen(const char *path, void **library);
void plugin_dlsym(void *handle, const char *symbol, void **found);

/* ---- For those that interpose dlsym ---- */

static inline __typeof__(dlsym) *mock_next_dlsym(void)
{
    static void *(*next)(void *, const char *);
    if (!next) {
        void *(*libc)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
        if (!libc)
            libc = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
        next = libc(RTLD_NEXT, "dlsym");
    }
    return next;
}

#endif
