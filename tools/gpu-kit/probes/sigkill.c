/*
 * Kills a process while its kernel writes records into a tmpfs file. Do the published records
 * survive, and how long does the GPU write on? This process never touches CUDA, so that it can
 * fork.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/files.h"
#include "tools/gpu-kit/probes/probes.h"

#define KILLS scaled(4, 2)
#define SLOTS 1024
#define RECORD_WORDS 256
#define WRITER_LIMIT (scaled(3, 30) * NS_PER_S)
#define QUIET (scaled(300, 50) * NS_PER_MS)

struct log {
    _Atomic uint32_t published;
    _Alignas(4096) uint32_t records[SLOTS][RECORD_WORDS];
};

/* A moment after the kill, and how far the GPU had got by then. */
struct moment {
    uint64_t after;
    uint32_t published;
};

struct aftermath {
    struct moment last_write, unlocked, reaped;
};

static _Noreturn void write_until_killed(struct log *log)
{
    gpu_open(embedded_probes_cu);
    CUdeviceptr address;
    CU(cuMemHostRegister(log, sizeof *log, CU_MEMHOSTREGISTER_DEVICEMAP));
    CU(cuMemHostGetDevicePointer(&address, log, 0));
    CU(gpu_launch(
        gpu_kernel("write_records"), gpu.stream, (struct shape){1, RECORD_WORDS, 0},
        ARGUMENTS(address, address + offsetof(struct log, records), SLOTS, WRITER_LIMIT)));
    CU(cuStreamSynchronize(gpu.stream));
    give_up("the writer was not killed in time");
}

/* Its end of the pipe closes when its files do, which is when a store's lock would be free. */
static pid_t start_writer(struct log *log, int *lifeline)
{
    int ends[2];
    pid_t writer = pipe2(ends, O_NONBLOCK) == 0 ? fork() : -1;
    if (writer < 0)
        give_up("cannot start a writer: %m");
    if (writer == 0)
        write_until_killed(log);
    close(ends[1]);
    *lifeline = ends[0];
    while (log->published < scaled(2 * SLOTS, 4)) {
        if (waitpid(writer, NULL, WNOHANG) != 0)
            give_up("the writer ended by itself");
        clock_sleep(NS_PER_MS);
    }
    return writer;
}

static struct aftermath kill_and_watch(pid_t writer, int lifeline, struct log *log)
{
    struct aftermath seen = {.last_write.published = log->published};
    uint64_t killed_at = clock_now();
    kill(writer, SIGKILL);
    for (;;) {
        char byte;
        bool unlocked = !seen.unlocked.after && read(lifeline, &byte, 1) == 0;
        bool reaped = !seen.reaped.after && waitpid(writer, NULL, WNOHANG) == writer;
        struct moment now = {clock_now() - killed_at, log->published};
        if (unlocked)
            seen.unlocked = now;
        if (reaped)
            seen.reaped = now;
        if (now.published != seen.last_write.published)
            seen.last_write = now;
        if (seen.reaped.after && seen.unlocked.after &&
            now.after > max_u64(seen.reaped.after, seen.last_write.after) + QUIET)
            return seen;
        clock_sleep(20 * NS_PER_US);
    }
}

/* All but the slot that the next, unpublished record may have torn. */
static uint64_t count_damaged(const struct log *log)
{
    uint64_t damaged = 0;
    for (uint32_t n = log->published; n > 0 && log->published - n < SLOTS - 1; n--) {
        bool whole = true;
        for (size_t i = 0; i < RECORD_WORDS; i++)
            whole &= log->records[n % SLOTS][i] == n;
        damaged += !whole;
    }
    return damaged;
}

static double in_ms(struct moment moment)
{
    return (double)moment.after / (double)NS_PER_MS;
}

void probe_sigkill(void)
{
    printf("Times in ms after SIGKILL, and the records that the GPU published later than that.\n"
           "  %10s %10s  %12s %9s  %12s %9s %9s\n",
           "records", "last write", "files closed", "later", "process gone", "later", "damaged");
    for (uint64_t i = 0; i < KILLS; i++) {
        int fd, lifeline;
        must(nameless_file("/dev/shm", sizeof(struct log), &fd));
        struct log *log = mmap(NULL, sizeof *log, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (log == MAP_FAILED)
            give_up("cannot map a file: %m");
        pid_t writer = start_writer(log, &lifeline);
        struct aftermath seen = kill_and_watch(writer, lifeline, log);

        uint32_t total = log->published;
        uint64_t damaged = count_damaged(log);
        printf("  %10u %10.2f  %12.2f %9u  %12.2f %9u %9lu\n", total, in_ms(seen.last_write),
               in_ms(seen.unlocked), total - seen.unlocked.published, in_ms(seen.reaped),
               total - seen.reaped.published, damaged);
        if (damaged)
            give_up("a published record did not survive the kill");
        if (total != seen.reaped.published)
            give_up("the GPU wrote after its process was gone");
        munmap(log, sizeof *log);
        close(lifeline);
        close(fd);
    }
}
