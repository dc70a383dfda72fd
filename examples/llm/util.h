/*
 * What the whole engine shares. It is a program, not a library: whatever it cannot carry on from
 * ends the process with one line on stderr.
 */
#ifndef LLM_UTIL_H
#define LLM_UTIL_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* One line on stderr. */
PRINTF_LIKE void say(const char *format, ...);
PRINTF_LIKE _Noreturn void die(const char *format, ...);

/* Zeroed memory and formatted text, for the caller to free. Never NULL. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);
__attribute__((returns_nonnull)) void *reallocate(void *memory, size_t count, size_t size);
PRINTF_LIKE __attribute__((returns_nonnull)) char *format_text(const char *format, ...);

bool file_exists(const char *folder, const char *name);

/* A file, mapped for reading. */
struct mapping {
    const char *bytes;
    size_t size;
};
struct mapping map_file(const char *folder, const char *name);
void unmap_file(struct mapping *mapping);

/* The JSON object in a file. Its numbers are all reals: Python writes integers beyond 64 bits. */
json_t *read_json(const char *folder, const char *name);

/* False unless `value` is a whole number in the range. */
bool read_integer(const json_t *value, int least, int most, int *integer);

/* A member of `object`; NULL if it is absent or null. */
json_t *member(const json_t *object, const char *key);

/* A member's text; "" if it has none. */
const char *member_text(const json_t *object, const char *key);

/* Refuses a setting of `file`, by name, unless it is absent, null, false or "". */
void require_unset(const char *file, const json_t *object, const char *key);

/* Refuses a setting of `file`, by name, unless it is `wanted`. */
void require_text(const char *file, const json_t *object, const char *key, const char *wanted);

static inline int divide_up(int value, int divisor)
{
    return (value + divisor - 1) / divisor;
}

#endif
