#include "tools/ckptctl/supervision/succession.h"

#include "base/error.h"
#include "base/util.h"

/* Starting a program takes the processor and the GPU from a writer that has just taken over. */
#define SETTLING_NS NS_PER_S

#define FIRST_PAUSE_NS NS_PER_S
#define LONGEST_PAUSE_NS (300 * NS_PER_S)

static void postpone(struct succession *succession)
{
    succession->pause_ns = succession->pause_ns && !succession->is_ready
                               ? min_u64(2 * succession->pause_ns, LONGEST_PAUSE_NS)
                               : FIRST_PAUSE_NS;
    succession->next_start = clock_now() + succession->pause_ns;
    succession_dismiss(succession);
}

bool succession_has_heir(struct succession *succession)
{
    struct life *standby = &succession->standby;
    if (life_exists(standby) && (process_ended(&standby->process) || life_has_resigned(standby))) {
        bool has_left = life_has_resigned(standby);
        postpone(succession);
        say("the standby %s; the next starts in %s",
            has_left ? "has left" : process_fate(&standby->process).text,
            duration_text(succession->pause_ns).text);
    }
    return life_exists(standby);
}

/* A program that opens no store would run to its end a second time, so it has to show one first. */
static bool is_due(struct succession *succession, const struct life *writer,
                   const struct watch *watch)
{
    if (!life_has_opened(writer) || succession->is_last_life)
        return false;
    uint64_t now = clock_now();
    if (succession->next_start == 0)
        succession->next_start = now + SETTLING_NS;
    return now >= succession->next_start ||
           (succession->pause_ns == 0 && watch->counters[COUNTER_SEALED] > 0);
}

void succession_refuse_replay(struct succession *succession, const struct life *writer,
                              const struct watch *watch)
{
    if (succession->is_refused || life_has_opened(writer) || !watch->is_automatic ||
        watch->counters[COUNTER_SEALED] == 0)
        return;
    say("%s has no standby, since it uses neither the C API nor the Python package; a restart "
        "will replay it",
        succession->argv[0]);
    succession->is_refused = true;
}

bool succession_tend(struct succession *succession, struct life *writer, const struct watch *watch)
{
    struct life *standby = &succession->standby;
    succession_refuse_replay(succession, writer, watch);
    if (!succession_has_heir(succession) && is_due(succession, writer, watch) &&
        life_start_on(standby, succession->argv, NULL, true,
                      succession->writer_has_spare_gpus ? NULL : succession->spare_gpus) !=
            CONCORDIA_OK) {
        say("there is no standby: %s", error_message());
        postpone(succession);
    }
    if (!succession->is_ready && life_is_ready(standby, writer)) {
        say("a standby is ready, as process %d", standby->process.id);
        succession->is_ready = true;
    }
    /* One that is stopped itself would turn the takeover into a hang. */
    if (life_exists(standby) && life_silence(standby) > succession->heartbeat_ns) {
        say("the standby's heartbeat has stopped; killing it");
        postpone(succession);
    }

    if (life_has_resigned(writer))
        return true;
    bool is_taking_over = succession->writer_was_standby && !life_has_opened(writer);
    if (life_silence(writer) <= succession->heartbeat_ns || succession->is_last_life ||
        !(succession->is_ready || is_taking_over))
        return false;
    say("%s has had no heartbeat for %s; killing it", succession->argv[0],
        duration_text(succession->heartbeat_ns).text);
    return true;
}

int succession_next(struct succession *succession, struct life *writer, bool is_last)
{
    bool has_heir = succession_has_heir(succession);
    succession->writer_was_standby = has_heir;
    succession->is_last_life = is_last;
    if (has_heir) {
        *writer = succession->standby;
        life_promote(writer);
    }
    succession->writer_has_spare_gpus = succession->writer_has_spare_gpus != has_heir;
    succession->standby = (struct life){0};
    succession->is_ready = false;
    succession->next_start = succession->pause_ns = 0;
    return has_heir
               ? CONCORDIA_OK
               : life_start_on(writer, succession->argv, NULL, false,
                               succession->writer_has_spare_gpus ? succession->spare_gpus : NULL);
}

void succession_dismiss(struct succession *succession)
{
    life_end(&succession->standby);
    succession->is_ready = false;
}
