#include "tools/ckptctl/bench/catalogue.h"

#include "base/util.h"

/* clang-format off */
#define NO_GOAL {{0}}
#define GOAL(...) {{__VA_ARGS__}}

#define DECODE "A step of decoding with its commit, with the kernels as they are", "no Concordia"
#define DECODE_ROWS(batch) \
    {"decode.auto." batch, DECODE, "batch " batch ", auto", "ms", \
     {{RATIO_AT_MOST, 1.02, "softgpu"}, {RATIO_AT_MOST, 1.01, "GPU"}}}, \
    {"decode.resident." batch, DECODE, "batch " batch ", resident", "ms", NO_GOAL}, \
    {"decode.inline." batch, DECODE, "batch " batch ", inline", "ms", NO_GOAL}
static const struct row decode[] = {
    DECODE_ROWS("1"), DECODE_ROWS("4"), DECODE_ROWS("16"), DECODE_ROWS("64"),
};

#define DELTA "Finding and sealing one changed page of 256 MiB", "a copy to the host and memcmp"
static const struct row delta[] = {
    {"delta.declared", DELTA, "declared", "us", GOAL(RATIO_AT_MOST, 0.001, "GPU")},
    {"delta.traced", DELTA, "traced", "us", GOAL(RATIO_AT_MOST, 0.001, "GPU")},
    {"delta.hashed", DELTA, "hashed", "us", NO_GOAL},
    {"delta.shadow", DELTA, "shadow", "us", NO_GOAL},
    {"delta.hashed.bandwidth", "Hashing those 256 MiB", "a kernel that only reads", "the whole commit, as a rate", "GB/s",
     GOAL(RATIO_AT_LEAST, 0.8, "GPU")},
};

#define GROWTH "Sealing one token of a larger region", "the same in 64 MiB"
static const struct row growth[] = {
    {"growth.declared.10", GROWTH, "declared, 640 MiB", "us", GOAL(RATIO_AT_MOST, 1.1, NULL)},
    {"growth.declared.100", GROWTH, "declared, 6,400 MiB", "us", GOAL(RATIO_AT_MOST, 1.1, NULL)},
    {"growth.traced.10", GROWTH, "traced, 640 MiB", "us", NO_GOAL},
    {"growth.traced.100", GROWTH, "traced, 6,400 MiB", "us", NO_GOAL},
    {"growth.hashed.10", GROWTH, "hashed, 640 MiB", "us", NO_GOAL},
    {"growth.hashed.100", GROWTH, "hashed, 6,400 MiB", "us", NO_GOAL},
    {"growth.shadow.10", GROWTH, "shadow, 640 MiB", "us", NO_GOAL},
    {"growth.shadow.100", GROWTH, "shadow, 6,400 MiB", "us", NO_GOAL},
};

#define TASKS "A task that adds one to a counter", "a kernel launch"
static const struct row tasks[] = {
    {"tasks.submit", TASKS, "submit", "ns", GOAL(VALUE_AT_MOST, 50, NULL)},
    {"tasks.round_trip", TASKS, "submit and wait", "us",
     {{RATIO_AT_MOST, 1, NULL}, {VALUE_AT_MOST, 5, "H100"}}},
    {"tasks.burst", TASKS, "each of a burst of 32", "us", NO_GOAL},
};

#define SWAP "Gaps between tasks while an operator is replaced", "undisturbed tasks"
static const struct row swap[] = {
    {"swap.longest_gap", SWAP, "the longest", "ms", GOAL(VALUE_AT_MOST, 1, NULL)},
    {"swap.handover", SWAP, "from the old code to the new", "ms", GOAL(VALUE_AT_MOST, 1, NULL)},
    {"swap.compile", "Meanwhile, on another thread", NULL, "compiling and swapping", "ms", NO_GOAL},
};

#define RESTORE "A verified restore", "a copy from pinned memory"
#define RESTORE_ROWS(name, label, goals) \
    {"restore." name, RESTORE, label, "GB/s", goals}, \
    {"restore." name ".opening", RESTORE, "the same, with opening the store", "GB/s", NO_GOAL}
