#include "tests/replay/lives.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/hash.h"

static struct output *output; /* shared with the lives */
static unsigned crash_point;
static bool had_store;

int live(program *run, unsigned crash_after)
{
    if (!output)
        output =
            mmap(NULL, sizeof *output, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(output != MAP_FAILED);
    *output = (struct output){0};
    crash_point = crash_after;
    had_store = access(scratch_path(STORE), F_OK) == 0;
    setenv("CONCORDIA_EVERY", "1", 0);
    setenv("CONCORDIA_SIZE", "32M", 0);
    keep_messages();
    fflush(NULL);
    pid_t id = fork();
    if (id != 0)
        return reap(id);
    gpu_start_aloud();
    run();
    exit(EXIT_SUCCESS);
}

bool is_restart(void)
{
    return had_store;
}

void tell(uint64_t value)
{
    output->digest = hash64(&value, sizeof value, output->digest);
    if (++output->count == crash_point)
        raise(SIGKILL);
}

void tell_bytes(const void *bytes, size_t length)
{
    tell(hash64(bytes, length, 0));
}

void tell_memory(CUdeviceptr address, size_t bytes)
{
    tell_bytes(download(address, bytes), bytes);
}

void run_kernel(const char *name, CUstream stream, CUdeviceptr out, CUdeviceptr in, uint32_t word)
{
    CU(cuLaunchKernel(kernel(name), 1, 1, 1, WORDS, 1, 1, 0, stream, ARGUMENTS(&out, &in, &word),
                      NULL));
}

CUdeviceptr uploaded(size_t bytes, uint64_t seed)
{
    CUdeviceptr address;
    void *contents = malloc(bytes);
    fill_random(contents, bytes, &seed);
    CU(cuMemAlloc(&address, bytes));
    CU(cuMemcpyHtoDAsync(address, contents, bytes, gpu.stream));
    CU(cuStreamSynchronize(gpu.stream));
    free(contents);
    return address;
}

void *pinned(size_t bytes)
{
    void *host;
    CU(cuMemAllocHost(&host, bytes));
    return memset(host, 0, bytes);
}

struct output last_output(void)
{
    return *output;
}

uint64_t counted(enum counter counter)
{
    return activity_of(STORE).counters[counter];
}

static void expect_end(program *run, unsigned crash_after, int expected)
{
    char said[2000] = "";
    int end = live(run, crash_after);
    ck_assert_int_ge(pread(STDERR_FILENO, said, sizeof said - 1, 0), 0);
    ck_assert_msg(end == expected, "it ended with %d, not %d, and said: %s", end, expected, said);
}

struct output output_alone(program *run)
{
    setenv("CONCORDIA_AUTO", "0", 1);
    expect_end(run, TO_THE_END, 0);
    unsetenv("CONCORDIA_AUTO");
    return last_output();
}

void expect_output(struct output expected)
{
    ck_assert_uint_eq(output->count, expected.count);
    ck_assert_uint_eq(output->digest, expected.digest);
}

static uint64_t launches_so_far(void)
{
    return counted(COUNTER_LAUNCHES_SKIPPED) + counted(COUNTER_LAUNCHES_RUN);
}

void expect_resumable(program *run)
{
    struct output expected = output_alone(run);
    unsigned count = expected.count;
    ck_assert_uint_ge(count, 6);
    expect_end(run, 2, KILLED);
    expect_said(NULL, 0);
    uint64_t launches = launches_so_far();

    const unsigned crashes[] = {count / 2, 1, count - 1, TO_THE_END};
    for (size_t i = 0; i < COUNT_OF(crashes); i++) {
        expect_end(run, crashes[i], crashes[i] ? KILLED : 0);
        if (crashes[i] == 1)
            continue;
        expect_said("resumed at step", 1);
        expect_said(NULL, 1);
        ck_assert_uint_eq(counted(COUNTER_LAUNCHES_SKIPPED), launches);
        launches = launches_so_far();
    }
    ck_assert_uint_gt(counted(COUNTER_LAUNCHES_SKIPPED), 0);
    expect_output(expected);
}

static void expect_cold_run(program *run)
{
    expect_end(run, TO_THE_END, 0);
    struct output found = last_output();
    ck_assert_uint_eq(counted(COUNTER_REPLAYED_CALLS), 0);
    ck_assert_uint_eq(counted(COUNTER_OPENED_EPOCH), 0);
    struct output expected = output_alone(run);
    ck_assert_uint_eq(found.digest, expected.digest);
}

void expect_stopped(program *run, const char *words)
{
    expect_end(run, 4, KILLED);
    expect_said(NULL, 0);
    expect_end(run, TO_THE_END, EX_TEMPFAIL);
    expect_said(words, 1);
    expect_said(NULL, 1);
    ck_assert_uint_le(last_output().count, 4);
    ck_assert_uint_eq(activity_of(STORE).note.ending, ENDING_DIVERGED);
    expect_cold_run(run);
}

void expect_refused(program *run, const char *why)
{
    expect_end(run, 4, KILLED);
    expect_said("cannot be replayed", 1);
    struct store_activity store = activity_of(STORE);
    ck_assert_msg(strstr(store.note.why, why), "the reason is: %s", store.note.why);

    /* The note only explains. */
    OK(run_note_write(scratch_path(STORE), ENDING_NONE, ""));
    expect_end(run, 4, KILLED);
    expect_said("starting cold: the last run left no call journal", 1);
    expect_end(run, 4, KILLED);
    expect_said("starting cold: the last run cannot be replayed", 1);
    expect_cold_run(run);
}
