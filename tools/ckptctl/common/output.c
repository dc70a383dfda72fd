#include "tools/ckptctl/common/output.h"

#include <inttypes.h>
#include <stdarg.h>
#include <time.h>

#include "base/clock.h"
#include "base/util.h"
#include "store/counters.h"

static bool is_printable(uint32_t code)
{
    static const struct {
        uint32_t first, last;
    } unprintable[] = {
        {0, 0x1f},        {0x7f, 0x9f},     /* controls */
        {0x2028, 0x202e}, {0x2066, 0x2069}, /* line separators, and changes of direction */
        {0xd800, 0xdfff}, {0xfffe, 0xffff}, {0x110000, UINT32_MAX}, /* not characters */
    };
    for (size_t i = 0; i < COUNT_OF(unprintable); i++)
        if (code >= unprintable[i].first && code <= unprintable[i].last)
            return false;
    return true;
}

/* The length of the printable UTF-8 character at `text`, or 0 if there is none. */
static size_t printable_length(const unsigned char *text, size_t room)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return is_printable(text[0]);
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc0 || text[0] >= 0xf8 || length > room)
        return 0;
    uint32_t code = text[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= smallest[length] && is_printable(code) ? length : 0;
}

bool is_plain(const char *text)
{
    for (size_t room = strlen(text), bytes; room > 0; room -= bytes, text += bytes)
        if (!(bytes = printable_length((const unsigned char *)text, room)))
            return false;
    return true;
}

void print_plain(FILE *to, const char *text, size_t length)
{
    for (size_t at = 0; at < length;) {
        size_t bytes = printable_length((const unsigned char *)text + at, length - at);
        if (bytes)
            fwrite(text + at, 1, bytes, to);
        else if (text[at] == '\n' || text[at] == '\t')
            fputs(text[at] == '\n' ? "\\n" : "\\t", to);
        else
            fprintf(to, "\\x%02x", (unsigned char)text[at]);
        at += bytes ? bytes : 1;
    }
}

static void print_line(FILE *to, const char *format, va_list arguments)
{
    char text[2 * ERROR_MESSAGE_MAX];
    vsnprintf(text, sizeof text, format, arguments);
    print_plain(to, text, strlen(text));
    fputc('\n', to);
}

void say(const char *format, ...)
{
    fflush(stdout);
    flockfile(stderr);
    fputs("ckptctl: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    print_line(stderr, format, arguments);
    va_end(arguments);
    funlockfile(stderr);
}

void print_field(const char *label, const char *format, ...)
{
    printf("%-15s", label);
    va_list arguments;
    va_start(arguments, format);
    print_line(stdout, format, arguments);
    va_end(arguments);
}

struct short_text duration_text(uint64_t ns)
{
    static const struct {
        double ns, below;
        int decimals;
        const char *name;
    } units[] = {
        {1e3, 999.5, 0, "us"}, {1e6, 9.95, 1, "ms"}, {1e6, 999.5, 0, "ms"},     {1e9, 120, 1, "s"},
        {60e9, 120, 1, "min"}, {3600e9, 48, 1, "h"}, {86400e9, 1e9, 1, "days"},
    };
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && (double)ns / units[unit].ns >= units[unit].below)
        unit++;
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", units[unit].decimals,
             (double)ns / units[unit].ns, units[unit].name);
    return result;
}

struct short_text count_text(uint64_t count, const char *noun)
{
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64 " %s%s", count, noun,
             count == 1 ? "" : "s");
    return result;
}

struct short_text time_text(uint64_t wall_ns)
{
    struct short_text result;
    struct tm parts;
    gmtime_r(&(time_t){(time_t)(wall_ns / NS_PER_S)}, &parts);
    size_t length = strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(result.text + length, sizeof result.text - length, ".%03uZ",
             (unsigned)(wall_ns % NS_PER_S / NS_PER_MS));
    return result;
}

struct short_text epochs_text(uint64_t first, uint64_t last)
{
    struct short_text result;
    if (first == last)
        snprintf(result.text, sizeof result.text, "epoch %" PRIu64, first);
    else
        snprintf(result.text, sizeof result.text, "epochs %" PRIu64 " to %" PRIu64, first, last);
    return result;
}

const char *medium_name(struct medium_traits medium)
{
    return medium.kind == MEDIUM_MEMORY ? "memory" : medium.kind == MEDIUM_PMEM ? "pmem" : "disk";
}

static const struct {
    const char *name, *description;
} pauses[] = {
    [PAUSE_DEAF] = {"running", "running"},
    [PAUSE_RUNNING] = {"running", "running"},
    [PAUSE_DRAINING] = {"pausing", "pausing, with queued work still running"},
    [PAUSE_HELD] = {"held", "paused with kernels held, so not at a boundary"},
    [PAUSE_IDLE] = {"idle", "paused with the GPU idle; the pause took no commit"},
    [PAUSE_COMMITTED] = {"committed", "paused at a boundary, and committed there"},
};

const char *pause_name(enum pause_state state)
{
    return pauses[state].name;
}

const char *pause_description(enum pause_state state)
{
    return pauses[state].description;
}

json_t *json_text(const char *text)
{
    json_t *value = text ? json_string(text) : json_null();
    if (value || !text)
        return value;
    char *escaped = NULL;
    size_t length;
    FILE *stream = open_memstream(&escaped, &length);
    if (!stream)
        return NULL;
    print_plain(stream, text, strlen(text));
    value = fclose(stream) == 0 ? json_string(escaped) : NULL;
    free(escaped);
    return value;
}

json_t *json_count(uint64_t value)
{
    return value <= INT64_MAX ? json_integer((json_int_t)value) : json_real((double)value);
}

json_t *json_seconds(uint64_t ns)
{
    uint64_t microseconds = ns / NS_PER_US;
    return json_real((double)microseconds / 1e6);
}

json_t *json_counters(const uint64_t *counters)
{
    json_t *object = json_object();
#define X(id, name, meaning) json_object_set_new(object, name, json_count(counters[COUNTER_##id]));
    STORE_COUNTERS(X)
#undef X
    return object;
}

static int dump_json(json_t *report, size_t flags)
{
    if (!report)
        return fail_memory();
    json_dumpf(report, stdout, flags);
    putchar('\n');
    json_decref(report);
    return CONCORDIA_OK;
}

int print_json(json_t *report)
{
    return dump_json(report, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
}

int print_json_line(json_t *report)
{
    return dump_json(report, JSON_COMPACT | JSON_REAL_PRECISION(6));
}
