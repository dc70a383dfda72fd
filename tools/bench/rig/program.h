/*
 * A measuring program: a table of parts, of which each process runs one. Nothing measured after a
 * failure could be trusted, so a failure ends the process.
 */
#ifndef RIG_PROGRAM_H
#define RIG_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct part {
    const char *name;
    const char *operands; /* what must follow the name on the command line, or NULL */
    void (*run)(void);
    const char *summary;
};

/* The whole of main(). Usage: PROGRAM [--small] PART [OPERAND...] */
int program_run(int argc, char **argv, const struct part *parts, size_t count);

const char *program_operand(int index);

/* A size or count, or under --small the one that only shows that it works. */
uint64_t scaled(uint64_t full, uint64_t small);

/* For rounds that begin until there have been `most`, or `least` and the time is up. */
struct rounds {
    uint64_t done, least, most, deadline;
};

/* Under --small there is one. */
struct rounds rounds_within(uint64_t least, uint64_t most, double seconds);
bool rounds_go_on(struct rounds *rounds);

_Noreturn void give_up(const char *format, ...) PRINTF_LIKE(1, 2);

/* Gives up with error_message() unless `status` is CONCORDIA_OK. */
static inline void must(int status)
{
    if (status != CONCORDIA_OK)
        give_up("%s", error_message());
}

/* Says that something could not be measured here, and why. */
void skip(const char *format, ...) PRINTF_LIKE(1, 2);

#endif
