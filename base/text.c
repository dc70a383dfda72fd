#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char units[] = "KMGT";

/* By hand, because strtod follows the host program's locale and strtoull accepts a sign. */
static const char *read_digits(const char *text, uint64_t *value, uint64_t *scale)
{
    const char *start = text;
    for (*value = 0, *scale = 1; *text >= '0' && *text <= '9'; text++, *scale *= 10)
        if (text - start == 19)
            return NULL;
        else
            *value = *value * 10 + (uint64_t)(*text - '0');
    return text > start ? text : NULL;
}

bool parse_count(const char *text, uint64_t *value)
{
    uint64_t scale;
    const char *end = read_digits(text, value, &scale);
    return end && *end == '\0';
}

bool parse_size(const char *text, uint64_t *bytes)
{
    uint64_t whole, fraction = 0, scale;
    text = read_digits(text + strspn(text, " "), &whole, &scale);
    if (text && *text == '.')
        text = read_digits(text + 1, &fraction, &scale);
    if (!text)
        return false;
    text += strspn(text, " ");

    unsigned shift = 0;
    for (unsigned i = 0; units[i] && !shift; i++)
        if (strncasecmp(text, &units[i], 1) == 0)
            shift = 10 * (i + 1);
    if (shift)
        text += strncasecmp(text + 1, "i", 1) == 0 ? 2 : 1;
    if (strncasecmp(text, "b", 1) == 0)
        text++;
    if (text[strspn(text, " ")] != '\0' || whole > UINT64_MAX >> shift || (fraction && !shift))
        return false;
    *bytes = (whole << shift) + (uint64_t)(((unsigned __int128)fraction << shift) / scale);
    return true;
}

struct size_text size_text(uint64_t bytes)
{
    struct size_text result;
    unsigned unit = 0;
    while (units[unit] && bytes >> (10 * (unit + 1)))
        unit++;
    if (unit == 0) {
        snprintf(result.text, sizeof result.text, "%u B", (unsigned)bytes);
        return result;
    }
    unsigned tenths = (unsigned)((double)bytes * 10 / (double)(UINT64_C(1) << (10 * unit)) + 0.5);
    snprintf(result.text, sizeof result.text, "%u.%u %ciB", tenths / 10, tenths % 10,
             units[unit - 1]);
    return result;
}

bool parse_store_size(const char *text, uint64_t *bytes)
{
    return parse_size(text, bytes) && *bytes >= STORE_MIN_CAPACITY && *bytes <= STORE_MAX_CAPACITY;
}

bool parse_percentage(const char *text, double *fraction)
{
    double value = 0, divisor = 100;
    for (; *text >= '0' && *text <= '9'; text++)
        value = value * 10 + (*text - '0');
    if (*text == '.')
        for (text++; *text >= '0' && *text <= '9'; text++) {
            value = value * 10 + (*text - '0');
            divisor *= 10;
        }
    *fraction = value / divisor;
    return (*text == '\0' || strcmp(text, "%") == 0 || strcmp(text, " %") == 0) && *fraction > 0 &&
           *fraction <= 1;
}
