#include "tools/ckptctl/drill/verdict.h"

#include <inttypes.h>

#include "base/util.h"
#include "store/inspect.h"
#include "store/verify.h"
#include "tools/ckptctl/drill/attempt.h"
#include "tools/ckptctl/drill/instance.h"
#include "tools/ckptctl/drill/resumption.h"

#define FEWEST_EPOCHS 3

static bool same_output(struct drill *drill, const struct bytes *expected,
                        const struct bytes *actual)
{
    size_t offset = 0, line = 1, common = min_u64(expected->length, actual->length);
    for (; offset < common && expected->data[offset] == actual->data[offset]; offset++)
        line += expected->data[offset] == '\n';
    if (offset == expected->length && offset == actual->length)
        return true;
    failure_quote_difference(drill, expected, actual, offset);
    return drill_fail(drill, "output-differs",
                      "the output differs from the undisturbed run's at byte %zu, in line %zu",
                      offset + 1, line);
}

static bool store_is_sound(struct drill *drill, const char *path)
{
    struct verification result;
    int status = store_verify(&(struct store_request){path, .mode = STORE_READ}, NULL, &result);
    if (!status && !verification_is_clean(&result))
        status = fail(CONCORDIA_DAMAGED, "%s",
                      result.journal_damage ? result.journal_damage
                                            : "some of the store's bytes fail their checksums");
    verification_free(&result);
    if (status == CONCORDIA_NOT_FOUND)
        return drill_fail(drill, "never-committed",
                          "the program left no store %s $CONCORDIA_STORE: it never committed, %s, "
                          "or removed it",
                          drill_is_of_group(drill) ? "for this rank in" : "at",
                          drill_is_of_group(drill) ? "opened it without its group"
                                                   : "used another path");
    return status == CONCORDIA_DAMAGED ? drill_fail(drill, "store-damaged", "%s", error_message())
                                       : drill_check(drill, status);
}

static bool had_room(struct drill *drill, const struct instance *instance)
{
    return !instance->watch.counters[COUNTER_REFUSED_FULL] ||
           drill_fail(drill, "store-full", "the store filled up; give a larger --size");
}

static bool is_replayable(struct drill *drill, const struct instance *instance)
{
    const struct run_note *note = &instance->watch.note;
    if (note->ending == ENDING_DIVERGED)
        return drill_fail(drill, "diverged", "the replay stopped: %s", note->why);
    return !note->why[0] ||
           drill_fail(drill, "unreplayable", "the program cannot be replayed: %s", note->why);
}

static bool can_have_standby(struct drill *drill, const struct instance *instance)
{
    return !drill->options->standby || !instance->watch.is_automatic ||
           drill_fail(drill, "undeliverable",
                      "a standby serves only programs that use the C API or the Python package, "
                      "and this one is in automatic mode");
}

static bool took_over_if_promoted(struct drill *drill, const struct instance *instance)
{
    return !instance->promoted || !instance_took_up_work(instance) ||
           instance->watch.counters[COUNTER_TOOK_OVER] ||
           drill_fail(
               drill, "no-takeover",
               "the standby did not take over the store that it followed, but opened one anew");
}

/* With standbys about, the drill ends the writer as `run` does, and that has to be enough. */
static bool has_let_go(struct drill *drill, const struct instance *instance)
{
    return !drill->standbys || !instance->watch.writer_alive ||
           drill_fail(drill, "not-fenced",
                      "the writer was killed, but something of it still holds the store");
}

static bool fail_of_itself(struct drill *drill, const struct attempt *attempt, const char *remark)
{
    drill_fail(drill, "program-failed", "the program %s, %s",
               process_fate(&attempt->instances[attempt->first_to_fail].life.process).text, remark);
    return drill_blame(drill, attempt->first_to_fail);
}

