/* What age costs a store: cleaning it, and opening it. */
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "tools/bench/figures/machine.h"
#include "tools/bench/store/benchmarks.h"

#define CHURN_STORE_BYTES shrunk(64 * MIB)
#define CHURN_LAPS 100
#define CHURN_WRITE_BYTES (4 * KIB)
#define REFUSAL_PAUSE_NS (200 * NS_PER_US)

#define RECORDS shrunk(1000000)
#define RECORDS_PER_EPOCH 1000
#define ROOM_PER_RECORD 640 /* with an object of its own */

static double private_megabytes(void)
{
    return (double)machine_bytes("/proc/self/status", "RssAnon") / 1e6;
}

/* The first `places` writes fill the object in order. The rest fall anywhere in it. */
static int churn_once(concordia_store *store, uint64_t places, uint64_t first)
{
    static const unsigned char bytes[CHURN_WRITE_BYTES];
    int status = CONCORDIA_OK;
    for (uint64_t i = first; i < first + COMMIT_BYTES / sizeof bytes && !status; i++) {
        uint64_t place = i < places ? i : hash64(&i, sizeof i, 0) % places;
        status = concordia_write(store, "kv", place * sizeof bytes, bytes, sizeof bytes);
    }
    return status ? status : bench_commit(store);
}

/* This loop has nothing else to do, so it outruns the cleaner, and tries again when refused. */
static int churn_until(concordia_store *store, uint64_t places, uint64_t *done, uint64_t bytes)
{
    for (uint64_t sealed_at = clock_now(); *done * CHURN_WRITE_BYTES < bytes;) {
        int status = churn_once(store, places, *done);
        if (!status) {
            *done += COMMIT_BYTES / CHURN_WRITE_BYTES;
            sealed_at = clock_now();
        } else if (clock_now() - sealed_at > 10 * NS_PER_S || concordia_acknowledge(store, NULL)) {
            return status;
        } else {
            clock_sleep(REFUSAL_PAUSE_NS);
        }
    }
    return CONCORDIA_OK;
}

void bench_churn(void)
{
    uint64_t capacity = CHURN_STORE_BYTES, done = 0;
    uint64_t places = max_u64(capacity / 2 / CHURN_WRITE_BYTES, 1);
    if (!has_room(capacity, 0))
        return;
    concordia_store *store = bench_open(capacity);
    store->checkpoint.sealer.mentioned = UINT32_MAX; /* the refusals are expected */
    struct samples early = {0}, late = {0}, amplification = {0};
    must(churn_until(store, places, &done, CHURN_LAPS / 10 * capacity));
    samples_add(&early, private_megabytes());
    must(churn_until(store, places, &done, CHURN_LAPS * capacity));
    samples_add(&late, private_megabytes());
    samples_add(&amplification, (double)bench_counter(store, "written_bytes") /
                                    (double)bench_counter(store, "payload_bytes"));
    report(figure_of(&amplification, NULL), "churn.amplification");
    report(figure_of(&late, &early), "churn.memory");
    must(concordia_close(store));
}

/* Appends of 16 bytes, to `objects` objects in turn, so that every record stays live. */
static bool fill_with_records(uint64_t records, uint64_t objects)
{
    uint64_t capacity = max_u64(records * ROOM_PER_RECORD / (objects < records ? 4 : 1), 4 * MIB);
    if (!has_room(capacity, capacity))
        return false;
    concordia_store *store = bench_open(capacity);
    for (uint64_t i = 0; i < records; i++) {
        char name[24], bytes[16] = "";
        snprintf(name, sizeof name, "%" PRIu64, i % objects);
        must(concordia_write(store, name, i / objects * sizeof bytes, bytes, sizeof bytes));
        if ((i + 1) % RECORDS_PER_EPOCH == 0)
            must(bench_commit(store));
    }
    must(concordia_close(store));
    return true;
}

static bool time_opening(uint64_t records, uint64_t objects, struct samples *seconds)
{
    if (!fill_with_records(records, objects))
        return false;
    for (int round = 0; round < ROUNDS; round++) {
        struct store *store;
        malloc_trim(0); /* a new process has no warm heap */
        uint64_t start = clock_now();
        must(store_open(&(struct store_request){store_path(), .mode = STORE_MAINTAIN}, &store));
        samples_add(seconds, ms_since(start) / 1000);
        store_close(store, true);
    }
    return true;
}

void bench_opening(void)
{
    struct samples own = {0}, few = {0}, many = {0};
    if (time_opening(RECORDS, RECORDS, &own))
        report(figure_of(&own, NULL), "open.objects");
    if (!time_opening(RECORDS, RECORDS_PER_EPOCH, &few))
        return;
    report(figure_of(&few, NULL), "open.records");
    if (time_opening(10 * RECORDS, RECORDS_PER_EPOCH, &many))
        report(figure_of(&many, &few), "open.growth");
}
