/*
 * The one error convention: return a concordia_status, and leave this thread a message that names
 * the operation and its object. `return fail(...)` does both.
 */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <concordia.h>

#define ERROR_MESSAGE_MAX 4608 /* room for two identities */
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

void error_set(const char *format, ...) PRINTF_LIKE(1, 2);
void error_set_errno(const char *format, ...) PRINTF_LIKE(1, 2);
const char *error_message(void);

/* Macros, so that analysers see which status comes back. Arguments may include error_message(). */
#define fail(status, ...) (error_set(__VA_ARGS__), (status))
#define fail_errno(...) (error_set_errno(__VA_ARGS__), CONCORDIA_SYSTEM)
#define fail_memory() fail(CONCORDIA_SYSTEM, "out of memory")

/* Writes one line to standard error. */
void notice(const char *format, ...) PRINTF_LIKE(1, 2);

/* For CONCORDIA_STRICT=1: prints this thread's message and ends the process. */
_Noreturn void die_strictly(void);

#endif
