#include "tools/bench/device/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define LARGE_MODEL_BYTES (18 * GIB)
#define TURN_STEPS 4 /* of which a stop lengthens one, and so not the median */

/* These are not timed. `auto` ends its first trial in them, unless it is close. */
#define WARM_UP_STEPS 16
#define UNREPORTED_STEPS 2 /* by the engine: the prompt's, and the first of decoding */

static bool is_large(void)
{
    return scaled(!gpu.is_softgpu, false);
}

const char *engine_random_model(void)
{
    return is_large() ? "8b" : scaled(true, false) ? "small" : "tiny";
}

/* On softgpu a step's time grows with the batch. */
static uint64_t token_count(int batch)
{
    return scaled(WARM_UP_STEPS + (is_large() || batch > 4 ? 48 : 96), 4);
}

static uint64_t store_bytes(int batch)
{
    return scaled(32 * MIB, 16 * MIB) +
           2 * token_count(batch) * batch * (is_large() ? 128 * KIB : 12 * KIB);
}

bool engine_has_room(int batch)
{
    size_t memory;
    CU(cuDeviceTotalMem(&memory, gpu.device));
    if (!is_large() || memory >= LARGE_MODEL_BYTES)
        return has_room(store_bytes(batch) * (gpu.is_softgpu ? ENGINES_MAX - 1 : 1), 0);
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

static _Noreturn void become_engine(const struct engine *engine)
{
    struct engine_job job = engine->job;
    char requests[32], tokens[32], path[48], size[32];
    snprintf(requests, sizeof requests, "--requests=%d", job.batch);
    snprintf(tokens, sizeof tokens, "--tokens=%lu", token_count(job.batch));
    snprintf(path, sizeof path, "--report=/proc/self/fd/%d", engine->figures);
    snprintf(size, sizeof size, "%lu", store_bytes(job.batch));
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* or it might stay stopped for ever */
    setenv("CONCORDIA_STORE", engine->store, 1);
    if (gpu.is_softgpu)
        setenv("CONCORDIA_IDLE_MS", "100000", 1); /* others' turns are not idleness */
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
    if (waitpid(engine, &status, 0) != engine)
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

static void add_turn(const json_t *steps, const json_t *kernels, size_t first,
                     struct engine_outcome *outcome)
{
    struct samples step_ms = {0}, kernel_ms = {0}, rest_ms = {0};
    for (size_t i = first; i < min_u64(first + TURN_STEPS, json_array_size(steps)); i++) {
        double step = 1000 * json_number_value(json_array_get(steps, i));
        double kernel = 1000 * json_number_value(json_array_get(kernels, i));
        samples_add(&step_ms, step);
        samples_add(&kernel_ms, kernel);
        samples_add(&rest_ms, step - kernel);
    }
    samples_add(&outcome->step_ms, samples_median(&step_ms));
    samples_add(&outcome->kernel_ms, samples_median(&kernel_ms));
    samples_add(&outcome->rest_ms, samples_median(&rest_ms));
}

static void read_figures(int fd, struct engine_outcome *outcome)
{
    json_error_t error;
    json_t *figures = json_loadfd(fd, 0, &error);
    if (!figures)
        give_up("cannot read the engine's report: %s", error.text);
    const json_t *steps = json_object_get(figures, "step_seconds");
    for (size_t i = scaled(WARM_UP_STEPS - UNREPORTED_STEPS, 0); i < json_array_size(steps);
         i += TURN_STEPS)
        add_turn(steps, json_object_get(figures, "kernel_seconds"), i, outcome);
    if (outcome->step_ms.count == 0)
        give_up("the engine's report has no step of decoding");
    outcome->steps = (uint64_t)json_integer_value(json_object_get(figures, "steps"));
    json_decref(figures);
}

static void read_counters(const struct engine *engine, struct engine_outcome *run)
{
    struct engine_job job = engine->job;
    struct store_activity store;
    must(store_peek(engine->store, &store));
    memcpy(run->counters, store.counters, sizeof run->counters);
    if (run->counters[COUNTER_SEALED] != run->steps)
        give_up("the engine sealed %lu of %lu steps", run->counters[COUNTER_SEALED], run->steps);
    if ((run->counters[COUNTER_MODULES_REWRITTEN] > 0) != job.rewritten)
        give_up("the engine's kernels were %srewritten", job.rewritten ? "not " : "");
    /* The first commit hashes everything. */
    if (job.rewritten && run->counters[COUNTER_TRACED_EPOCHS] < run->steps - 1)
        give_up("the engine's writes were not traced: %s", store.opaque_reason);
}

void engine_start(struct engine *engine, struct engine_job job, unsigned number)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        give_up("cannot create a pipe: %m");
    *engine = (struct engine){job, .output = ends[0], .transcript = new_file(),
                              .messages = new_file(), .figures = new_file()};
    snprintf(engine->store, sizeof engine->store, "%s.%u", store_path(), number);
    engine->pid = fork();
    if (engine->pid < 0)
        give_up("cannot run the engine: %m");
    if (engine->pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(engine->messages, STDERR_FILENO);
        become_engine(engine);
    }
    close(ends[1]);
}

/* False: there is no more. The first token has no space before it. */
static bool read_output(struct engine *engine)
{
    char chunk[4096];
    ssize_t length = TEMP_FAILURE_RETRY(read(engine->output, chunk, sizeof chunk));
    if (length < 0 || write(engine->transcript, chunk, (size_t)length) != length)
        give_up("cannot keep the engine's output: %m");
    for (ssize_t i = 0; i < length; i++)
        engine->tokens += chunk[i] == ' ' || engine->tokens == 0;
    return length > 0;
}

bool engine_take_turn(struct engine *engine)
{
    kill(engine->pid, SIGCONT);
    for (unsigned turn = engine->tokens / TURN_STEPS; engine->tokens / TURN_STEPS == turn;)
        if (!read_output(engine))
            return false;
    kill(engine->pid, SIGSTOP);
    return true;
}

void engine_finish(struct engine *engine, struct engine_outcome *outcome)
{
    kill(engine->pid, SIGCONT);
    while (read_output(engine))
        continue;
    await_engine(engine->pid, engine->messages);
    outcome->output_digest = digest_of(engine->transcript);
    read_figures(engine->figures, outcome);
    if (engine->job.executor) {
        read_counters(engine, outcome);
        unlink(engine->store);
    }
    close(engine->output);
    close(engine->transcript);
    close(engine->messages);
    close(engine->figures);
}
