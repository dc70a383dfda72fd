/* Running ckptctl as a user would, and reading what it prints. */
#ifndef TESTS_CKPTCTL_HARNESS_H
#define TESTS_CKPTCTL_HARNESS_H

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "tests/ckptctl/paths.h"
#include "tests/support/support.h"

#define CAPTURED_MAX 65536

struct result {
    int code;   /* as a shell reports it */
    int signal; /* that ended it, or 0 */
    char out[CAPTURED_MAX], err[CAPTURED_MAX];
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Starts a command in a session of its own, with no terminal. One at a time. */
pid_t command_start(const char *const *argv);

/* Waits for it. The result lasts until the next call. */
const struct result *command_finish(pid_t id);

#define command(...) command_finish(command_start(WORDS(__VA_ARGS__)))
#define ckptctl(...) command(CKPTCTL, __VA_ARGS__)

/* These show everything that the command printed when they fail. */
void assert_code(const struct result *result, int code);
void assert_contains(const char *text, const char *part);

/* Its standard output, which must be JSON. The value lasts until the next call. */
json_t *parse_report(const struct result *result);

/* A value by its path, such as "failure.cause". It must exist, and be of that type. */
json_t *field(json_t *object, const char *path);
const char *text_field(json_t *object, const char *path);
json_int_t count_field(json_t *object, const char *path);

/* The file's text, which lasts until the next call; empty if it is missing. */
const char *file_text(const char *path);
void await_text(const char *path, const char *part);

/* Whether the process whose id is in this file is still there. */
bool is_running(const char *id_file);

#endif