static const struct row restore[] = {
    RESTORE_ROWS("layered", "512 MiB into 64 tensors", GOAL(RATIO_AT_LEAST, 0.8, NULL)),
    RESTORE_ROWS("contiguous", "512 MiB into one", GOAL(RATIO_AT_LEAST, 0.8, NULL)),
    RESTORE_ROWS("small", "16 MiB into 64 tensors", NO_GOAL),
};

#define INSTRUMENTED "A step's kernels, rewritten and marking their writes", "the originals"
static const struct row instrumented[] = {
    {"instrumented.1", INSTRUMENTED, "batch 1", "ms", GOAL(RATIO_AT_MOST, 1.03, NULL)},
    {"instrumented.16", INSTRUMENTED, "batch 16", "ms", GOAL(RATIO_AT_MOST, 1.03, NULL)},
};

#define LAUNCH "Queueing a launch under the preload library", "the driver's own function"
static const struct row launch[] = {
    {"launch.function", LAUNCH, "a CUfunction", "ns", NO_GOAL},
    {"launch.default_stream", LAUNCH, "the same, in the default stream", "ns", NO_GOAL},
    {"launch.kernel", LAUNCH, "a CUkernel", "ns", NO_GOAL},
};

#define CALL(life, title, name, label, unit) \
    {"replay." life "." name, title " a call", "automatic mode off", label, unit, NO_GOAL}
#define CALL_ROWS(life, title) \
    CALL(life, title, "launch", "a launch with three pointers", "ns"), \
    CALL(life, title, "update", "an update of such a graph node", "ns"), \
    CALL(life, title, "read_back", "a read-back of 8 bytes", "ns"), \
    CALL(life, title, "query", "an event query", "ns"), \
    CALL(life, title, "upload", "an upload", "ns/KiB")
static const struct row replay[] = {
    CALL_ROWS("recorded", "Recording"),
    CALL_ROWS("replayed", "Replaying"),
    CALL("replayed", "Replaying", "token", "the mean of a token like tinygrad's", "ns"),
};

#define COMMIT(tracker, executor, name, label) \
    {"commit." tracker "." executor "." name, "A commit of one token in 64 MiB", \
     "a copy to pinned memory", tracker ", " executor ": " label, "us", NO_GOAL}
#define COMMIT_ROWS(tracker, executor) \
    COMMIT(tracker, executor, "call", "the call"), \
    COMMIT(tracker, executor, "sealed", "until sealed"), \
    COMMIT(tracker, executor, "steady", "each of many")
static const struct row commit[] = {
    COMMIT_ROWS("declared", "resident"), COMMIT_ROWS("declared", "inline"),
    COMMIT_ROWS("traced", "resident"), COMMIT_ROWS("traced", "inline"),
    COMMIT_ROWS("hashed", "resident"), COMMIT_ROWS("hashed", "inline"),
    COMMIT_ROWS("shadow", "resident"), COMMIT_ROWS("shadow", "inline"),
};

#define GEMM(shape, size, name, label) \
    {"gemm." shape "." name, "A bfloat16 GEMM of " size, "the GEMM alone", label, "us", NO_GOAL}
#define GEMM_ROWS(shape, size) \
    GEMM(shape, size, "idle", "beside the idle resident executor"), \
    GEMM(shape, size, "resident", "with a token and a resident commit"), \
    GEMM(shape, size, "inline", "with a token and an inline commit")
static const struct row gemm[] = {
    GEMM_ROWS("square", "8192 x 8192 x 8192"),
    GEMM_ROWS("prefill", "14336 x 2048 x 4096"),
    GEMM_ROWS("decode", "14336 x 16 x 4096"),
};

#define TAKEOVER(tokens, name, label) \
    {"takeover." tokens "." name, "From a kill to the next token, at " tokens " tokens", \
     "an undisturbed step", label, "ms", NO_GOAL}
