#include "tools/bench/device/kv.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define TENSORS_MAX 64
#define WARM_UP_COMMITS 4
#define SEAL_TIMEOUT_MS 60000

const char *const executors[EXECUTORS] = {"resident", "inline"};

const struct tracker trackers[] = {{CONCORDIA_TRACK_DECLARED, "declared"},
                                   {CONCORDIA_TRACK_TRACED, "traced"},
                                   {CONCORDIA_TRACK_HASHED, "hashed"},
                                   {CONCORDIA_TRACK_SHADOW, "shadow"}};

void must_succeed(int status)
{
    if (status != CONCORDIA_OK)
        give_up("%s", concordia_error());
}

void kv_open_gpu_for_tracing(void)
{
    gpu_open(embedded_bench_cu);
    CU(cuModuleLoadData(&gpu.module, gpu.ptx));
}

static struct kv shaped(uint64_t tensors, uint64_t row_bytes, uint64_t tokens)
{
    return (struct kv){.tensors = tensors,
                       .row_bytes = row_bytes,
                       .tokens = tokens,
                       .token_bytes = tensors * row_bytes,
                       .bytes = tokens * tensors * row_bytes};
}

struct kv kv_of_tokens(uint64_t tokens)
{
    /* 32 layers of K and V, each with 8 heads of 128 16-bit values. */
    return shaped(scaled(TENSORS_MAX, 4), 2048, tokens);
}

struct kv kv_of_pages(uint64_t pages, uint32_t page_bytes)
{
    return shaped(1, page_bytes, pages);
}

/* A tracker that finds changes by itself logs the whole region first. */
uint64_t kv_capacity(const struct kv *kv, enum concordia_tracker tracker)
{
    bool logs_all = kv->is_logged_in_full || tracker != CONCORDIA_TRACK_DECLARED;
    return (logs_all ? kv->bytes + kv->bytes / 8 : 0) + scaled(128 * MIB, 16 * MIB);
}

bool has_device_room(uint64_t store_bytes, uint64_t device_bytes, uint64_t host_bytes)
{
    size_t available, total;
    CU(cuMemGetInfo(&available, &total));
    if (device_bytes + device_bytes / 8 <= available)
        return has_room(store_bytes, host_bytes + (gpu.is_softgpu ? device_bytes : 0));
    skip("it needs %s on the device, which has %s free",
         size_text(device_bytes + device_bytes / 8).text, size_text(available).text);
    return false;
}

void kv_allocate(struct kv *kv)
{
    kv->memory = gpu_memory(kv->bytes);
    kv->write_token = gpu_kernel("write_token");
}

void kv_open(struct kv *kv, const char *executor, enum concordia_tracker tracker, uint64_t flags)
{
    setenv("CONCORDIA_EXECUTOR", executor, 1);
    struct concordia_options options = {sizeof options, store_path(), "ckptctl bench",
                                        kv_capacity(kv, tracker), .flags = flags};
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
    bool has_granules = tracker != CONCORDIA_TRACK_DECLARED;
    must_succeed(concordia_region_open(kv->store, "kv", &view, tracker,
                                       has_granules ? (uint32_t)kv->row_bytes : 0, &kv->region));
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

static CUdeviceptr row_of_step(const struct kv *kv, uint64_t tensor)
{
    uint64_t token = kv->step % kv->tokens;
    return kv->memory + kv->row_bytes * (kv->is_contiguous ? token * kv->tensors + tensor
                                                           : tensor * kv->tokens + token);
}

void kv_write(struct kv *kv)
{
    kv->step++;
    uint64_t row_words = kv->row_bytes / sizeof(uint64_t);
    struct shape shape = {(unsigned)kv->tensors, (unsigned)row_words, 0};
    CUdeviceptr row = row_of_step(kv, 0);
    CU(gpu_launch(kv->write_token, gpu.stream, shape,
                  ARGUMENTS(row, (row_of_step(kv, 1) - row) / sizeof(uint64_t), kv->step)));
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

static void check_last_token(const struct kv *kv)
{
    static char logged[TENSORS_MAX * 2048], live[sizeof logged];
    uint64_t token = kv->step % kv->tokens;
    must_succeed(concordia_read(kv->store, "kv", token * kv->token_bytes, logged, kv->token_bytes));
    for (uint64_t i = 0; i < kv->tensors; i++)
        CU(cuMemcpyDtoHAsync(live + i * kv->row_bytes, row_of_step(kv, i), kv->row_bytes,
                             gpu.stream));
    CU(cuStreamSynchronize(gpu.stream));
    if (memcmp(logged, live, kv->token_bytes) != 0)
        give_up("the bytes in the log are not those on the device");
}

double kv_time_commit(struct kv *kv)
{
    kv_write(kv);
    CU(cuStreamSynchronize(gpu.stream));
    uint64_t start = clock_now();
    kv_commit(kv);
    kv_wait(kv);
    return us_since(start);
}

double kv_time_commits(struct kv *kv)
{
    uint64_t logged = kv_counter(kv, "payload_bytes"), traced = kv_counter(kv, "traced_epochs");
    struct samples times = {0};
    for (struct rounds rounds = rounds_within(3, 100, 0.2); rounds_go_on(&rounds);)
        samples_add(&times, kv_time_commit(kv));
    logged = kv_counter(kv, "payload_bytes") - logged;
    traced = kv_counter(kv, "traced_epochs") - traced;
    if (logged != times.count * kv->token_bytes)
        give_up("%zu changes of %lu bytes were logged as %lu", times.count, kv->token_bytes,
                logged);
    if (kv->tracker == CONCORDIA_TRACK_TRACED && traced != times.count)
        give_up("only %lu of %zu commits were traced", traced, times.count);
    check_last_token(kv);
    return samples_median(&times);
}

uint64_t kv_counter(const struct kv *kv, const char *name)
{
    uint64_t value;
    must_succeed(concordia_counter(kv->store, name, &value));
    return value;
}
