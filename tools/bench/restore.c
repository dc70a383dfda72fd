/* How long a KV cache takes to come back from the log, against the copy engine. */
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/bench/benchmarks.h"
#include "tools/bench/kv.h"
#include "tools/bench/rig/figures.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"

#define ROUNDS scaled(5, 2)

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

static void measure(uint64_t tokens)
{
    struct kv kv;
    kv_allocate(&kv, tokens);
    struct pinned copy = gpu_pinned(kv.bytes);
    log_every_token(&kv);
    uint64_t logged = digest(&kv, copy);

    struct samples copies = {0}, restores = {0}, with_open = {0};
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now();
        CU(cuMemcpyHtoDAsync(kv.memory, copy.host, kv.bytes, gpu.stream));
        CU(cuStreamSynchronize(gpu.stream));
        samples_add(&copies, ms_since(start));

        gpu_fill(kv.memory, kv.bytes, round);
        CU(cuStreamSynchronize(gpu.stream));
        start = clock_now();
        kv_open(&kv, "auto", CONCORDIA_TRACK_DECLARED, 0);
        uint64_t opened = clock_now();
        must_succeed(concordia_restore(kv.store, gpu.stream, NULL));
        samples_add(&restores, ms_since(opened));
        samples_add(&with_open, ms_since(start));
        kv_close(&kv);
        if (digest(&kv, copy) != logged)
            give_up("the restored bytes differ from those that were logged");
    }

    table_begin("one copy from pinned memory", "A restore of %lu tokens, %s, checked afterwards",
                kv.tokens, size_text(kv.bytes).text);
    table_row(&restores, &copies, "ms", "concordia_restore");
    table_row(&with_open, &copies, "ms", "with opening the store and the region");
}

/* Two sizes, to tell what every restore costs from what each byte does. */
void bench_restore(void)
{
    gpu_open(embedded_bench_cu);
    measure(scaled(128, 8));
    measure(scaled(4096, 32));
}