#define TAKEOVER_ROWS(tokens) \
    TAKEOVER(tokens, "standby", "a standby"), \
    TAKEOVER(tokens, "standby.opening", "of that, until it has the store"), \
    TAKEOVER(tokens, "restore", "a restart that restores"), \
    TAKEOVER(tokens, "restore.opening", "of that, until it has the store"), \
    TAKEOVER(tokens, "recompute", "a restart that recomputes"), \
    TAKEOVER(tokens, "followed", "no kill: a step with a standby")
static const struct row takeover[] = {TAKEOVER_ROWS("50"), TAKEOVER_ROWS("500")};

#define MEMORY "128 KiB commits from the host, on tmpfs"
static const struct row memory[] = {
    {"memory.overlapped", MEMORY, "memcpy", "16 in flight", "GB/s", GOAL(RATIO_AT_LEAST, 0.65, NULL)},
    {"memory.single", MEMORY, "memcpy", "waiting for each", "GB/s", GOAL(RATIO_AT_LEAST, 0.65, NULL)},
    {"memory.overlapped.lmdb", MEMORY, "LMDB", "16 in flight", "GB/s", GOAL(RATIO_AT_LEAST, 2, NULL)},
    {"memory.single.lmdb", MEMORY, "LMDB", "waiting for each", "GB/s", GOAL(RATIO_AT_LEAST, 2, NULL)},
};

#define DISK "128 KiB commits from the host, on a disk", "plain writes with as many syncs"
static const struct row disk[] = {
    {"disk.overlapped", DISK, "16 in flight", "GB/s", GOAL(RATIO_AT_LEAST, 0.8, NULL)},
    {"disk.single", DISK, "waiting for each", "GB/s", GOAL(RATIO_AT_LEAST, 0.8, NULL)},
};

static const struct row reading[] = {
    {"read.verified", "A verified read into the host", "memcpy", "256 MiB", "GB/s",
     GOAL(RATIO_AT_LEAST, 0.6, NULL)},
};

#define CHURN "Overwriting a half-full store 100 times"
static const struct row churn[] = {
    {"churn.amplification", CHURN, NULL, "bytes written for each committed", "B",
     GOAL(VALUE_AT_MOST, 2, NULL)},
    {"churn.memory", CHURN, "10 times", "private memory", "MB", GOAL(RATIO_AT_MOST, 1.1, NULL)},
};

#define OPENING "Opening a store"
static const struct row opening[] = {
    {"open.objects", OPENING, NULL, "a million objects", "s", GOAL(VALUE_AT_MOST, 1, NULL)},
    {"open.records", OPENING, NULL, "a million records", "s", GOAL(VALUE_AT_MOST, 1, NULL)},
    {"open.growth", OPENING, "a million records", "ten million", "s", GOAL(RATIO_AT_MOST, 12, NULL)},
};
/* clang-format on */

#define ROWS(rows) rows, COUNT_OF(rows)
#define PRELOADED (NEEDS_DEVICE | NEEDS_PRELOAD)

const struct bench_part bench_parts[] = {
    {"decode", PRELOADED | NEEDS_ENGINE, ROWS(decode)},
    {"delta", PRELOADED, ROWS(delta)},
    {"growth", PRELOADED, ROWS(growth)},
    {"tasks", NEEDS_DEVICE, ROWS(tasks)},
    {"swap", PRELOADED, ROWS(swap)},
    {"restore", PRELOADED, ROWS(restore)},
    {"instrumented", PRELOADED | NEEDS_ENGINE, ROWS(instrumented)},
    {"launch", PRELOADED, ROWS(launch)},
    {"replay", PRELOADED, ROWS(replay)},
    {"commit", PRELOADED | ON_REQUEST, ROWS(commit)},
    {"gemm", PRELOADED | ON_REQUEST, ROWS(gemm)},
    {"takeover", NEEDS_DEVICE | NEEDS_ENGINE | ON_REQUEST, ROWS(takeover)},
    {"memory", 0, ROWS(memory)},
    {"disk", NEEDS_DISK, ROWS(disk)},
    {"read", 0, ROWS(reading)},
    {"churn", 0, ROWS(churn)},
    {"open", 0, ROWS(opening)},
};

const size_t bench_part_count = COUNT_OF(bench_parts);
