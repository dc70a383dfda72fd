/* Numbers as people type and read them. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>

/* "4096", "4G", "4GiB", "4 gb", "1.5g": every unit is a power of 1024. */
bool parse_size(const char *text, uint64_t *bytes);

/* Decimal digits and nothing else. */
bool parse_count(const char *text, uint64_t *value);

struct size_text {
    char text[16];
};

/* For a printf argument: size_text(bytes).text is "512 B" or "1.5 GiB". */
struct size_text size_text(uint64_t bytes);

#endif
