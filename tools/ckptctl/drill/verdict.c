#include "tools/ckptctl/drill/verdict.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/util.h"
#include "store/inspect.h"
#include "store/verify.h"
#include "tools/ckptctl/drill/attempt.h"

#define FEWEST_EPOCHS 3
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

void verdict_quote_errors(struct drill *drill, const struct attempt *attempt)
{
    if (drill->failure.detail || drill->stop_signal || attempt->errors.length == 0)
        return;
    size_t size;
    FILE *detail = open_memstream(&drill->failure.detail, &size);
    if (!detail)
        return;
    fputs("Its standard error ended with:\n", detail);
    const char *end = attempt->errors.data + attempt->errors.length;
    for (const char *line = attempt->errors.data; line < end;) {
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

static bool same_output(struct drill *drill, const struct bytes *actual)
{
    const struct bytes *expected = &drill->undisturbed.output;
    size_t offset = 0, line = 1, common = min_u64(expected->length, actual->length);
    for (; offset < common && expected->data[offset] == actual->data[offset]; offset++)
        line += expected->data[offset] == '\n';
    if (offset == expected->length && offset == actual->length)
        return true;

    size_t size;
    FILE *detail = open_memstream(&drill->failure.detail, &size);
    if (detail) {
        quote_around(detail, "undisturbed:", expected, offset);
        quote_around(detail, "drilled:", actual, offset);
        fclose(detail);
    }
    return drill_fail(drill, "output-differs",
                      "the output differs from the undisturbed run's at byte %zu, in line %zu",
                      offset + 1, line);
}

static bool store_is_sound(struct drill *drill)
{
    struct verification result;
    int status =
        store_verify(&(struct store_request){drill->store, .mode = STORE_READ}, NULL, &result);
    if (!status && !verification_is_clean(&result))
        status = fail(CONCORDIA_DAMAGED, "%s",
                      result.journal_damage ? result.journal_damage
                                            : "some of the store's bytes fail their checksums");
    verification_free(&result);
    if (status == CONCORDIA_NOT_FOUND)
        return drill_fail(drill, "never-committed",
                          "the program left no store at $CONCORDIA_STORE: it never committed, "
                          "used another path, or removed it");
    return status == CONCORDIA_DAMAGED ? drill_fail(drill, "store-damaged", "%s", error_message())
                                       : drill_check(drill, status);
}

static bool had_room(struct drill *drill, const struct attempt *attempt)
{
    return !attempt->watch.counters[COUNTER_REFUSED_FULL] ||
           drill_fail(drill, "store-full", "the store filled up; give a larger --size");
}

static bool is_replayable(struct drill *drill, const struct attempt *attempt)
{
    const struct run_note *note = &attempt->watch.note;
    if (note->ending == ENDING_DIVERGED)
        return drill_fail(drill, "diverged", "the replay stopped: %s", note->why);
    return !note->why[0] ||
           drill_fail(drill, "unreplayable", "the program cannot be replayed: %s", note->why);
}

bool verdict_on_undisturbed(struct drill *drill)
{
    const struct attempt *attempt = &drill->undisturbed;
    if (!had_room(drill, attempt))
        return false;
    if (!attempt_finished(attempt))
        return drill_fail(drill, "program-failed", "the program %s, with no fault injected",
                          process_fate(&attempt->process).text);
    if (!store_is_sound(drill) || !is_replayable(drill, attempt))
        return false;
    if (!attempt->watch.counters[COUNTER_SEALED])
        return drill_fail(drill, "never-committed",
                          "the program never committed: it opened its store, but sealed no epoch");
    if (attempt->watch.counters[COUNTER_SEALED] < FEWEST_EPOCHS)
        return drill_fail(
            drill, "undeliverable",
            "the program seals fewer than %d epochs, which leaves no room for a fault%s",
            FEWEST_EPOCHS,
            attempt->watch.is_automatic && drill->options->every != 1 ? "; try --every 1" : "");
    if (!attempt->output.length)
        return drill_fail(drill, "no-output",
                          "the program printed nothing on standard output, so there is nothing to "
                          "compare");
    return true;
}

bool attempt_took_up_work(const struct attempt *attempt)
{
    const uint64_t *counters = attempt->watch.counters;
    return counters[COUNTER_RESTORES] || counters[COUNTER_COMMITS] || counters[COUNTER_REFUSED] ||
           attempt_finished(attempt);
}

/* How its counters show that a program with an epoch to go on from did not; NULL if they do not. */
static const char *sign_of_starting_over(const struct drill *drill, const struct attempt *attempt)
{
    const uint64_t *counters = attempt->watch.counters, *whole = drill->undisturbed.watch.counters;
    if (!counters[COUNTER_RESTORES])
        return "it restored nothing";
    bool refusals_explained = attempt->fired || counters[COUNTER_VOIDED] ||
                              counters[COUNTER_REFUSED_FULL] || whole[COUNTER_REFUSED];
    if (counters[COUNTER_REFUSED] && !refusals_explained)
        return "its commits were refused, as those of earlier steps are";
    if (!counters[COUNTER_COMMITS])
        return NULL;
    bool steps_are_unique =
        whole[COUNTER_COMMITTED_STEP] - whole[COUNTER_FIRST_STEP] >= whole[COUNTER_SEALED] - 1;
    if (steps_are_unique && counters[COUNTER_FIRST_STEP] <= counters[COUNTER_OPENED_STEP])
        return "it committed that step again";
    if (!attempt->watch.is_automatic && counters[COUNTER_SEALED] >= whole[COUNTER_SEALED] &&
        counters[COUNTER_SEALED_STEP] > whole[COUNTER_SEALED_STEP])
        return "it took as many steps as a whole run";
    return NULL;
}

static bool went_on_from(struct drill *drill, const struct attempt *attempt,
                         const struct sealed_mark *mark)
{
    const uint64_t *counters = attempt->watch.counters;
    uint64_t epoch = counters[COUNTER_OPENED_EPOCH], step = counters[COUNTER_OPENED_STEP];
    const char *sign = NULL;
    if (mark->epoch && !attempt->watch.opened)
        sign = "it did not open its store";
    else if (mark->epoch && attempt->watch.generation <= mark->generation)
        sign = "it replaced its store";
    else if (epoch < mark->epoch || step < mark->step)
        return drill_fail(drill, "epoch-lost",
                          "epoch %" PRIu64 " (step %" PRIu64 ") was sealed, but the next attempt "
                          "found only epoch %" PRIu64 " (step %" PRIu64 ")",
                          mark->epoch, mark->step, epoch, step);
    else if (epoch)
        sign = sign_of_starting_over(drill, attempt);
    if (!sign && counters[COUNTER_LAUNCHES_SKIPPED] < mark->launches)
        sign = "it ran kernels again that were before that step";
    return !sign ||
           drill_fail(drill, "started-over",
                      "the program started over instead of resuming from step %" PRIu64 ": %s",
                      max_u64(step, mark->step), sign);
}

/* The right output proves nothing if it was computed without the store. */
static bool sealed_to_the_end(struct drill *drill, const struct attempt *attempt)
{
    const uint64_t *counters = attempt->watch.counters;
    uint64_t last = drill->undisturbed.watch.counters[COUNTER_SEALED_STEP];
    /* Where automatic mode finds boundaries, and which it commits at, may depend on the clock. */
    if (attempt->watch.note.ending == ENDING_CLEAN)
        return true;
    /* On a disk the counters can miss the last seal of a program that never closes its store. */
    struct store_summary store = {.sealed.step = counters[COUNTER_SEALED_STEP]};
    if (store.sealed.step < last)
        store_inspect(drill->store, &store);
    return store.sealed.step >= last || counters[COUNTER_VOIDED] ||
           drill_fail(drill, "unprotected",
                      "the command exited with 0 having sealed step %" PRIu64 " of %" PRIu64
                      ": the program ran on without committing, or a wrapper hid its death (use "
                      "exec or pipefail)",
                      store.sealed.step, last);
}

bool verdict_on_attempt(struct drill *drill, const struct attempt *attempt,
                        const struct sealed_mark *mark)
{
    if (!is_replayable(drill, attempt))
        return false;
    if (attempt_took_up_work(attempt) && !went_on_from(drill, attempt, mark))
        return false;
    if (!had_room(drill, attempt))
        return false;
    if (attempt_finished(attempt))
        return sealed_to_the_end(drill, attempt) && same_output(drill, &attempt->output) &&
               store_is_sound(drill);
    return attempt->fired ||
           drill_fail(drill, "program-failed", "the program %s, which no injected fault explains",
                      process_fate(&attempt->process).text);
}
