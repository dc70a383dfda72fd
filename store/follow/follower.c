#include "store/follow/follower.h"

#include "base/error.h"
#include "store/header.h"

int follower_open(struct follower *follower, const struct store_request *request,
                  struct change_listener listener)
{
    struct store_request following = *request;
    struct store *store;
    following.mode = STORE_FOLLOW;
    int status = store_attach(&following, &store);
    if (status)
        return status;
    store->heir = true;
    *follower = (struct follower){.store = store, .listener = listener};
    reader_begin(&follower->reader, &store->medium, &store->superblock, &store->anchor);
    return CONCORDIA_OK;
}

void follower_free(struct follower *follower)
{
    reader_free(&follower->reader);
    free(follower->amendments);
}

static int read_anchor(struct store *store, struct anchor *anchor)
{
    return header_read_anchors(&store->medium, &store->superblock, 1, anchor);
}

static bool next_group(struct follower *follower)
{
    if (!follower->has_group)
        follower->has_group = reader_next(&follower->reader);
    return follower->has_group;
}

/* A rewritten journal's first group is all that there is of the epochs up to it. */
static bool is_at_base(const struct follower *follower)
{
    const struct store *store = follower->store;
    return follower->first.sequence == 0 &&
           store->anchor.journal_seed != store->superblock.store_id;
}

static int apply_group(struct follower *follower, bool tells)
{
    struct store *store = follower->store;
    const struct journal_reader *reader = &follower->reader;
    bool amends = follower->first.sequence && reader->seal.epoch == store->catalog.sealed.epoch;
    if (amends && !array_reserve(&follower->amendments, &follower->amendment_capacity,
                                 follower->amendment_count + 1, sizeof(uint64_t)))
        return fail_memory();
    if (amends)
        follower->amendments[follower->amendment_count++] = reader->seal.sequence;
    if (is_at_base(follower))
        store->base_sequence = reader->seal.sequence;
    if (follower->first.sequence == 0)
        follower->first = reader->seal;
    follower->has_group = false;
    int status = catalog_apply(&store->catalog, &reader->group, store->medium.path);
    return status || !tells ? status
                            : difference_of_group(&reader->group, amends, &follower->listener);
}

/* Finds our place in a journal that has replaced the one we were reading. */
static int change_journal(struct follower *follower)
{
    struct store *store = follower->store;
    struct catalog before = store->catalog; /* only its objects are used, which survive the move */
    reader_free(&follower->reader);
    reader_begin(&follower->reader, &store->medium, &store->superblock, &store->anchor);
    follower->has_group = false;
    follower->first = (struct seal){0};
    follower->amendment_count = 0;

    int status = catalog_init(&store->catalog, &store->superblock);
    while (!status &&
           (is_at_base(follower) || store->catalog.sealed.sequence < before.sealed.sequence) &&
           next_group(follower))
        status = apply_group(follower, false);
    if (!status)
        status = difference_of_catalogs(&before, &store->catalog, &follower->listener);
    catalog_free(&before);
    return status;
}

static int walk(struct follower *follower, uint64_t last_epoch, uint64_t last_sequence)
{
    struct store *store = follower->store;
    int status = CONCORDIA_OK;
    reader_rewind(&follower->reader);
    while (!status && store->catalog.sealed.sequence < last_sequence) {
        if (!next_group(follower))
            return reader_check(&follower->reader, store->anchor.durable);
        if (follower->reader.seal.epoch > last_epoch && !is_at_base(follower))
            break;
        status = apply_group(follower, true);
    }
    return status;
}

static int catch_up(struct follower *follower, uint64_t last_epoch, bool beyond_mark)
{
    struct store *store = follower->store;
    struct anchor now;
    int status = read_anchor(store, &now);
    while (!status) {
        bool is_new = now.journal_seed != store->anchor.journal_seed;
        store->anchor = now;
        status = is_new ? change_journal(follower) : CONCORDIA_OK;
        if (!status)
            status = walk(follower, last_epoch, beyond_mark ? UINT64_MAX : now.durable);
        /* A chain that breaks off may have been replaced under us. */
        if (status != CONCORDIA_DAMAGED || read_anchor(store, &now) ||
            now.journal_seed == store->anchor.journal_seed)
            break;
        status = CONCORDIA_OK;
    }
    return status;
}

int follower_advance(struct follower *follower, uint64_t last_epoch)
{
    int status = medium_check_path(&follower->store->medium);
    return status ? status : catch_up(follower, last_epoch, false);
}

bool follower_is_overtaken(struct follower *follower)
{
    struct anchor now;
    return read_anchor(follower->store, &now) == CONCORDIA_OK &&
           now.floor > follower->store->catalog.sealed.sequence;
}

uint64_t follower_cut_epoch(struct follower *follower)
{
    return header_read_counter(&follower->store->medium, COUNTER_CUT_EPOCH);
}

static uint64_t epoch_at(const struct follower *follower, uint64_t sequence)
{
    sequence = max_u64(sequence, follower->first.sequence);
    uint64_t epoch = follower->first.epoch + (sequence - follower->first.sequence);
    for (size_t i = 0; i < follower->amendment_count; i++)
        epoch -= follower->amendments[i] <= sequence;
    return epoch;
}

int follower_inherit(struct follower *follower, const struct store_request *request)
{
    struct store *store = follower->store;
    int status = medium_inherit(&store->medium);
    if (!status)
        status = catch_up(follower, UINT64_MAX, true);
    if (!status)
        status = store_check_disjoint(store, &follower->reader.chain);
    if (status)
        return status;
    store->oldest_epoch = epoch_at(follower, store->anchor.floor);
    store->journal.chain = follower->reader.chain;
    follower->reader.chain.segments = NULL;
    return store_begin_writing(store, request);
}
