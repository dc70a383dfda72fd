/* Adding epochs to a store. */
#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "store/packer.h"

static void describe_in_place(struct store *store, const struct store_change *change,
                              const struct store_run *run)
{
    struct extent extent;
    for (uint64_t done = 0; done < run->length; done += extent.length) {
        extent = grant_extent(change->grant, &store->superblock, run->position + done,
                              run->offset + done, run->length - done);
        extent.checksum = hash64(store->medium.base + extent.arena_offset, extent.length, 0);
        records_add_extent(&store->batch.records, change->name, &extent);
        medium_flush(&store->medium, extent.arena_offset, extent.length);
    }
    store->batch.room_bytes += round_up(run->length, PAYLOAD_ALIGNMENT);
}

static void add_change(struct store *store, const struct store_change *change,
                       struct packer *packer)
{
    struct batch *batch = &store->batch;
    bool has_value = change->type == RECORD_TRUNCATE || change->type == RECORD_CACHE;
    if (change->run_count == 0) /* extents make their own records */
        records_add(&batch->records, change->type, change->name, &change->value,
                    has_value ? sizeof change->value : 0);
    for (size_t i = 0; i < change->run_count; i++) {
        const struct store_run *run = &change->runs[i];
        if (change->grant->staged)
            packer_put(packer, &batch->records, change->name, run->offset,
                       change->grant->staged + run->position, run->length);
        else
            describe_in_place(store, change, run);
        batch->payload_bytes += run->length;
    }
}

static int place_staged(struct store *store, const struct store_change *changes, size_t count,
                        struct packer *packer)
{
    struct batch *batch = &store->batch;
    uint64_t bytes = 0;
    for (const struct store_change *change = changes; change < changes + count; change++)
        for (size_t i = 0; i < change->run_count; i++)
            bytes += change->runs[i].length;
    if (!array_reserve(&batch->placed, &batch->placed_capacity, batch->placed_count + 1,
                       sizeof *batch->placed))
        return fail_memory();
    int status = packer_begin(packer, store, CLAIM_EPOCH, bytes);
    if (status == CONCORDIA_FULL)
        cleaner_hear_refusal(store, bytes);
    return status;
}

/* A truncate that creates an object adds to the index, and so must not draw on the reserve. */
static bool only_removes(struct store *store, const struct store_change *change)
{
    struct object_facts facts;
    return change->type == RECORD_DROP || change->type == RECORD_CACHE ||
           (change->type == RECORD_TRUNCATE && store_stat(store, change->name, &facts) == 0);
}

int store_append(struct store *store, const struct store_change *changes, size_t count)
{
    struct batch *batch = &store->batch;
    struct packer packer;
    bool staged = !store->medium.base;
    int status = staged ? place_staged(store, changes, count, &packer) : CONCORDIA_OK;
    if (status)
        return status;
    batch->adds |= count == 0;
    for (size_t i = 0; i < count; i++) {
        batch->adds = batch->adds || !only_removes(store, &changes[i]);
        add_change(store, &changes[i], &packer);
    }
    if (staged) {
        packer_end(&packer);
        batch->room_bytes += packer.grant.bytes;
        batch->placed[batch->placed_count++] = packer.grant;
    }
    return CONCORDIA_OK;
}

void store_end_epoch(struct store *store, uint64_t step)
{
    records_add(&store->batch.records, RECORD_SEAL, NULL, &(struct seal){.epoch = 1, .step = step},
                sizeof(struct seal));
    store->batch.epochs++;
}

static void count_epochs(struct store *store, uint64_t journal_bytes)
{
    const struct batch *batch = &store->batch;
    uint64_t now = clock_now();
    if (store->activity->counters[COUNTER_SEALED] == 0)
        store_set(store, COUNTER_FIRST_SEALED_AT_NS, now);
    store_set(store, COUNTER_SEALED_AT_NS, now);
    store_set(store, COUNTER_SEALED_STEP, store->catalog.sealed.step);
    store_set(store, COUNTER_SEALED_EPOCH, store->catalog.sealed.epoch);
    store_count(store, COUNTER_PAYLOAD_BYTES, batch->payload_bytes);
    store_count(store, COUNTER_LOGGED_BYTES, batch->room_bytes + journal_bytes);
    store_count(store, COUNTER_WRITTEN_BYTES, batch->room_bytes);
    store_count(store, COUNTER_SEALED, batch->epochs);
}

static int seal_batch(struct store *store)
{
    const struct batch *batch = &store->batch;
    pthread_mutex_lock(&store->journal_lock);
    uint64_t before = store->journal.chain.bytes;
    int status = seal_records(store, &batch->records, batch->adds ? CLAIM_EPOCH : CLAIM_CLEANING);
    if (!status && batch->epochs > 0) {
        count_epochs(store, store->journal.chain.bytes - before);
        cleaner_hear_seal(store, batch->room_bytes / batch->epochs);
    }
    activity_publish(store);
    pthread_mutex_unlock(&store->journal_lock);
    return status;
}

int store_seal(struct store *store)
{
    struct batch *batch = &store->batch;
    int status = batch->payload_bytes ? medium_barrier(&store->medium) : CONCORDIA_OK;
    if (!status)
        status = seal_batch(store);
    /* Removing things is the way out of a full store, so it alone waits for room. */
    if (status == CONCORDIA_FULL && !batch->adds) {
        pthread_mutex_lock(&store->cleaner.working); /* which also keeps the room from a move */
        status = rewrite_for_room(store);
        status = status && status != CONCORDIA_FULL ? status : seal_batch(store);
        pthread_mutex_unlock(&store->cleaner.working);
    }
    if (status == CONCORDIA_FULL)
        cleaner_hear_refusal(store, batch->room_bytes + batch->records.length +
                                        catalog_index_growth(&batch->records));

    while (batch->placed_count > 0)
        space_release(&store->space, &batch->placed[--batch->placed_count], true);
    records_reset(&batch->records);
    batch->epochs = batch->payload_bytes = batch->room_bytes = 0;
    batch->adds = false;
    return status;
}
