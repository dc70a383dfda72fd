/* How long a KV cache takes to come back from the log, against the copy engine. */
#include "base/clock.h"
#include "base/hash.h"
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/kv.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

/* Leaves the cache's bytes in `copy`. */
static uint64_t digest(const struct kv *kv, struct pinned copy)
{
    CU(cuMemcpyDtoHAsync(copy.host, kv->memory, kv->bytes, gpu.stream));
    CU(cuStreamSynchronize(gpu.stream));
    return hash64(copy.host, kv->bytes, 0);
}

/* A commit for each token, as decoding leaves a log. */
static void log_every_token(struct kv *kv)
{
    kv_start(kv, "inline", CONCORDIA_TRACK_DECLARED);
    for (uint64_t i = 0; i < kv->tokens; i++) {
        kv_write(kv);
        kv_commit(kv);
    }
    kv_close(kv);
}

static void measure(uint64_t tokens, bool is_contiguous, const char *name)
{
    struct kv kv = kv_of_tokens(tokens);
    kv.is_contiguous = is_contiguous;
    kv.is_logged_in_full = true;
    if (!has_device_room(kv_capacity(&kv, CONCORDIA_TRACK_DECLARED), kv.bytes, kv.bytes))
        return;
    kv_allocate(&kv);
    struct pinned copy = gpu_pinned(kv.bytes);
    log_every_token(&kv);
    uint64_t logged = digest(&kv, copy);

    struct samples copies = {0}, restores = {0}, with_open = {0};
    for (struct rounds rounds = rounds_within(5, 15, 5); rounds_go_on(&rounds);) {
        uint64_t start = clock_now();
        CU(cuMemcpyHtoDAsync(kv.memory, copy.host, kv.bytes, gpu.stream));
        CU(cuStreamSynchronize(gpu.stream));
        samples_add(&copies, gb_per_s_since(start, kv.bytes));

        gpu_fill(kv.memory, kv.bytes, rounds.done);
        CU(cuStreamSynchronize(gpu.stream));
        start = clock_now();
        kv_open(&kv, "auto", CONCORDIA_TRACK_DECLARED, 0);
        uint64_t opened = clock_now();
        must_succeed(concordia_restore(kv.store, gpu.stream, NULL));
        samples_add(&restores, gb_per_s_since(opened, kv.bytes));
        samples_add(&with_open, gb_per_s_since(start, kv.bytes));
        kv_close(&kv);
        if (digest(&kv, copy) != logged)
            give_up("the restored bytes differ from those that were logged");
    }

    CU(cuMemFree(kv.memory));
    CU(cuMemFreeHost(copy.host));
    report(figure_of_pairs(&restores, &copies), "restore.%s", name);
    report(figure_of_pairs(&with_open, &copies), "restore.%s.opening", name);
}

/* Two sizes, to tell what every restore costs from what each byte does. */
void bench_restore(void)
{
    gpu_open(embedded_bench_cu);
    measure(scaled(4096, 32), false, "layered");
    measure(scaled(4096, 32), true, "contiguous");
    measure(scaled(128, 8), false, "small");
}
