#include "tools/bench/kv.h"

#include "base/util.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"

#define TENSORS_MAX 64
#define WARM_UP_COMMITS 4
#define SEAL_TIMEOUT_MS 60000

const char *const executors[EXECUTORS] = {"resident", "inline"};

void must_succeed(int status)
{
    if (status != CONCORDIA_OK)
        give_up("%s", concordia_error());
}

void kv_allocate(struct kv *kv, uint64_t tokens)
{
    /* 32 layers of K and V, each with 8 heads of 128 16-bit values. */
    *kv = (struct kv){.tensors = scaled(TENSORS_MAX, 4), .row_bytes = 2048, .tokens = tokens};
    kv->token_bytes = kv->tensors * kv->row_bytes;
    kv->bytes = tokens * kv->token_bytes;
    kv->memory = gpu_memory(kv->bytes);
    kv->write_token = gpu_kernel("write_token");
}

void kv_open(struct kv *kv, const char *executor, enum concordia_tracker tracker, uint64_t flags)
{
    setenv("CONCORDIA_EXECUTOR", executor, 1);
    struct concordia_options options = {.struct_size = sizeof options,
                                        .identity = "concordia-bench",
                                        .capacity = kv->bytes + scaled(256 * MIB, 16 * MIB),
                                        .flags = flags};
    must_succeed(concordia_open(&options, &kv->store));

    concordia_address bases[TENSORS_MAX];
    for (uint64_t i = 0; i < kv->tensors; i++)
        bases[i] = kv->memory + i * kv->tokens * kv->row_bytes;
    struct concordia_view view = {.struct_size = sizeof view,
                                  .memory = CONCORDIA_MEMORY_DEVICE,
                                  .base_count = (uint32_t)kv->tensors,
                                  .bases = bases,
                                  .row_bytes = kv->row_bytes,
                                  .entry_count = kv->tokens};
    if (kv->is_contiguous) {
        view.base_count = 1;
        view.row_bytes = kv->token_bytes;
    }
    must_succeed(concordia_region_open(kv->store, "kv", &view, tracker, 0, &kv->region));
    kv->tracker = tracker;
    memset(kv->tickets, 0, sizeof kv->tickets);
}

void kv_start(struct kv *kv, const char *executor, enum concordia_tracker tracker)
{
    kv_open(kv, executor, tracker, CONCORDIA_OPEN_FRESH);
    must_succeed(concordia_restore(kv->store, gpu.stream, NULL));
    for (int i = 0; i < WARM_UP_COMMITS; i++) {
        kv_write(kv);
        kv_commit(kv);
        kv_wait(kv);
    }
}

void kv_close(struct kv *kv)
{
    must_succeed(concordia_close(kv->store));
    kv->store = NULL;
}

void kv_write(struct kv *kv)
{
    kv->step++;
    uint64_t row_words = kv->row_bytes / sizeof(uint64_t);
    struct shape shape = {(unsigned)kv->tensors, (unsigned)row_words, 0};
    uint64_t token = kv->step % kv->tokens, rows_apart = kv->is_contiguous ? 1 : kv->tokens;
    CUdeviceptr row = kv->memory + token * (kv->is_contiguous ? kv->token_bytes : kv->row_bytes);
    CU(gpu_launch(kv->write_token, gpu.stream, shape,
                  ARGUMENTS(row, rows_apart * row_words, kv->step)));
}

static void await_ticket(struct kv *kv, concordia_ticket ticket)
{
    if (ticket)
        must_succeed(concordia_wait(kv->store, ticket, SEAL_TIMEOUT_MS));
}

void kv_commit(struct kv *kv)
{
    concordia_ticket *ticket = &kv->tickets[kv->step % KV_IN_FLIGHT];
    await_ticket(kv, *ticket);
    if (kv->tracker == CONCORDIA_TRACK_DECLARED)
        must_succeed(concordia_mark(kv->region, kv->step % kv->tokens, 1));
    must_succeed(concordia_commit(kv->store, kv->step, &gpu.stream, 1, ticket));
}

void kv_wait(struct kv *kv)
{
    await_ticket(kv, kv->tickets[kv->step % KV_IN_FLIGHT]);
}

uint64_t kv_counter(const struct kv *kv, const char *name)
{
    uint64_t value;
    must_succeed(concordia_counter(kv->store, name, &value));
    return value;
}
