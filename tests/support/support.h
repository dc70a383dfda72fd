/* What every test program shares. Each defines test_suite(); main() is here. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <check.h>
#include <stdint.h>

Suite *test_suite(void);

/* A case with a generous time limit: a test fails for a hang, never for being slow. */
TCase *test_case(Suite *suite, const char *name);

/* A path in a tmpfs folder that is removed when the program ends. Unique to this test and name. */
const char *scratch_path(const char *name);

/* The same on a disk. NULL, with a visible skip, if there is none. */
const char *scratch_disk_path(const char *name);

/* How many seeds a seeded test tries: TEST_ROUNDS, or 1. */
unsigned test_rounds(void);

/* Says on the test log that something could not be tested here, and why. */
void test_skip(const char *reason);

/* SplitMix64: seeded, and the same everywhere. */
uint64_t test_random(uint64_t *state);

#endif
