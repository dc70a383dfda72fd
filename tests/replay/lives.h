/* The lives of a program that never calls the API, each a child of the test. */
#ifndef TESTS_REPLAY_LIVES_H
#define TESTS_REPLAY_LIVES_H

#include <signal.h>
#include <sysexits.h>

#include "tests/trace/harness.h"

#define WORDS 8 /* that a kernel works on */
#define BYTES (WORDS * sizeof(uint32_t))
#define KILLED (-SIGKILL)
#define TO_THE_END 0

typedef void program(void);

/* Runs it until it has told `crash_after` values. Returns as reap does. See expect_said. */
int live(program *run, unsigned crash_after);

/* Whether this life has a store to replay. A program may ask, to misbehave in one life only. */
bool is_restart(void);

/* ---- For programs ---- */

/* The program's output. */
void tell(uint64_t value);
void tell_bytes(const void *bytes, size_t length);
void tell_memory(CUdeviceptr address, size_t bytes);

/* A kernel of kernels.ptx, on WORDS threads. */
void run_kernel(const char *name, CUstream stream, CUdeviceptr out, CUdeviceptr in, uint32_t word);
CUdeviceptr uploaded(size_t bytes, uint64_t seed);
void *pinned(size_t bytes);

/* ---- For tests ---- */

struct output {
    unsigned count;
    uint64_t digest;
};

struct output last_output(void);
uint64_t counted(enum counter counter);

/* Runs it with automatic mode off. */
struct output output_alone(program *run);
void expect_output(struct output expected);

/* Killed early, midway, late and while it replays, it says the same and runs no kernel twice. */
void expect_resumable(program *run);

/* Killed midway, its next life stops with these words, and the one after that starts cold. */
void expect_stopped(program *run, const char *words);

/* Its first life says why it cannot be replayed, and its second starts cold. */
void expect_refused(program *run, const char *why);

#endif
