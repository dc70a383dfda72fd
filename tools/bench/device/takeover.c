/* The time from a SIGKILL of the example engine to its next token, by each way of coming back. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/supervised.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define SHORT_CONTEXT ((int)scaled(50, 20))
#define GROWTH 10
#define ROUNDS scaled(5, 1)
#define RECOMPUTING_ROUNDS scaled(3, 1)
#define LEAD_TOKENS 14 /* of the context, decoded while a standby gets ready */
#define TIMED_STEPS 4  /* just before the kill */
#define PATIENCE_NS (60 * NS_PER_S)

enum way {
    STANDBY,
    RESTORE,
    RECOMPUTE,
    WAYS
};

static const char *const way_names[WAYS] = {"standby", "restore", "recompute"};
static const char *const run_options[WAYS] = {"--standby", "--restarts=1", "--restarts=0"};

static struct context {
    int tokens;
    struct samples step, step_beside_standby;
    struct {
        struct samples outage, until_open, tokens_at_kill;
    } of[WAYS];
} contexts[2];

static const char *store;
static struct supervised run;

static double ms_between(uint64_t start, uint64_t end)
{
    return (double)(end - start) / (double)NS_PER_MS;
}

static void copy_file(int to, int from)
{
    ssize_t copied = -1;
    for (off_t at = 0; to >= 0 && from >= 0 && (copied = sendfile(to, from, &at, GIB)) > 0;)
        continue;
    if (copied < 0)
        give_up("cannot copy %s: %m", store);
}

static void remove_store(void)
{
    if (unlink(store) != 0 && errno != ENOENT)
        give_up("cannot remove %s: %m", store);
}

/* Reads the prompt once. Returns a store, with no name, from which every sample starts. */
static int prefill(const struct context *context)
{
    remove_store();
    supervised_start(&run, context->tokens - LEAD_TOKENS, "--restarts=0", NULL);
    while (run.shown == 0)
        supervised_read(&run);
    supervised_end(&run);
    return open(store, O_RDONLY | O_CLOEXEC);
}

/* Decodes up to the context, and kills the writer halfway through a step. Returns when. */
static uint64_t decode_and_kill(struct context *context, enum way way)
{
    uint64_t deadline = clock_now() + PATIENCE_NS;
    while (run.shown == 0 || (way == STANDBY && !supervised_has_said(&run, "standby is ready"))) {
        supervised_read(&run);
        if (clock_now() > deadline)
            give_up("the engine, or its standby, is not ready after a minute");
    }
    for (int end = (int)max_u64(run.shown + 1 + TIMED_STEPS, LEAD_TOKENS); run.shown < end;)
        supervised_read(&run);

    const uint64_t *newest = &run.shown_at[run.shown - 1];
    uint64_t step = (newest[0] - newest[-TIMED_STEPS]) / TIMED_STEPS;
    samples_add(way == STANDBY ? &context->step_beside_standby : &context->step,
                ms_between(0, step));
    samples_add(&context->of[way].tokens_at_kill, run.prompt_tokens + run.shown);

    struct store_activity activity;
    must(store_peek(store, &activity));
    clock_sleep(step / 2);
    uint64_t now = clock_now();
    if (!activity.writer_alive || kill(activity.writer_pid, SIGKILL) != 0)
        give_up("the engine has no store");
    return now;
}

/* The first token that the next life computes, and so not one that it merely shows again. */
static void time_resuming(struct context *context, enum way way, uint64_t killed_at)
{
    for (int before = run.restored; run.restored == before || run.shown <= run.restored;)
        supervised_read(&run);
    struct store_activity activity;
    must(store_peek(store, &activity));
    if (activity.counters[COUNTER_TOOK_OVER] != (way == STANDBY))
        give_up("the engine came back in another way than by %s", way_names[way]);
    samples_add(&context->of[way].outage, ms_between(killed_at, run.shown_at[run.restored]));
    samples_add(&context->of[way].until_open,
                ms_between(killed_at, activity.counters[COUNTER_OPENED_AT_NS]));
}

/* At its best: started at once, and given the whole context as a prompt. */
static void time_recomputing(struct context *context, uint64_t killed_at)
{
    int tokens = run.prompt_tokens + run.shown;
    supervised_end(&run);
    supervised_start(&run, tokens, "--restarts=0", "--no-checkpoint");
    while (run.shown == 0)
        supervised_read(&run);
    samples_add(&context->of[RECOMPUTE].outage, ms_between(killed_at, run.shown_at[0]));
}

static void take_sample(struct context *context, enum way way, int prefilled)
{
    remove_store();
    int copy = open(store, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    copy_file(copy, prefilled);
    close(copy);

    supervised_start(&run, context->tokens - LEAD_TOKENS, run_options[way], NULL);
    uint64_t killed_at = decode_and_kill(context, way);
    if (way == RECOMPUTE)
        time_recomputing(context, killed_at);
    else
        time_resuming(context, way, killed_at);
    supervised_end(&run);
}

static void measure(struct context *context, int tokens, const char *name)
{
    context->tokens = tokens;
    int prefilled = prefill(context);
    for (uint64_t round = 0; round < ROUNDS; round++)
        for (enum way way = 0; way < WAYS; way++)
            if (way != RECOMPUTE || round < RECOMPUTING_ROUNDS)
                take_sample(context, way, prefilled);
    close(prefilled);
    remove_store();

    for (enum way way = 0; way < WAYS; way++) {
        report_note("killed at token %.0f", samples_median(&context->of[way].tokens_at_kill));
        report(figure_of(&context->of[way].outage, &context->step), "takeover.%s.%s", name,
               way_names[way]);
        if (way != RECOMPUTE)
            report(figure_of(&context->of[way].until_open, &context->step),
                   "takeover.%s.%s.opening", name, way_names[way]);
    }
    report(figure_of(&context->step_beside_standby, &context->step), "takeover.%s.followed", name);
}

void bench_takeover(void)
{
    store = store_path();
    if (!has_room(128 * MIB, 128 * MIB))
        return;
    setenv("CONCORDIA_SIZE", "128M", 0);
    supervised_check_model();
    measure(&contexts[0], SHORT_CONTEXT, "50");
    measure(&contexts[1], GROWTH * SHORT_CONTEXT, "500");
}
