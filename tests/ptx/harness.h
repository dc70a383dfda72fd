/* Reading and rewriting PTX in a test, and running both forms of a kernel side by side. */
#ifndef TESTS_PTX_HARNESS_H
#define TESTS_PTX_HARNESS_H

#include "base/error.h"
#include "base/util.h"
#include "interpose/ptx/ptx.h"
#include "tests/support/support.h"

#define HEADING(target) ".version 8.8\n.target " target "\n.address_size 64\n"

/* These last as long as the test. */
const char *text_of(const char *format, ...) PRINTF_LIKE(1, 2);
const struct ptx_outline *outline_of(const char *text);
const char *instrumented(const char *text, const uint32_t *register_limits);

unsigned occurrences(const char *text, const char *part);

/* A trial's kernel takes the address of this much memory. Any further parameters are zeros. */
#define TRIAL_BYTES (16 * MIB)

struct trial {
    uint64_t changed_cards, set_cards;
};

/*
 * Runs the kernel as it is, rewritten with its hooks off, and rewritten with them on. Fails unless
 * the three leave the same bytes, and the last has marked every card under a changed one.
 */
struct trial trial_run(const char *text, const char *kernel, unsigned blocks, unsigned threads);

/* Runs one thread of the kernel as it is, and returns the memory's first 32 bits. */
uint32_t first_word_after(const char *text, const char *kernel);

#endif
