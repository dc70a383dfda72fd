#include "tools/ckptctl/supervision/crash_loop.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"
#include "tools/ckptctl/common/output.h"

#define FAILURES_MAX 3

/* An engine's store may hold what nobody can compute again, so it is only moved. */
static int set_aside(const char *path)
{
    struct stat info;
    char *aside;
    if (lstat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return fail(CONCORDIA_UNSUPPORTED, "%s is not a file that can be moved aside", path);
    if (asprintf(&aside, "%s.failed", path) < 0)
        return fail_memory();
    int status = rename(path, aside) ? fail_errno("cannot move %s aside", path) : CONCORDIA_OK;
    if (!status)
        say("its store is kept as %s", aside);
    free(aside);
    return status;
}

/* A program that fails before it has read its state, say on a busy port, has another trouble. */
static bool met_its_state(const uint64_t *counters)
{
    return counters[COUNTER_SEALED] || counters[COUNTER_RESTORES] ||
           counters[COUNTER_RESTORED_BYTES] || counters[COUNTER_REPLAYED_CALLS];
}

bool crash_loop_count(struct crash_loop *loop, const struct watch *watch, const char *program)
{
    uint64_t epoch = watch->counters[COUNTER_SEALED_EPOCH];
    bool will_start_cold = watch->note.ending != ENDING_NONE || watch->note.why[0];
    if (!met_its_state(watch->counters) || will_start_cold || watch->writer_alive)
        return false;
    if (epoch != loop->epoch || watch->counters[COUNTER_OPENED_EPOCH] != epoch)
        *loop = (struct crash_loop){.epoch = epoch};
    if (++loop->failures < FAILURES_MAX)
        return false;

    char why[RUN_NOTE_WHY_BYTES];
    snprintf(why, sizeof why, "it has failed %d times from epoch %" PRIu64, FAILURES_MAX, epoch);
    say("%s will start cold: %s", program, why);
    int status = watch->is_automatic ? run_note_write(watch->store, ENDING_ABANDONED, why)
                                     : set_aside(watch->store);
    if (status)
        say("it will resume after all: %s", error_message());
    *loop = (struct crash_loop){0};
    return status == CONCORDIA_OK;
}
