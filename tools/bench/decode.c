/* The example engine's decoding speed without Concordia, and with a commit for each token. */
#include <errno.h>
#include <jansson.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/bench/benchmarks.h"
#include "tools/bench/kv.h"
#include "tools/bench/rig/figures.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"

#define MODEL (scaled(true, false) ? "8b" : "tiny")
#define TOKENS (scaled(true, false) ? "128" : "8")
#define ROUNDS scaled(3, 1)
#define TIME_FOR_ROUNDS (30 * NS_PER_S) /* none begins later */

struct runs {
    struct samples steps_per_s;
    json_t *report; /* the last one's */
    uint64_t output_digest;
};

static char *preload; /* LD_PRELOAD as we were started with it, or NULL */

static void set_variable(const char *name, const char *value)
{
    if (value ? setenv(name, value, 1) : unsetenv(name))
        give_up("cannot set %s: %m", name);
}

static void spawn_and_wait(char *const argv[], int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t engine;
    int status;
    errno = posix_spawn(&engine, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (errno || waitpid(engine, &status, 0) != engine)
        give_up("cannot run %s: %m", argv[0]);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != 0)
        give_up("%s failed, with wait status %#x", argv[0], (unsigned)status);
}

static uint64_t digest_of(int fd)
{
    char chunk[4096];
    uint64_t digest = 0;
    ssize_t length;
    for (off_t at = 0; (length = pread(fd, chunk, sizeof chunk, at)) > 0; at += length)
        digest = hash64(chunk, (size_t)length, digest);
    return digest;
}

static double figure(const struct runs *runs, const char *key)
{
    const json_t *value = json_object_get(runs->report, key);
    if (!json_is_number(value))
        give_up("the engine's report lacks %s", key);
    return json_number_value(value);
}

/* With no executor, the engine runs without checkpoints and without the preload library. */
static void run_engine(const char *requests, const char *executor, struct runs *runs)
{
    const char *store = getenv("CONCORDIA_STORE");
    if (!store)
        give_up("CONCORDIA_STORE is not set: run this under `ckptctl run`");
    if (unlink(store) != 0 && errno != ENOENT)
        give_up("cannot remove %s: %m", store);
    set_variable("CONCORDIA_EXECUTOR", executor);
    set_variable("LD_PRELOAD", executor ? preload : NULL);

    int output = memfd_create("output", MFD_CLOEXEC), report = memfd_create("report", 0);
    if (output < 0 || report < 0)
        give_up("cannot create a memfd: %m");
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", report);
    const char *argv[] = {program_operand(),
                          "--random",
                          MODEL,
                          "--requests",
                          requests,
                          "--tokens",
                          TOKENS,
                          "--report",
                          path,
                          "--ids",
                          executor ? NULL : "--no-checkpoint",
                          NULL};
    spawn_and_wait((char *const *)argv, output);

    json_error_t error;
    json_decref(runs->report);
    runs->report = json_load_file(path, 0, &error);
    if (!runs->report)
        give_up("cannot read the engine's report: %s", error.text);
    runs->output_digest = digest_of(output);
    close(output);
    close(report);

    samples_add(&runs->steps_per_s, figure(runs, "decode_steps") / figure(runs, "decode_seconds"));
    if (executor &&
        figure(runs, "resident_commits") + figure(runs, "inline_commits") < figure(runs, "steps"))
        give_up("the engine did not commit at every step");
}

static void print_counters(const struct runs *runs)
{
    double tokens = figure(runs, "tokens_processed");
    printf("    %s logged for each token, whose state is %s; %.0f resident and %.0f inline "
           "commits;\n    %.0f launches; left %.0f times parked, %.0f swapped, %.0f idle, %.0f at "
           "its lifetime, %.0f by the watchdog\n",
           size_text((uint64_t)(figure(runs, "logged_bytes") / tokens)).text,
           size_text((uint64_t)(figure(runs, "state_bytes") / tokens)).text,
           figure(runs, "resident_commits"), figure(runs, "inline_commits"),
           figure(runs, "executor_launches"), figure(runs, "exits_parked"),
           figure(runs, "exits_swapped"), figure(runs, "exits_idle"),
           figure(runs, "exits_lifetime"), figure(runs, "exits_watchdog"));
}

static void measure(const char *requests)
{
    struct runs plain = {0}, protected[EXECUTORS] = {0};
    uint64_t end = clock_now() + TIME_FOR_ROUNDS, rounds = 0;
    do {
        run_engine(requests, NULL, &plain);
        for (size_t i = 0; i < EXECUTORS; i++) {
            run_engine(requests, executors[i], &protected[i]);
            if (protected[i].output_digest != plain.output_digest)
                give_up("with the %s executor the engine gave other tokens", executors[i]);
        }
    } while (++rounds < ROUNDS && clock_now() < end);

    table_begin("the same engine without Concordia",
                "Decoding %s tokens with the random %s model; requests: %s; runs of each: %lu",
                TOKENS, MODEL, requests, rounds);
    for (size_t i = 0; i < EXECUTORS; i++) {
        table_row(&protected[i].steps_per_s, &plain.steps_per_s, "steps/s",
                  "%s: each step waits for its seal", executors[i]);
        print_counters(&protected[i]);
        json_decref(protected[i].report);
    }
    json_decref(plain.report);
}

void bench_decode(void)
{
    gpu_identify();
    const char *inherited = getenv("LD_PRELOAD");
    preload = inherited ? strdup(inherited) : NULL;
    measure("1");
    measure("8");
}
