/* Writing a replica's epochs into a new store: the oldest as a base, then each that followed. */
#include "base/error.h"
#include "base/hash.h"
#include "store/packer.h"
#include "store/replica/index.h"
#include "store/replica/pull.h"

#define CLEANER_PASSES_MAX 64

struct unpacking {
    struct s3 *s3;
    const struct manifest *manifest;
    struct store *store;
    struct index index;
    uint64_t batch_bytes; /* that are sealed together, at the least cost in syncs and spare room */

    uint64_t pack_id; /* the one at hand */
    struct http_answer pack;

    struct packer packer;
    struct records records;
    struct joiner joiner;
};

static int get_piece(struct unpacking *work, const struct extent *piece, const char **bytes)
{
    uint64_t slot = segment_at(&pack_geometry, piece->arena_offset);
    uint64_t start = piece->arena_offset - segment_offset(&pack_geometry, slot);
    uint64_t id = work->index.packs[slot].id;
    struct file_name name = file_name(FILE_PACK, id);
    if (id != work->pack_id) {
        work->pack_id = 0;
        int status = s3_get(work->s3, name.text, PACK_BYTES_MAX, &work->pack);
        if (status)
            return status;
        work->pack_id = id;
    }
    if (start + piece->length > work->pack.length ||
        hash64(work->pack.bytes + start, piece->length, work->manifest->seed) != piece->checksum)
        return fail(CONCORDIA_DAMAGED, "the replica %s is damaged: bytes of %s fail their checksum",
                    s3_url(work->s3), name.text);
    *bytes = work->pack.bytes + start + piece->dead_head;
    return CONCORDIA_OK;
}

static int add_piece(struct unpacking *work, const char *name, const struct extent *piece)
{
    const char *bytes;
    int status = get_piece(work, piece, &bytes);
    if (!status)
        joiner_put(&work->joiner, name, extent_start(piece), bytes,
                   extent_end(piece) - extent_start(piece));
    return status;
}

/* If the store is full, its cleaner gives up the oldest epochs. True: it is worth trying again. */
static bool clean(struct unpacking *work, int *status, int *passes)
{
    bool worked = false;
    if (*status != CONCORDIA_FULL || ++*passes > CLEANER_PASSES_MAX)
        return false;
    int trouble = cleaner_pass(work->store, &worked);
    *status = trouble ? trouble : *status;
    return !trouble && (worked || *passes == 1);
}

static int begin_batch(struct unpacking *work, enum claim claim, uint64_t bytes)
{
    int status, passes = 0;
    do {
        status = packer_begin(&work->packer, work->store, claim, bytes);
        if (status == CONCORDIA_FULL)
            cleaner_hear_refusal(work->store, bytes);
    } while (clean(work, &status, &passes));
    return status;
}

static int seal(struct unpacking *work, enum claim claim)
{
    pthread_mutex_lock(&work->store->journal_lock);
    int status = seal_records(work->store, &work->records, claim);
    pthread_mutex_unlock(&work->store->journal_lock);
    records_reset(&work->records);
    return status;
}

static int end_batch(struct unpacking *work, int status)
{
    packer_end(&work->packer);
    if (!status)
        status = medium_barrier(&work->store->medium);
    if (!status)
        status = seal(work, CLAIM_CLEANING);
    space_release(&work->store->space, &work->packer.grant, true);
    return status;
}

static void add_seal(struct unpacking *work, struct seal numbers)
{
    joiner_flush(&work->joiner);
    records_add(&work->records, RECORD_SEAL, NULL, &numbers, sizeof numbers);
}

struct placed_piece {
    const struct object *object;
    const struct extent *extent;
};

static int compare_places(const void *a, const void *b)
{
    const struct extent *first = ((const struct placed_piece *)a)->extent;
    const struct extent *second = ((const struct placed_piece *)b)->extent;
    uint64_t left = first->arena_offset + first->dead_head;
    uint64_t right = second->arena_offset + second->dead_head;
    return (left > right) - (left < right);
}

static int write_pieces(struct unpacking *work, const struct placed_piece *pieces, size_t count)
{
    int status = CONCORDIA_OK;
    for (size_t first = 0, end = 0; !status && first < count; first = end) {
        uint64_t bytes = 0;
        for (; end < count && bytes < work->batch_bytes; end++)
            bytes += extent_end(pieces[end].extent) - extent_start(pieces[end].extent);
        status = begin_batch(work, CLAIM_CLEANING, bytes);
        if (status)
            break;
        for (size_t i = first; i < end && !status; i++)
            status = add_piece(work, pieces[i].object->name, pieces[i].extent);
        add_seal(work, (struct seal){0});
        status = end_batch(work, status);
    }
    return status;
}

