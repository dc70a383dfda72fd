/* How fast bytes go into a store, and come out of it. */
#include "base/clock.h"
#include "base/hash.h"
#include "tools/ckptctl/bench/bench.h"

#define STORE_BYTES (256 * MIB) /* far more than a processor's caches hold */
#define LAPS 4
#define DISK_COMMITS 1024

static _Alignas(FORMAT_PAGE) unsigned char source[COMMIT_BYTES];

/* Writes over `places` places of one object in turn, with `window` commits in flight at most. */
static int commit_in_turn(concordia_store *store, uint64_t places, uint64_t count, uint64_t window,
                          double *rate)
{
    int status = CONCORDIA_OK;
    concordia_ticket ticket = 0;
    uint64_t start = clock_now();
    for (uint64_t i = 0; i < count && !status; i++) {
        status = concordia_write(store, "kv", i % places * COMMIT_BYTES, source, COMMIT_BYTES);
        if (!status)
            status = concordia_commit(store, 0, NULL, 0, &ticket);
        if (!status && i + 1 >= window)
            status = concordia_wait(store, ticket + 1 - window, CONCORDIA_FOREVER);
    }
    if (!status)
        status = concordia_wait(store, ticket, CONCORDIA_FOREVER);
    *rate = bench_rate(count * COMMIT_BYTES, start);
    return status;
}

enum {
    OVERLAPPED,
    SINGLE,
    PACES
};

static const struct {
    uint64_t window;
    const char *in_memory, *on_disk;
} paces[PACES] = {
    [OVERLAPPED] = {16, "128 KiB commits on tmpfs", "128 KiB commits on disk"},
    [SINGLE] = {1, "on tmpfs, waiting for each", "on disk, waiting for each"},
};

static int memory_round(struct bench *bench, uint64_t capacity, double *copy_rate,
                        double rates[PACES])
{
    concordia_store *store;
    int status = bench_open(bench->memory_path, capacity, &store);
    if (status)
        return status;
    /* All but the first segment, which is the journal's. The first lap takes the page faults. */
    const struct store *log = store->checkpoint.store;
    uint64_t first = segment_offset(&log->superblock, 1), lap = capacity / COMMIT_BYTES;
    baseline_memcpy(log->medium.base + first, capacity - first, source, lap);
    *copy_rate = baseline_memcpy(log->medium.base + first, capacity - first, source, LAPS * lap);
    for (int pace = 0; pace < PACES && !status; pace++)
        status = commit_in_turn(store, lap / 4, LAPS * lap, paces[pace].window, &rates[pace]);
    concordia_close(store);
    return status;
}

int bench_memory(struct bench *bench)
{
    uint64_t capacity = STORE_BYTES / bench->shrink, lap = capacity / COMMIT_BYTES;
    struct rounds copies[PACES] = {0}, lmdb[PACES] = {0};
    int status = random_fill(source, sizeof source), lmdb_status = CONCORDIA_OK;
    for (int round = 0; round < ROUNDS && !status; round++) {
        double rates[PACES] = {0}, copy_rate = 0, lmdb_rate = 0;
        status = memory_round(bench, capacity, &copy_rate, rates);
        if (!status)
            lmdb_status = baseline_lmdb(bench->memory_path, lap / 4, source, lap, &lmdb_rate);
        for (int pace = 0; pace < PACES; pace++) {
            copies[pace].items[copies[pace].count++] = (struct round){rates[pace], copy_rate};
            lmdb[pace].items[lmdb[pace].count++] = (struct round){rates[pace], lmdb_rate};
        }
    }
    for (int pace = 0; pace < PACES && !status; pace++) {
        struct row row = {paces[pace].in_memory, "GB/s", .baseline_name = "memcpy", .least = 0.65};
        bench_report_rounds(bench, row, &copies[pace]);
        row.baseline_name = "LMDB";
        row.least = 2;
        if (lmdb_status)
            bench_skip(bench, row.name);
        else
            bench_report_rounds(bench, row, &lmdb[pace]);
    }
    return status;
}

static int disk_round(struct bench *bench, uint64_t count, uint64_t window, struct round *round)
{
    concordia_store *store;
    int status = bench_open(bench->disk_path, 2 * count * COMMIT_BYTES, &store);
    if (status)
        return status;
    if (store->checkpoint.store->medium.traits.kind != MEDIUM_DISK)
        status = fail(CONCORDIA_INVALID, "the folder is not on a disk");
    uint64_t syncs = bench_counter(store, "barriers");
    if (!status)
        status = commit_in_turn(store, count, count, window, &round->value);
    syncs = bench_counter(store, "barriers") - syncs;
    concordia_close(store);
    return status ? status
                  : baseline_disk(bench->disk_path, source, count, syncs, &round->baseline);
}

int bench_disk(struct bench *bench)
{
    int status = random_fill(source, sizeof source);
    for (int pace = 0; pace < PACES && !status; pace++) {
        struct rounds rounds = {0};
        while (!status && rounds.count < ROUNDS)
            status = disk_round(bench, DISK_COMMITS / bench->shrink, paces[pace].window,
                                &rounds.items[rounds.count++]);
        if (!status)
            bench_report_rounds(bench,
                                (struct row){paces[pace].on_disk, "GB/s",
                                             .baseline_name = "plain writes", .least = 0.8},
                                &rounds);
    }
    return status;
}

static int compare_read(struct bench *bench, concordia_store *store, unsigned char *target,
                        uint64_t bytes)
{
    struct rounds rounds = {0};
    const unsigned char *mapping = store->checkpoint.store->medium.base;
    memcpy(target, mapping, bytes);
    int status = concordia_read(store, "kv", 0, target, bytes);
    while (!status && rounds.count < ROUNDS) {
        struct round *round = &rounds.items[rounds.count++];
        uint64_t start = clock_now();
        memcpy(target, mapping, bytes);
        round->baseline = bench_rate(bytes, start);
        start = clock_now();
        status = concordia_read(store, "kv", 0, target, bytes);
        round->value = bench_rate(bytes, start);
    }
    if (!status)
        bench_report_rounds(
            bench, (struct row){"verified read", "GB/s", .baseline_name = "memcpy", .least = 0.6},
            &rounds);
    return status;
}

int bench_read(struct bench *bench)
{
    uint64_t bytes = STORE_BYTES / bench->shrink, count = bytes / COMMIT_BYTES;
    unsigned char *target = malloc(bytes);
    concordia_store *store = NULL;
    int status = target ? bench_open(bench->memory_path, 2 * bytes, &store) : fail_memory();
    if (!status)
        status = commit_in_turn(store, count, count, 1, &(double){0});
    if (!status)
        status = compare_read(bench, store, target, bytes);
    concordia_close(store);
    free(target);
    return status;
}
