/*
 * Room for an epoch's payload. In a mapping it is the log itself. For a disk it is memory, which
 * the sealing thread writes out, so that the program's threads never wait for the disk.
 */
#include "base/error.h"
#include "base/text.h"
#include "store/store.h"

uint64_t store_room(struct store *store)
{
    uint64_t room = space_room(&store->space, CLAIM_EPOCH).potential;
    return store->medium.base ? room : room - min_u64(room, store->granted_bytes);
}

static int fail_full(struct store *store, uint64_t needed, uint64_t left)
{
    return fail(CONCORDIA_FULL, "the store is full: the epoch needs %s, and %s of %s is left",
                size_text(needed).text, size_text(left).text,
                size_text(store->superblock.capacity).text);
}

int store_place(struct store *store, enum claim claim, uint64_t least, uint64_t most,
                struct grant *grant)
{
    int status = space_grant(&store->space, claim, most, most, grant);
    if (status != CONCORDIA_FULL)
        return status;
    pthread_mutex_lock(&store->journal_lock);
    status = reclaim_room(store, claim, most);
    pthread_mutex_unlock(&store->journal_lock);
    if (!status)
        status = space_grant(&store->space, claim, least, most, grant);
    return status == CONCORDIA_FULL
               ? fail_full(store, least, space_room(&store->space, claim).ready)
               : status;
}

static int stage(struct store *store, uint64_t least, uint64_t most, struct grant *grant)
{
    uint64_t room = store_room(store);
    if (room < least)
        return fail_full(store, least, room);
    uint64_t bytes = round_up(min_u64(most, room), PAYLOAD_ALIGNMENT);
    if (bytes > 0 && !(grant->staged = malloc(bytes)))
        return fail_memory();
    grant->bytes = bytes;
    return CONCORDIA_OK;
}

int store_grant(struct store *store, uint64_t least, uint64_t most, struct grant *grant)
{
    *grant = (struct grant){0};
    most = max_u64(least, most);
    int status = medium_check(&store->medium);
    if (!status)
        status = store->medium.base ? store_place(store, CLAIM_EPOCH, least, most, grant)
                                    : stage(store, least, most, grant);
    if (status == CONCORDIA_FULL)
        cleaner_hear_refusal(store, add_saturating(store->granted_bytes, least));
    store->granted_bytes += grant->bytes;
    return status;
}

void store_trim(struct store *store, struct grant *grant, uint64_t used)
{
    uint64_t before = grant->bytes;
    if (store->medium.base)
        space_trim(&store->space, grant, used);
    else
        grant->bytes = round_up(used, PAYLOAD_ALIGNMENT);
    store->granted_bytes -= before - grant->bytes;
}

void store_release(struct store *store, struct grant *grant, bool settled)
{
    if (!grant->segments && !grant->staged)
        return;
    store->granted_bytes -= grant->bytes;
    free(grant->staged);
    space_release(&store->space, grant, settled);
}

void store_recover_room(struct store *store, bool settled)
{
    if (!store->medium.base)
        return;
    if (settled)
        space_settle(&store->space);
    pthread_mutex_lock(&store->journal_lock);
    /* With the catalog went the account of which payload is sealed. */
    for (uint32_t number = 0; number < store->superblock.segment_count && !store->catalog_lost;
         number++)
        space_offer(&store->space, number, store->catalog.usage.segments[number].end);
    pthread_mutex_unlock(&store->journal_lock);
}

unsigned char *store_payload(const struct store *store, const struct grant *grant,
                             uint64_t position, uint64_t *contiguous)
{
    if (!grant->staged)
        return store->medium.base + grant_locate(grant, &store->superblock, position, contiguous);
    *contiguous = UINT64_MAX;
    return grant->staged + position;
}
