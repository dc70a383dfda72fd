/* Stand-ins for the libraries around the preload. They do nothing but say that they were called. */
#ifndef TESTS_PRELOAD_MOCKS_H
#define TESTS_PRELOAD_MOCKS_H

#include "interpose/contract.h"

/* Defined by the program under test: `who` is "hook", "export", "resolved" or a neighbour. */
void trail_add(const char *who, const char *symbol);

/* ---- driver.c: libcuda.so.1, whose resolver gives other pointers than it exports ---- */

/* What every function returns, so that a lost result shows. */
#define MOCK_RESULT CUDA_ERROR_NOT_READY

/* From this version on, the resolver gives every name an ABI that the table does not have. */
#define MOCK_FUTURE 99000

#define MOCK_QUESTIONS_MAX 2048

struct mock_questions {
    size_t count;
    struct mock_question {
        char name[96];
        int version;
        cuuint64_t flags;
    } asked[MOCK_QUESTIONS_MAX];
};

/* What the resolver has been asked so far. */
extern struct mock_questions mock_questions;

/* ---- runtime.c: libconcordia.so.0 ---- */

/* Called while the preload attaches, if set. */
extern void (*mock_while_attaching)(void);

/* ---- plugin.c: a library that is linked against the driver ---- */

extern void *const plugin_imports[ENTRY_COUNT];

/* Calls dlsym from within the plug-in. */
void plugin_dlsym(void *handle, const char *symbol, void **found);

#endif
