/* Runs concordia-llm as a user would, on a store of the test's own. */
#ifndef TESTS_LLM_RUN_H
#define TESTS_LLM_RUN_H

#include <stdint.h>

#include "tests/support/support.h"

struct run {
    int status; /* the exit code, or minus the signal */
    char out[16384], err[4096];
};

/* The arguments are strings. The program inherits the test's environment. */
#define RUN_PROGRAM(...) run_program((const char *const[]){__VA_ARGS__, NULL})
#define RUN(...) RUN_PROGRAM(LLM_PROGRAM, "--report", scratch_path("report"), __VA_ARGS__)
struct run run_program(const char *const *arguments);

/* The two halves of that, for programs that run side by side. */
struct started {
    int pid, out, err;
};

struct started run_start(const char *const *arguments);
struct run run_finish(struct started started);

/* A figure from the report of the latest RUN. */
#define reported(key) reported_in("report", key)
int64_t reported_in(const char *name, const char *key);

#define assert_contains(text, part) \
    ck_assert_msg(strstr(text, part), "\"%s\" is not in: %s", part, text)
#define assert_succeeded(run) ck_assert_msg((run).status == 0, "%d: %s", (run).status, (run).err)

#endif
