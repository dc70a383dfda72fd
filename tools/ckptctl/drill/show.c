#include "tools/ckptctl/drill/show.h"

#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/util.h"
#include "tools/ckptctl/drill/report.h"

#define INDENT "    "
#define WRAP_COLUMN \
    64 /* the first space past it ends the line, as words are not known in advance */

static size_t column;
static size_t shown;        /* bytes of this attempt's output */
static size_t shown_before; /* of the longest earlier attempt in this round: these come dimmed */
static bool after_gap = true;

static void set_style(const char *style)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    if (isatty(STDOUT_FILENO) && !(refusal && *refusal) && terminal &&
        strcmp(terminal, "dumb") != 0)
        printf("\033[%sm", style);
}

void show_styled(const char *style, const char *text)
{
    set_style(style);
    fputs(text, stdout);
    set_style("0");
}

void show_gap(void)
{
    if (column)
        putchar('\n');
    if (!after_gap)
        putchar('\n');
    column = 0;
    after_gap = true;
}

void show_heading(const char *format, ...)
{
    char heading[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(heading, sizeof heading, format, arguments);
    va_end(arguments);
    show_gap();
    show_styled(STYLE_BOLD, heading);
    fputs("\n\n", stdout);
    fflush(stdout);
    shown = shown_before = 0;
}

static void put_wrapped(const char *text, size_t length)
{
    for (const char *at = text; at < text + length; at++) {
        unsigned char byte = (unsigned char)*at;
        after_gap = byte == '\n' && !column;
        if (byte == '\n' || (byte == ' ' && column > WRAP_COLUMN)) {
            putchar('\n');
            column = 0;
            continue;
        }
        if (!column)
            fputs(INDENT, stdout);
        /* A character may arrive in two reads, so the bytes of UTF-8 pass unchecked. */
        if (byte >= 0x80 || byte == '\t')
            putchar(byte);
        else
            print_plain(stdout, at, 1);
        column += !column || (byte & 0xc0) != 0x80;
    }
}

void show_output(const char *text, size_t length)
{
    size_t repeated = min_u64(length, shown_before - min_u64(shown_before, shown));
    if (repeated) {
        set_style(STYLE_DIM);
        put_wrapped(text, repeated);
        set_style("0");
    }
    put_wrapped(text + repeated, length - repeated);
    shown += length;
    fflush(stdout);
}

void show_fault(const struct drill *drill, const struct outcome *outcome)
{
    static const char *const events[KIND_COUNT] = {"SIGKILL",       "SIGKILL during a commit",
                                                   "SIGKILL",       "device error",
                                                   "hung executor", "store lost",
                                                   "SIGSTOP"};
    char mark[160], rank[24] = "";
    if (drill_is_of_group(drill))
        snprintf(rank, sizeof rank, "rank %u: ", outcome->plan.rank);
    snprintf(mark, sizeof mark, "%s<< %s%s, %s >>", column ? " " : INDENT, rank,
             events[outcome->plan.kind], report_moment(outcome).text);
    show_styled(STYLE_BAD, mark);
    fputs("\n\n", stdout);
    fflush(stdout);
    column = 0;
    after_gap = true;
    shown_before = max_u64(shown_before, shown);
    shown = 0;
}