/* In the order of the packs, so that each is fetched once. */
static int write_base_bytes(struct unpacking *work)
{
    const struct catalog *catalog = &work->index.catalog;
    struct placed_piece *pieces = calloc(catalog->usage.extents + 1, sizeof *pieces);
    if (!pieces)
        return fail_memory();
    size_t count = 0;
    for (const struct object *object = NULL; (object = catalog_next(catalog, object));)
        FOR_EACH_EXTENT (extent, object, 0)
            pieces[count++] = (struct placed_piece){object, extent};
    qsort(pieces, count, sizeof *pieces, compare_places);
    int status = write_pieces(work, pieces, count);
    free(pieces);
    return status;
}

/* The sizes and marks go straight into the catalog, of which the base is then written. */
static int write_base(struct unpacking *work)
{
    struct store *store = work->store;
    int status = write_base_bytes(work);
    if (status)
        return status;
    const struct object *object = NULL;
    while ((object = catalog_next(&work->index.catalog, object)))
        records_add_value(&work->records, RECORD_TRUNCATE, object->name, object->size);
    TAILQ_FOREACH (object, &work->index.catalog.cache, queue)
        records_add_value(&work->records, RECORD_CACHE, object->name, 1);
    struct seal base = work->manifest->oldest;
    base.sequence = store->catalog.sealed.sequence + 1;
    add_seal(work, base);
    status = records_check(&work->records);
    if (!status)
        status = catalog_apply(&store->catalog, &work->records, store->medium.path);
    records_reset(&work->records);
    return status ? status : rewrite_as(store, &base);
}

static int add_epoch(struct unpacking *work, const struct records *group)
{
    int status = index_apply(&work->index, group, s3_url(work->s3));
    struct record record;
    for (size_t at = 0; !status && at < group->last && records_next(group, &at, &record);) {
        const struct extent *pieces;
        size_t count = record_extents(&record, &pieces);
        for (size_t i = 0; i < count && !status; i++)
            status = add_piece(work, record.name, &pieces[i]);
        if (count == 0 && record.header->type != RECORD_PACK) {
            joiner_flush(&work->joiner);
            records_copy(&work->records, record.header, record.header->length);
        }
    }
    const struct seal *numbers = group_seal(group);
    add_seal(work, (struct seal){.epoch = 1, .step = numbers->step, .wall_ns = numbers->wall_ns});
    return status;
}

/* Some epochs of one history, from `*at` on. */
static int write_epochs(struct unpacking *work, const struct records *log, size_t *at)
{
    struct records group;
    uint64_t bytes = 0, cost = 0, history = 0;
    size_t end = *at;
    for (size_t next = end; cost < work->batch_bytes && log_next(log, &next, &group); end = next) {
        if (cost > 0 && group_seal(&group)->history != history)
            break;
        history = group_seal(&group)->history;
        bytes += group_payload(&group);
        cost += group_cost(&group);
    }
    int status = begin_batch(work, CLAIM_EPOCH, bytes);
    if (status)
        return status;
    while (!status && *at < end && log_next(log, at, &group))
        status = add_epoch(work, &group);
    work->store->next_history = history;
    return end_batch(work, status);
}

static int unpack(struct unpacking *work, const struct records *log)
{
    const struct seal *oldest = &work->manifest->oldest;
    struct records group;
    size_t at = 0;
    int status = index_init(&work->index);
    while (!status && work->index.catalog.sealed.sequence < oldest->sequence &&
           log_next(log, &at, &group))
        status = index_apply(&work->index, &group, s3_url(work->s3));
    if (!status)
        status = write_base(work);
    while (!status && at < log->length)
        status = write_epochs(work, log, &at);
    return status;
}

int replica_unpack(struct s3 *s3, const struct manifest *manifest, struct store *store)
{
    struct unpacking *work = calloc(1, sizeof *work);
    if (!work)
        return fail_memory();
    work->s3 = s3;
    work->manifest = manifest;
    work->store = store;
    work->joiner.packer = &work->packer;
    work->joiner.records = &work->records;
    work->batch_bytes = min_u64(PACK_BYTES_MAX, store->superblock.capacity / 32);
    struct records log = {0};
    int status = log_get(s3, manifest, &log);
    if (!status)
        status = unpack(work, &log);
    records_free(&log);
    records_free(&work->records);
    index_free(&work->index);
    free(work->pack.bytes);
    free(work);
    return status;
}
