/* What age costs a store: cleaning it, and opening it. */
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "tools/ckptctl/bench/bench.h"

#define CHURN_STORE_BYTES (64 * MIB)
#define CHURN_LAPS 100
#define CHURN_WRITE_BYTES (4 * KIB)
#define REFUSAL_PAUSE_NS (200 * NS_PER_US)

#define RECORDS 1000000
#define RECORDS_PER_EPOCH 1000
#define ROOM_PER_RECORD 640 /* with an object of its own */

static double private_megabytes(void)
{
    char line[128];
    double kibibytes = 0;
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "RssAnon:", 8) == 0)
            kibibytes = strtod(line + 8, NULL);
    if (status)
        fclose(status);
    return kibibytes * 1024 / 1e6;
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

int bench_churn(struct bench *bench)
{
    uint64_t capacity = CHURN_STORE_BYTES / bench->shrink, done = 0;
    uint64_t places = max_u64(capacity / 2 / CHURN_WRITE_BYTES, 1);
    concordia_store *store;
    int status = bench_open(bench->memory_path, capacity, &store);
    if (status)
        return status;
    store->checkpoint.sealer.mentioned = UINT32_MAX; /* the refusals are expected */
    status = churn_until(store, places, &done, CHURN_LAPS / 10 * capacity);
    double early = private_megabytes();
    if (!status)
        status = churn_until(store, places, &done, CHURN_LAPS * capacity);
    if (!status) {
        bench_report(bench, (struct row){"write amplification, half live", "x",
                                         (double)bench_counter(store, "written_bytes") /
                                             (double)bench_counter(store, "payload_bytes"),
                                         .most = 2});
        bench_report(bench, (struct row){"memory after writing 100 stores", "MB",
                                         private_megabytes(), "after 10", early, .most = 1.1});
    }
    concordia_close(store);
    return status;
}

/* Appends of 16 bytes, to `objects` objects in turn, so that every record stays live. */
static int fill_with_records(const char *path, uint64_t records, uint64_t objects)
{
    concordia_store *store;
    uint64_t capacity = max_u64(records * ROOM_PER_RECORD / (objects < records ? 4 : 1), 4 * MIB);
    int status = bench_open(path, capacity, &store);
    for (uint64_t i = 0; i < records && !status; i++) {
        char name[24], bytes[16] = "";
        snprintf(name, sizeof name, "%" PRIu64, i % objects);
        status = concordia_write(store, name, i / objects * sizeof bytes, bytes, sizeof bytes);
        if (!status && (i + 1) % RECORDS_PER_EPOCH == 0)
            status = bench_commit(store);
    }
    concordia_close(store);
    return status;
}

static int time_opening(struct bench *bench, uint64_t records, uint64_t objects, double *seconds)
{
    struct rounds rounds = {0};
    int status = fill_with_records(bench->memory_path, records, objects);
    while (!status && rounds.count < ROUNDS) {
        struct store *store;
        malloc_trim(0); /* a new process has no warm heap */
        uint64_t start = clock_now();
        status =
            store_open(&(struct store_request){bench->memory_path, .mode = STORE_MAINTAIN}, &store);
        rounds.items[rounds.count++] = (struct round){(double)(clock_now() - start) / 1e9, 1};
        if (!status)
            store_close(store, true);
    }
    if (!status)
        *seconds = rounds_median(&rounds).value;
    return status;
}

int bench_opening(struct bench *bench)
{
    uint64_t records = RECORDS / bench->shrink;
    double own, few, many;
    int status = time_opening(bench, records, records, &own);
    if (status)
        return status;
    bench_report(bench, (struct row){"opening a million objects", "s", own, .most = 1});
    status = time_opening(bench, records, RECORDS_PER_EPOCH, &few);
    if (status)
        return status;
    bench_report(bench, (struct row){"opening a million records", "s", few, .most = 1});
    status = time_opening(bench, 10 * records, RECORDS_PER_EPOCH, &many);
    if (!status)
        bench_report(bench,
                     (struct row){"opening ten million", "s", many, "a million", few, .most = 12});
    return status;
}
