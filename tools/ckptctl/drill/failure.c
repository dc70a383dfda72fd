#include "tools/ckptctl/drill/failure.h"

#include <stdarg.h>

#include "base/util.h"
#include "tools/ckptctl/drill/drill.h"

#define CONTEXT_BYTES 32 /* quoted on each side of a difference */

bool drill_fail(struct drill *drill, const char *cause, const char *format, ...)
{
    if (drill->failure.cause)
        return false;
    drill->failure.cause = cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(drill->failure.message, sizeof drill->failure.message, format, arguments);
    va_end(arguments);
    return false;
}

bool drill_check(struct drill *drill, int status)
{
    return status == CONCORDIA_OK || drill_fail(drill, "error", "%s", error_message());
}

bool drill_blame(struct drill *drill, unsigned rank)
{
    struct failure *failure = &drill->failure;
    if (!drill_is_of_group(drill) || failure->has_rank)
        return false;
    failure->has_rank = true;
    failure->rank = rank;
    char message[ERROR_MESSAGE_MAX - sizeof "rank 4294967295: "];
    snprintf(message, sizeof message, "%.*s", (int)sizeof message - 1, failure->message);
    snprintf(failure->message, sizeof failure->message, "rank %u: %s", rank, message);
    return false;
}

bool drill_wait(struct drill *drill, const int *fds, uint64_t timeout_ns)
{
    int number = supervisor_wait(fds, timeout_ns).number;
    if (signal_means_stop(number)) {
        drill->stop_signal = number;
        drill_fail(drill, "interrupted", "the drill was interrupted");
    }
    return !drill->failure.cause;
}

void failure_quote_errors(struct drill *drill, const struct bytes *errors)
{
    if (drill->failure.detail || drill->stop_signal || errors->length == 0)
        return;
    size_t size;
    FILE *detail = open_memstream(&drill->failure.detail, &size);
    if (!detail)
        return;
    fputs("Its standard error ended with:\n", detail);
    const char *end = errors->data + errors->length;
    for (const char *line = errors->data; line < end;) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        fputs("    ", detail);
        print_plain(detail, line, (size_t)((newline ? newline : end) - line));
        fputc('\n', detail);
        line = newline ? newline + 1 : end;
    }
    fclose(detail);
}

static void quote_around(FILE *to, const char *label, const struct bytes *text, size_t offset)
{
    size_t start = offset - min_u64(offset, CONTEXT_BYTES);
    size_t end = min_u64(text->length, offset + CONTEXT_BYTES);
    fprintf(to, "%-13s%s\"", label, start ? "..." : "");
    print_plain(to, text->data + start, end - start);
    fprintf(to, "\"%s\n", end < text->length ? "..." : " (the end)");
}

void failure_quote_difference(struct drill *drill, const struct bytes *expected,
                              const struct bytes *actual, size_t offset)
{
    size_t size;
    FILE *detail = drill->failure.detail ? NULL : open_memstream(&drill->failure.detail, &size);
    if (!detail)
        return;
    quote_around(detail, "undisturbed:", expected, offset);
    quote_around(detail, "drilled:", actual, offset);
    fclose(detail);
}
