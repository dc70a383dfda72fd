/* How fast bytes go into a store, and come out of it. */
#include "base/clock.h"
#include "base/hash.h"
#include "tools/bench/store/benchmarks.h"

#define STORE_BYTES shrunk(256 * MIB) /* far more than a processor's caches hold */
#define LAPS 4
#define DISK_COMMITS shrunk(1024)

static _Alignas(FORMAT_PAGE) unsigned char source[COMMIT_BYTES];

#define PACES 2
static const struct {
    const char *name;
    uint64_t window;
} paces[PACES] = {{"overlapped", 16}, {"single", 1}};

/* Writes over `places` places of one object in turn, with `window` commits in flight at most. */
static double commit_in_turn(concordia_store *store, uint64_t places, uint64_t count,
                             uint64_t window)
{
    concordia_ticket ticket = 0;
    uint64_t start = clock_now();
    for (uint64_t i = 0; i < count; i++) {
        must(concordia_write(store, "kv", i % places * COMMIT_BYTES, source, COMMIT_BYTES));
        must(concordia_commit(store, 0, NULL, 0, &ticket));
        if (i + 1 >= window)
            must(concordia_wait(store, ticket + 1 - window, CONCORDIA_FOREVER));
    }
    must(concordia_wait(store, ticket, CONCORDIA_FOREVER));
    return gb_per_s_since(start, count * COMMIT_BYTES);
}

static void memory_round(struct samples *copies, struct samples rates[PACES])
{
    concordia_store *store = bench_open(STORE_BYTES);
    /* All but the first segment, which is the journal's. The first lap takes the page faults. */
    const struct store *log = store->checkpoint.store;
    uint64_t first = segment_offset(&log->superblock, 1), lap = STORE_BYTES / COMMIT_BYTES;
    baseline_memcpy(log->medium.base + first, STORE_BYTES - first, source, lap);
    samples_add(copies,
                baseline_memcpy(log->medium.base + first, STORE_BYTES - first, source, LAPS * lap));
    for (int pace = 0; pace < PACES; pace++)
        samples_add(&rates[pace], commit_in_turn(store, lap / 4, LAPS * lap, paces[pace].window));
    must(concordia_close(store));
}

void bench_memory(void)
{
    if (!has_room(STORE_BYTES, 0))
        return;
    uint64_t lap = STORE_BYTES / COMMIT_BYTES;
    struct samples rates[PACES] = {0}, copies = {0}, lmdb = {0};
    must(random_fill(source, sizeof source));
    for (int round = 0; round < ROUNDS; round++) {
        memory_round(&copies, rates);
        samples_add(&lmdb, baseline_lmdb(lap / 4, source, lap));
    }
    for (int pace = 0; pace < PACES; pace++)
        report(figure_of_pairs(&rates[pace], &copies), "memory.%s", paces[pace].name);
    for (int pace = 0; pace < PACES && samples_median(&lmdb) > 0; pace++)
        report(figure_of_pairs(&rates[pace], &lmdb), "memory.%s.lmdb", paces[pace].name);
}

void bench_disk(void)
{
    uint64_t capacity = 2 * DISK_COMMITS * COMMIT_BYTES;
    if (!has_room(capacity, 0))
        return;
    must(random_fill(source, sizeof source));
    for (int pace = 0; pace < PACES; pace++) {
        struct samples rates = {0}, plain = {0};
        for (int round = 0; round < ROUNDS; round++) {
            concordia_store *store = bench_open(capacity);
            if (store->checkpoint.store->medium.traits.kind != MEDIUM_DISK) {
                concordia_close(store);
                skip("the folder is not on a disk");
                return;
            }
            uint64_t syncs = bench_counter(store, "barriers");
            samples_add(&rates,
                        commit_in_turn(store, DISK_COMMITS, DISK_COMMITS, paces[pace].window));
            syncs = bench_counter(store, "barriers") - syncs;
            must(concordia_close(store));
            samples_add(&plain, baseline_disk(source, DISK_COMMITS, syncs));
        }
        report(figure_of_pairs(&rates, &plain), "disk.%s", paces[pace].name);
    }
}

void bench_read(void)
{
    uint64_t bytes = STORE_BYTES, count = bytes / COMMIT_BYTES;
    if (!has_room(2 * bytes, bytes))
        return;
    unsigned char *target = malloc(bytes);
    if (!target)
        give_up("out of memory");
    must(random_fill(source, sizeof source));
    concordia_store *store = bench_open(2 * bytes);
    commit_in_turn(store, count, count, 1);

    struct samples reads = {0}, copies = {0};
    const unsigned char *mapping = store->checkpoint.store->medium.base;
    memcpy(target, mapping, bytes);
    must(concordia_read(store, "kv", 0, target, bytes));
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now();
        memcpy(target, mapping, bytes);
        samples_add(&copies, gb_per_s_since(start, bytes));
        start = clock_now();
        must(concordia_read(store, "kv", 0, target, bytes));
        samples_add(&reads, gb_per_s_since(start, bytes));
    }
    for (uint64_t i = 0; i < count; i++)
        if (memcmp(target + i * COMMIT_BYTES, source, COMMIT_BYTES) != 0)
            give_up("the bytes read differ from those that were committed");
    report(figure_of_pairs(&reads, &copies), "read.verified");
    must(concordia_close(store));
    free(target);
}
