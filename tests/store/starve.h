/* Makes one chosen allocation fail, in a program that is linked with the allocators wrapped. */
#ifndef TESTS_STORE_STARVE_H
#define TESTS_STORE_STARVE_H

#include <stdbool.h>
#include <stdint.h>

/* The `nth` from now, of any thread, counting from 1. */
void starve_at(uint64_t nth);

/* Stops counting, and says whether that one was reached. */
bool starve_end(void);

#endif
