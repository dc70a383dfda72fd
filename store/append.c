/* Adding an epoch to a store. */
#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "store/header.h"
#include "store/replay.h"
#include "store/store.h"

#define EXTENTS_PER_RECORD 128

unsigned char *store_payload(const struct store *store, const struct grant *grant,
                             uint64_t position, uint64_t *contiguous)
{
    return store->medium.base + grant_locate(grant, &store->superblock, position, contiguous);
}

static int append_record(struct store *store, enum record_type type, const char *name,
                         const void *body, size_t body_length)
{
    struct journal_cursor before = store->tail;
    int status = journal_append(&store->journal, &store->tail, store->use_reserve, type, name, body,
                                body_length);
    store->epoch_logged_bytes +=
        store->tail.offset - (store->tail.segment == before.segment ? before.offset : 0);
    return status;
}

static int append_write(struct store *store, const struct store_change *change)
{
    struct extent extents[EXTENTS_PER_RECORD];
    size_t count = 0;
    for (const struct store_run *run = change->runs; run < change->runs + change->run_count;
         run++) {
        for (uint64_t done = 0, length; done < run->length; done += length) {
            if (count == EXTENTS_PER_RECORD) {
                int status =
                    append_record(store, RECORD_WRITE, change->name, extents, sizeof extents);
                if (status)
                    return status;
                count = 0;
            }
            uint64_t at =
                grant_locate(change->grant, &store->superblock, run->position + done, &length);
            length = min_u64(min_u64(length, EXTENT_BYTES_MAX), run->length - done);
            extents[count++] =
                (struct extent){.object_offset = run->offset + done,
                                .arena_offset = at,
                                .checksum = hash64(store->medium.base + at, length, 0),
                                .length = (uint32_t)length};
        }
        store->epoch_payload_bytes += run->length;
        store->epoch_logged_bytes += round_up(run->length, PAYLOAD_ALIGNMENT);
    }
    return append_record(store, RECORD_WRITE, change->name, extents, count * sizeof *extents);
}

static int append_change(struct store *store, const struct store_change *change)
{
    if (change->type == RECORD_WRITE)
        return append_write(store, change);
    if (change->type == RECORD_TRUNCATE)
        return append_record(store, RECORD_TRUNCATE, change->name, &change->size,
                             sizeof change->size);
    return append_record(store, RECORD_DROP, change->name, NULL, 0);
}

static int append_start(struct store *store)
{
    uint64_t nonce;
    int status = random_fill(&nonce, sizeof nonce);
    return status ? status : append_record(store, RECORD_START, NULL, &nonce, sizeof nonce);
}

static int abandon_epoch(struct store *store, int status)
{
    journal_rewind(&store->journal, &store->tail, &store->sealed_tail);
    store->started = false; /* so that the abandoned records can never rejoin the chain */
    return status;
}

int store_append(struct store *store, const struct store_change *changes, size_t count)
{
    int status = store_check_catalog(store);
    if (status)
        return status;
    store->epoch_payload_bytes = store->epoch_logged_bytes = 0;
    store->use_reserve = count > 0;
    for (size_t i = 0; i < count; i++)
        store->use_reserve &= changes[i].type != RECORD_WRITE;

    status = store->started ? CONCORDIA_OK : append_start(store);
    for (size_t i = 0; i < count && !status; i++)
        status = append_change(store, &changes[i]);
    return status ? abandon_epoch(store, status) : CONCORDIA_OK;
}

static void count_seal(struct store *store, const struct commit_body *commit)
{
    uint64_t now = clock_now();
    if (store->counters[COUNTER_SEALED] == 0)
        store_set(store, COUNTER_FIRST_SEALED_AT_NS, now);
    store_set(store, COUNTER_SEALED_AT_NS, now);
    store_set(store, COUNTER_SEALED_STEP, commit->step);
    store_set(store, COUNTER_SEALED_EPOCH, commit->epoch);
    store_count(store, COUNTER_PAYLOAD_BYTES, store->epoch_payload_bytes);
    store_count(store, COUNTER_LOGGED_BYTES, store->epoch_logged_bytes);
    store_count(store, COUNTER_SEALED, 1);
}

int store_seal(struct store *store, uint64_t step)
{
    const struct commit_body *last = &store->catalog.sealed;
    struct commit_body commit = {last->epoch + 1, step, last->history, clock_wall()};

    medium_barrier(&store->medium); /* payload and changes, then the commit */
    int status = append_record(store, RECORD_COMMIT, NULL, &commit, sizeof commit);
    if (status)
        return abandon_epoch(store, status);
    medium_barrier(&store->medium); /* the commit, then the mark */
    store->anchor.durable_records = store->tail.records;
    header_write_anchor(&store->medium, &store->superblock, &store->anchor);

    /* The epoch is sealed whether or not our own index can take it. */
    pthread_mutex_lock(&store->catalog_lock);
    store->catalog_lost =
        replay_appended(&store->journal, store->sealed_tail, &store->tail, &store->catalog) != 0;
    store->catalog.sealed = commit;
    pthread_mutex_unlock(&store->catalog_lock);

    store->sealed_tail = store->tail;
    store->started = true;
    count_seal(store, &commit);
    return CONCORDIA_OK;
}

void store_reclaim(struct store *store)
{
    /* With the catalog went the account of which payload is sealed. */
    if (!store->catalog_lost)
        space_rewind(&store->space);
}