static bool can_be_drilled(struct drill *drill, const struct instance *instance)
{
    if (!store_is_sound(drill, instance->watch.store) || !can_have_standby(drill, instance) ||
        !is_replayable(drill, instance))
        return false;
    if (!instance->watch.counters[COUNTER_SEALED])
        return drill_fail(drill, "never-committed",
                          "the program never committed: it opened its store, but sealed no epoch");
    if (instance->watch.counters[COUNTER_SEALED] < FEWEST_EPOCHS)
        return drill_fail(
            drill, "undeliverable",
            "the program seals fewer than %d epochs, which leaves no room for a fault%s",
            FEWEST_EPOCHS,
            instance->watch.is_automatic && drill->options->every != 1 ? "; try --every 1" : "");
    return true;
}

bool verdict_on_undisturbed(struct drill *drill)
{
    const struct attempt *attempt = &drill->undisturbed;
    for (unsigned rank = 0; rank < attempt->ranks; rank++)
        if (!had_room(drill, &attempt->instances[rank]))
            return drill_blame(drill, rank);
    if (!attempt_finished(attempt))
        return fail_of_itself(drill, attempt, "with no fault injected");
    for (unsigned rank = 0; rank < attempt->ranks; rank++)
        if (!can_be_drilled(drill, &attempt->instances[rank]))
            return drill_blame(drill, rank);
    return attempt_output_bytes(attempt) ||
           drill_fail(drill, "no-output",
                      "the program printed nothing on standard output, so there is nothing to "
                      "compare");
}

/* The right output proves nothing if it was computed without the store. */
static bool sealed_to_the_end(struct drill *drill, const struct instance *instance,
                              const struct instance *whole)
{
    const uint64_t *counters = instance->watch.counters;
    uint64_t last = whole->watch.counters[COUNTER_SEALED_STEP];
    /* Where automatic mode finds boundaries, and which it commits at, may depend on the clock. */
    if (instance->watch.note.ending == ENDING_CLEAN)
        return true;
    /* On a disk the counters can miss the last seal of a program that never closes its store. */
    struct store_summary store = {.sealed.step = counters[COUNTER_SEALED_STEP]};
    if (store.sealed.step < last)
        store_inspect(instance->watch.store, &store);
    return store.sealed.step >= last || counters[COUNTER_VOIDED] ||
           drill_fail(drill, "unprotected",
                      "the command exited with 0 having sealed step %" PRIu64 " of %" PRIu64
                      ": the program ran on without committing, or a wrapper hid its death (use "
                      "exec or pipefail)",
                      store.sealed.step, last);
}

static bool ended_well(struct drill *drill, const struct instance *instance,
                       const struct instance *whole)
{
    return sealed_to_the_end(drill, instance, whole) &&
           same_output(drill, &whole->output, &instance->output) &&
           store_is_sound(drill, instance->watch.store);
}

bool verdict_on_attempt(struct drill *drill, const struct attempt *attempt,
                        const struct sealed_mark *mark)
{
    for (unsigned rank = 0; rank < attempt->ranks; rank++) {
        const struct instance *instance = &attempt->instances[rank];
        if (!is_replayable(drill, instance) || !resumption_is_sound(drill, attempt, rank, mark) ||
            !took_over_if_promoted(drill, instance) || !had_room(drill, instance) ||
            !has_let_go(drill, instance))
            return drill_blame(drill, rank);
    }
    if (!resumption_is_unanimous(drill, attempt))
        return false;
    if (!attempt_finished(attempt))
        return attempt->fired || fail_of_itself(drill, attempt, "which no injected fault explains");
    for (unsigned rank = 0; rank < attempt->ranks; rank++)
        if (!ended_well(drill, &attempt->instances[rank], &drill->undisturbed.instances[rank]))
            return drill_blame(drill, rank);
    return true;
}

void verdict_quote_errors(struct drill *drill, const struct attempt *attempt)
{
    unsigned rank = drill->failure.has_rank ? drill->failure.rank : attempt->first_to_fail;
    if (rank < attempt->ranks)
        failure_quote_errors(drill, &attempt->instances[rank].errors);
}
