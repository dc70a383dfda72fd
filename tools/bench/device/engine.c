#include "tools/bench/device/engine.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define LARGE_MODEL_BYTES (18 * GIB)
#define WARM_UP_STEPS 16

static bool is_large(void)
{
    return scaled(!gpu.is_softgpu, false);
}

const char *engine_random_model(void)
{
    return is_large() ? "8b" : scaled(true, false) ? "small" : "tiny";
}

/* On softgpu a step's time grows with the batch, and many short runs resolve more than a few long.
 */
static uint64_t token_count(int batch)
{
    return is_large() ? 48 : scaled(batch <= 4 ? 24 : batch <= 16 ? 12 : 6, 4);
}

/* Steps before those, which are not timed. `auto` ends its first trial in them, unless it is close.
 */
static uint64_t warm_up_count(struct engine_job job)
{
    return job.traced ? 0 : scaled(WARM_UP_STEPS, 0);
}

static uint64_t store_bytes(int batch)
{
    return scaled(64 * MIB, 16 * MIB) +
           (is_large() ? 2 * (WARM_UP_STEPS + token_count(batch)) * batch * 128 * KIB : 0);
}

bool engine_has_room(int batch)
{
    size_t memory;
    CU(cuDeviceTotalMem(&memory, gpu.device));
    if (!is_large() || memory >= LARGE_MODEL_BYTES)
        return has_room(store_bytes(batch), 0);
    skip("an 8B model needs %lu GiB on the device", LARGE_MODEL_BYTES / GIB);
    return false;
}

static int new_file(void)
{
    int fd = memfd_create("engine", 0);
    if (fd < 0)
        give_up("cannot create a memfd: %m");
    return fd;
}

static _Noreturn void become_engine(struct engine_job job, int figures)
{
    char requests[32], tokens[32], path[48], size[32];
    snprintf(requests, sizeof requests, "--requests=%d", job.batch);
    snprintf(tokens, sizeof tokens, "--tokens=%lu", warm_up_count(job) + token_count(job.batch));
    snprintf(path, sizeof path, "--report=/proc/self/fd/%d", figures);
    snprintf(size, sizeof size, "%lu", store_bytes(job.batch));
    setenv("CONCORDIA_SIZE", size, 1);
    setenv("CONCORDIA_TRACE", job.rewritten ? "auto" : "off", 1);
    if (job.executor)
        setenv("CONCORDIA_EXECUTOR", job.executor, 1);
    else
        unsetenv("LD_PRELOAD");
    const char *mode = !job.executor ? "--no-checkpoint" : job.traced ? "--traced" : NULL;
    const char *argv[] = {program_operand(OPERAND_ENGINE),
                          "--random",
                          engine_random_model(),
                          "--prompt=A",
                          "--ids",
                          requests,
                          tokens,
                          path,
                          mode,
                          NULL};
    execv(argv[0], (char *const *)argv);
    dprintf(STDERR_FILENO, "%m\n");
    _exit(EXIT_FAILURE);
}

static void await_engine(pid_t engine, int messages)
{
    int status;
    if (engine < 0 || waitpid(engine, &status, 0) != engine)
        give_up("cannot run the engine: %m");
    if (status == 0)
        return;
    char text[400] = "";
    if (pread(messages, text, sizeof text - 1, 0) > 0)
        for (char *end; (end = strchr(text, '\n'));)
            *end = ' ';
    give_up("the engine ended with wait status %#x: %s", (unsigned)status, text);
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

static void read_figures(int fd, uint64_t warm_up, struct engine_run *run)
{
    json_error_t error;
    json_t *figures = json_loadfd(fd, 0, &error);
    if (!figures)
        give_up("cannot read the engine's report: %s", error.text);
    const json_t *steps = json_object_get(figures, "step_seconds");
    const json_t *kernels = json_object_get(figures, "kernel_seconds");
    struct samples step_ms = {0}, kernel_ms = {0}, rest_ms = {0};
    for (size_t i = warm_up; i < json_array_size(steps); i++) {
        double step = 1000 * json_number_value(json_array_get(steps, i));
        double kernel = 1000 * json_number_value(json_array_get(kernels, i));
        samples_add(&step_ms, step);
        samples_add(&kernel_ms, kernel);
        samples_add(&rest_ms, step - kernel);
    }
    if (step_ms.count == 0)
        give_up("the engine's report has no step of decoding");
    run->step_ms = samples_median(&step_ms);
    run->kernel_ms = samples_median(&kernel_ms);
    run->rest_ms = samples_median(&rest_ms);
    run->steps = (uint64_t)json_integer_value(json_object_get(figures, "steps"));
    json_decref(figures);
}

static void read_counters(struct engine_job job, struct engine_run *run)
{
    struct store_activity store;
    must(store_peek(store_path(), &store));
    memcpy(run->counters, store.counters, sizeof run->counters);
    if (run->counters[COUNTER_SEALED] != run->steps)
        give_up("the engine sealed %lu of %lu steps", run->counters[COUNTER_SEALED], run->steps);
    if ((run->counters[COUNTER_MODULES_REWRITTEN] > 0) != job.rewritten)
        give_up("the engine's kernels were %srewritten", job.rewritten ? "not " : "");
    /* The first commit hashes everything. */
    if (job.rewritten && run->counters[COUNTER_TRACED_EPOCHS] < run->steps - 1)
        give_up("the engine's writes were not traced: %s", store.opaque_reason);
}

struct engine_run engine_run(struct engine_job job)
{
    if (unlink(store_path()) != 0 && errno != ENOENT)
        give_up("cannot remove %s: %m", store_path());
    int output = new_file(), messages = new_file(), figures = new_file();
    pid_t engine = fork();
    if (engine == 0) {
        dup2(output, STDOUT_FILENO);
        dup2(messages, STDERR_FILENO);
        become_engine(job, figures);
    }
    await_engine(engine, messages);

    struct engine_run run = {.output_digest = digest_of(output)};
    read_figures(figures, warm_up_count(job), &run);
    if (job.executor)
        read_counters(job, &run);
    close(output);
    close(messages);
    close(figures);
    return run;
}
