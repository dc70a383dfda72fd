/* The adapter's messages, and whether it is still at work. */
#ifndef LLAMA_ADAPTER_REPORT_H
#define LLAMA_ADAPTER_REPORT_H

#include <stdbool.h>

/* False in every program but llama-server, and there once the adapter has given up. */
extern _Atomic bool protecting;

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Says why the server is unprotected from now on, unless that has been said. Returns false. */
__attribute__((format(printf, 1, 2))) bool give_up(const char *format, ...);

/* Returns `memory`, and gives up if that is NULL. */
void *allocated(void *memory);

#endif
