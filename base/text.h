/* Numbers as people type and read them. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>

/* "4096", "4G", "4GiB", "4 gb", "1.5g": every unit is a power of 1024. */
bool parse_size(const char *text, uint64_t *bytes);

#define STORE_MIN_CAPACITY (UINT64_C(1) << 20)
#define STORE_MAX_CAPACITY (UINT64_C(32) << 40)
#define STORE_SIZE_WANTED "a size of 1M or more, up to 32T, such as 512M or 4G"
bool parse_store_size(const char *text, uint64_t *bytes);

/* Decimal digits and nothing else. */
bool parse_count(const char *text, uint64_t *value);

/* "1", "0.5" or "2.5%", whatever the locale, as a fraction. */
bool parse_percentage(const char *text, double *fraction);
#define PERCENTAGE_WANTED "a percentage above 0 and up to 100, such as 1 or 0.5%"

struct size_text {
    char text[16];
};

/* For a printf argument: size_text(bytes).text is "512 B" or "1.5 GiB". */
struct size_text size_text(uint64_t bytes);

#endif
