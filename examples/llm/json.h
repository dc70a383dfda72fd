/* Reading the settings in a model's JSON files. */
#ifndef LLM_JSON_H
#define LLM_JSON_H

#include <jansson.h>
#include <stdbool.h>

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

#endif
