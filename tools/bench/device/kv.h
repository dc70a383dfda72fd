/* What the benchmarks protect: a KV cache shaped like an 8B model's, as a region of a new store. */
#ifndef BENCH_KV_H
#define BENCH_KV_H

#include <concordia.h>
#include <cuda.h>
#include <stdbool.h>

#define KV_IN_FLIGHT 8

struct kv {
    CUdeviceptr memory;
    uint64_t tensors, row_bytes, tokens; /* a token is one row in each tensor */
    uint64_t token_bytes, bytes;
    bool is_contiguous;     /* a token's rows lie side by side instead */
    bool is_logged_in_full; /* even when it is declared */
    CUfunction write_token;

    concordia_store *store;
    concordia_region *region;
    enum concordia_tracker tracker;
    uint64_t step;
    concordia_ticket tickets[KV_IN_FLIGHT];
};

/* The values of CONCORDIA_EXECUTOR that are compared. */
#define EXECUTORS 2
extern const char *const executors[EXECUTORS];

/* Gives up unless a call into the library succeeded. */
void must_succeed(int status);

extern const struct tracker {
    enum concordia_tracker id;
    const char *name;
} trackers[4];

/* As gpu_open, but with the kernels as PTX, since a cubin cannot be traced. */
void kv_open_gpu_for_tracing(void);

/* Sets the shape alone. */
struct kv kv_of_tokens(uint64_t tokens);
struct kv kv_of_pages(uint64_t pages, uint32_t page_bytes);

/* The store that it needs with this tracker. */
uint64_t kv_capacity(const struct kv *kv, enum concordia_tracker tracker);

/* As has_room, for what is `device_bytes` on the device. */
bool has_device_room(uint64_t store_bytes, uint64_t device_bytes, uint64_t host_bytes);

void kv_allocate(struct kv *kv);

/* Opens the store and declares the region. `flags` are concordia_open's. */
void kv_open(struct kv *kv, const char *executor, enum concordia_tracker tracker, uint64_t flags);

/* Opens a fresh store, and commits until nothing is left to compile, load or launch. */
void kv_start(struct kv *kv, const char *executor, enum concordia_tracker tracker);
void kv_close(struct kv *kv);

/* Queues the next token's write in gpu.stream. */
void kv_write(struct kv *kv);

/* Commits that token, first waiting if KV_IN_FLIGHT commits are not sealed yet. */
void kv_commit(struct kv *kv);
void kv_wait(struct kv *kv);

/*
 * The median microseconds from a commit's call until it is sealed, over a moment of them. Gives up
 * unless each logged its token and no more, and the tracker was the one asked for.
 */
double kv_time_commits(struct kv *kv);

/* One of those, unchecked. */
double kv_time_commit(struct kv *kv);

uint64_t kv_counter(const struct kv *kv, const char *name);

#endif
