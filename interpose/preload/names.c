/* What the tables say about a name. */
#include <string.h>

#include "interpose/preload/preload.h"

#define ROW(name, suffix, version, stream, ...)                                        \
    _Static_assert(sizeof "cu" #name #suffix #stream <= sizeof entry_points[0].symbol, \
                   "cu" #name " is too long");
#include "interpose/table/entry_points.def"

const struct entry_point entry_points[ENTRY_COUNT] = {
#define ROW(name, suffix, version, stream, ...) \
    {"cu" #name #suffix #stream, sizeof #stream > 1, version},
#include "interpose/table/entry_points.def"
};

static const char harmless_names[][48] = {
#define HARMLESS(name) "cu" #name,
#include "interpose/table/harmless.def"
};

#define HARMLESS(name) \
    _Static_assert(sizeof "cu" #name - 1 <= sizeof harmless_names[0], "cu" #name " is too long");
#include "interpose/table/harmless.def"

/* Few names have the same length, so a search runs over these and compares little else. */
static const uint8_t hooked_lengths[] = {
#define ROW(name, ...) sizeof "cu" #name - 1,
#include "interpose/table/entry_points.def"
};

static const uint8_t harmless_lengths[] = {
#define HARMLESS(name) sizeof "cu" #name - 1,
#include "interpose/table/harmless.def"
};

/* The last of the first `count` rows, `stride` bytes apart, that has this name; or -1. */
static ptrdiff_t find_last(const void *rows, size_t stride, const uint8_t *lengths, size_t count,
                           const char *name, size_t length)
{
    if (length > UINT8_MAX)
        return -1;
    for (const uint8_t *at; (at = memrchr(lengths, (int)length, count));) {
        count = at - lengths;
        if (memcmp((const char *)rows + count * stride, name, length) == 0)
            return at - lengths;
    }
    return -1;
}

bool looks_like_the_drivers(const char *symbol)
{
    return symbol[0] == 'c' && symbol[1] == 'u' && symbol[2] >= 'A' && symbol[2] <= 'Z';
}

enum entry entry_before(enum entry entry, const char *name, size_t length)
{
    ptrdiff_t row =
        find_last(entry_points, sizeof entry_points[0], hooked_lengths, entry, name, length);
    return row < 0 ? ENTRY_COUNT : (enum entry)row;
}

enum entry entry_of(const char *symbol)
{
    size_t length = strcspn(symbol, "_");
    enum entry entry = entry_before(ENTRY_COUNT, symbol, length);
    while (entry < ENTRY_COUNT && strcmp(symbol, entry_points[entry].symbol) != 0)
        entry = entry_before(entry, symbol, length);
    return entry;
}

enum nccl_entry nccl_entry_of(const char *symbol)
{
    static const char names[NCCL_ENTRY_COUNT][24] = {
#define CALL(name, ...) #name,
#include "interpose/table/nccl.def"
    };
    if (symbol[0] != 'n' || symbol[1] != 'c' || symbol[2] != 'c' || symbol[3] != 'l')
        return NCCL_ENTRY_COUNT;
    enum nccl_entry entry = 0;
    while (entry < NCCL_ENTRY_COUNT && strcmp(symbol + strlen("nccl"), names[entry]) != 0)
        entry++;
    return entry;
}

bool is_harmless(const char *name, size_t length)
{
    return find_last(harmless_names, sizeof harmless_names[0], harmless_lengths,
                     sizeof harmless_lengths, name, length) >= 0;
}

bool is_stranger(const char *symbol)
{
    if (!looks_like_the_drivers(symbol))
        return false;
    size_t length = strcspn(symbol, "_");
    if (entry_before(ENTRY_COUNT, symbol, length) < ENTRY_COUNT)
        return entry_of(symbol) == ENTRY_COUNT;
    return !is_harmless(symbol, length);
}
