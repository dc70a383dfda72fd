/* ckptctl pause and resume: holding the program that writes a store, and letting it go on. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/output.h"

static bool as_json, at_once;
static uint64_t grace_ns, timeout_ns = 60 * NS_PER_S;

static int report(const char *path, enum pause_state state)
{
    struct store_activity activity;
    int status = store_peek(path, &activity);
    if (status)
        return status;
    uint64_t epoch = activity.counters[COUNTER_SEALED_EPOCH];
    if (as_json)
        return print_json(json_pack("{ss si so}", "state", pause_name(state), "pid",
                                    activity.writer_pid, "sealed_epoch", json_count(epoch)));
    printf("Process %d is %s. The newest sealed epoch is %" PRIu64 ".\n", activity.writer_pid,
           pause_description(state), epoch);
    return CONCORDIA_OK;
}

static int ask(const char *path, bool paused)
{
    enum pause_state state;
    uint32_t grace_ms = (uint32_t)min_u64(grace_ns / NS_PER_MS, UINT32_MAX);
    int status = store_ask_for_pause(path, paused, grace_ms, clock_now() + timeout_ns, &state);
    return exit_code(status ? status : report(path, state));
}

static int pause_writer(char **operands)
{
    if (at_once && grace_ns)
        return usage_error(&pause_command, "--now cannot go with --grace");
    if (!at_once && !grace_ns)
        grace_ns = NS_PER_S;
    return ask(operands[0], true);
}

static int resume_writer(char **operands)
{
    return ask(operands[0], false);
}

#define COMMON_OPTIONS                                                                     \
    {"timeout", &seconds_type, &timeout_ns, "wait this long for an answer (default: 60)"}, \
        JSON_OPTION(&as_json)

const struct command pause_command = {
    .name = "pause",
    .summary = "hold the program that writes a store",
    .description =
        "Holds the program's CUDA calls, and lets the work that it has queued finish. At that\n"
        "boundary, automatic mode takes a commit. Kernels that outlast the grace period are\n"
        "held where they stand. The program must run under the preload library.",
    .options =
        (const struct command_option[]){
            {"grace", &seconds_type, &grace_ns, "how long queued work may run on (default: 1)"},
            {"now", &switch_type, &at_once, "hold kernels with no grace period"},
            COMMON_OPTIONS,
            {0},
        },
    .operands = OPERANDS_STORE,
    .run = pause_writer,
};

const struct command resume_command = {
    .name = "resume",
    .summary = "let a paused program go on",
    .description = "Releases the kernels and the CUDA calls that `ckptctl pause` has held.",
    .options = (const struct command_option[]){COMMON_OPTIONS, {0}},
    .operands = OPERANDS_STORE,
    .run = resume_writer,
};
