#include "store/verify.h"

#include "base/error.h"
#include "store/bulk.h"
#include "store/header.h"

#define TRIES 3 /* beside a writer that keeps overtaking us */

#define BYTES_AT_ONCE (64 * MIB)
#define EXTENTS_AT_ONCE 16384

struct checker {
    struct store *store;
    struct verification *result;
    struct fetcher fetcher;
    uint64_t from; /* the sequence number of the first state to check */
    progress_report *report;
    uint64_t total_bytes;
    bool measuring; /* only counts the bytes */

    /* Unless NULL, extents are taken for whole and checked later, many at a time. */
    struct bulk *later;

    /* Indices of the damage that may still be live. What is dead stays dead. */
    size_t *suspects, suspect_count, suspect_capacity;
};

void verification_free(struct verification *result)
{
    for (size_t i = 0; i < result->damage_count; i++)
        free(result->damage[i].name);
    free(result->damage);
    free(result->journal_damage);
    memset(result, 0, sizeof *result);
}

static int note_damage(struct checker *checker, const char *name, const struct extent *extent)
{
    struct verification *result = checker->result;
    char *copy = strdup(name);
    if (!copy ||
        !array_reserve(&result->damage, &result->damage_capacity, result->damage_count + 1,
                       sizeof *result->damage) ||
        !array_reserve(&checker->suspects, &checker->suspect_capacity, checker->suspect_count + 1,
                       sizeof *checker->suspects)) {
        free(copy);
        return fail_memory();
    }
    checker->suspects[checker->suspect_count++] = result->damage_count;
    result->damage[result->damage_count++] = (struct damage){copy, *extent, false};
    return CONCORDIA_OK;
}

static int catch_up(struct checker *checker)
{
    return checker->later ? bulk_run(checker->later, "", NULL, NULL) : CONCORDIA_OK;
}

static int check_later(struct checker *checker, const struct extent *extent)
{
    const struct bulk *later = checker->later;
    bool is_due = later->bytes >= BYTES_AT_ONCE || later->count == EXTENTS_AT_ONCE;
    int status = is_due ? catch_up(checker) : CONCORDIA_OK;
    return status ? status : bulk_add(checker->later, extent, NULL);
}

static int check_extent(struct checker *checker, const char *name, const struct extent *extent)
{
    checker->result->checked_bytes += extent_bytes(extent);
    if (checker->measuring)
        return CONCORDIA_OK;
    if (checker->report)
        checker->report(checker->result->checked_bytes, checker->total_bytes);
    if (checker->later)
        return check_later(checker, extent);
    int status = fetcher_get(&checker->fetcher, name, extent, &(const unsigned char *){NULL});
    return status == CONCORDIA_DAMAGED ? note_damage(checker, name, extent) : status;
}

static int check_state(struct checker *checker)
{
    const struct catalog *catalog = &checker->store->catalog;
    for (const struct object *object = NULL; (object = catalog_next(catalog, object));)
        FOR_EACH_EXTENT (extent, object, 0) {
            int status = check_extent(checker, object->name, extent);
            if (status)
                return status;
        }
    return CONCORDIA_OK;
}

static bool is_live(const struct catalog *catalog, const char *name, const struct extent *logged)
{
    const struct object *object = catalog_find(catalog, name);
    if (!object)
        return false;
    FOR_EACH_EXTENT (extent, object, extent_start(logged)) {
        if (extent_start(extent) >= extent_end(logged))
            break;
        if (extent->arena_offset == logged->arena_offset && extent->checksum == logged->checksum)
            return true;
    }
    return false;
}

/* Bytes that their own epoch overwrote were never part of any. */
static int check_group(struct checker *checker, const struct records *group)
{
    struct record record;
    const struct extent *extents;
    int status = CONCORDIA_OK;
    for (size_t at = 0; !status && records_next(group, &at, &record);)
        for (size_t i = 0, count = record_extents(&record, &extents); i < count && !status; i++)
            if (is_live(&checker->store->catalog, record.name, &extents[i]))
                status = check_extent(checker, record.name, &extents[i]);
    return status;
}

static bool state_is_whole(struct checker *checker)
{
    for (; checker->suspect_count > 0; checker->suspect_count--) {
        const struct damage *damage =
            &checker->result->damage[checker->suspects[checker->suspect_count - 1]];
        if (is_live(&checker->store->catalog, damage->name, &damage->extent))
            return false;
    }
    return true;
}

static int check_groups(struct checker *checker, struct journal_reader *reader)
{
    struct store *store = checker->store;
    struct verification *result = checker->result;
    for (bool begun = false; reader_next(reader);) {
        int status = catalog_apply(&store->catalog, &reader->group, store->medium.path);
        if (status)
            return status;
        result->newest = reader->seal;
        if (reader->seal.sequence < checker->from)
            continue;
        if (result->oldest_epoch == 0)
            result->oldest_epoch = reader->seal.epoch;
        status = begun ? check_group(checker, &reader->group) : check_state(checker);
        if (status)
            return status;
        begun = true;
        if (state_is_whole(checker))
            result->good = reader->seal;
    }
    return reader_check(reader, store->anchor.durable);
}

static int reset_catalog(struct store *store)
{
    catalog_free(&store->catalog);
    return catalog_init(&store->catalog, &store->superblock);
}

static int examine(struct checker *checker)
{
    struct store *store = checker->store;
    struct verification *result = checker->result;
    verification_free(result);
    checker->suspect_count = 0;
    struct journal_reader reader;
    reader_begin(&reader, &store->medium, &store->superblock, &store->anchor);
    int status = reset_catalog(store);
    if (!status)
        status = check_groups(checker, &reader);
    reader_free(&reader);
    if (status == CONCORDIA_DAMAGED)
        status = (result->journal_damage = strdup(error_message())) ? CONCORDIA_OK : fail_memory();

    result->promised_epoch = max_u64(store->anchor.durable_epoch, result->newest.epoch);
    for (size_t i = 0; i < result->damage_count && !status; i++) {
        struct damage *damage = &result->damage[i];
        damage->in_newest = is_live(&store->catalog, damage->name, &damage->extent);
    }
    return status;
}

/* Most stores are whole. Only to tell which epochs are does each extent need checking in turn. */
static int examine_hopefully(struct checker *checker)
{
    struct bulk later = {checker->store, .in_place = true};
    checker->later = &later;
    int status = examine(checker);
    if (!status)
        status = catch_up(checker);
    checker->later = NULL;
    bulk_free(&later);
    bool is_damaged =
        status ? status == CONCORDIA_DAMAGED : !verification_is_clean(checker->result);
    return is_damaged ? examine(checker) : status;
}

static int check_store(struct store *store, progress_report *report, struct verification *result)
{
    struct checker checker = {
        store, result, {.store = store}, store->anchor.floor, .report = report};
    int status = CONCORDIA_OK;
    if (report) {
        checker.measuring = true;
        status = examine(&checker);
        checker.total_bytes = result->checked_bytes;
        checker.measuring = false;
    }
    if (!status)
        status = examine_hopefully(&checker);

    /* Below the floor nothing is promised, but a state that verifies is as good as any. */
    if (!status && result->good.sequence == 0 && !verification_is_clean(result)) {
        struct verification older = {0};
        checker.result = &older;
        checker.from = 0;
        checker.report = NULL;
        status = examine(&checker);
        result->good = older.good;
        verification_free(&older);
    }
    fetcher_free(&checker.fetcher);
    free(checker.suspects);
    return status;
}

/* Nothing that the good state or the readable journal needs is touched, so it can be repeated. */
static int repair(struct store *store, struct verification *result)
{
    struct seal seal = result->good;
    int status = reset_catalog(store);
    if (!status)
        status = store_load(store, UINT64_MAX, seal.sequence);
    store->anchor.floor = seal.sequence;
    if (!status)
        status = store_offer_space(store);
    if (status)
        return status;
    seal.sequence = max_u64(store->anchor.durable, result->newest.sequence) + 1;
    /* Damage may hide seals beyond the mark, which a replica has seen. */
    seal.sequence += result->journal_damage ? MARK_LAG_MAX : 0;
    seal.history = result->newest.history + (seal.epoch < result->promised_epoch);
    status = rewrite_as(store, &seal);
    result->repaired = !status;
    result->history = seal.history;
    return status;
}

/* History is not held, as a busy writer has little other room. If it went, it is left out. */
static int allow_for_writer(struct store *store, struct verification *result)
{
    if (result->journal_damage || result->good.sequence != result->newest.sequence)
        return store_check_expiry(store, result->newest.sequence, result->journal_damage);
    int status = store_check_expiry(store, 0, false);
    if (status != CONCORDIA_EXPIRED)
        return status;
    while (result->damage_count > 0)
        free(result->damage[--result->damage_count].name);
    result->oldest_epoch = result->newest.epoch;
    return CONCORDIA_OK;
}

static int check_spare_anchor(struct store *store, bool mends, struct verification *result)
{
    int status = header_read_anchors(&store->medium, &store->superblock, 2, &(struct anchor){0});
    result->spare_anchor_damaged = status == CONCORDIA_DAMAGED;
    if (!result->spare_anchor_damaged)
        return status;
    return mends ? store_persist_anchor(store) : CONCORDIA_OK;
}

int store_verify(const struct store_request *request, progress_report *report,
                 struct verification *result)
{
    *result = (struct verification){0};
    for (int try = 1;; try++) {
        struct store *store;
        int status = store_attach(request, &store);
        if (status)
            return status;
        status = check_store(store, report, result);
        if (!status && !verification_is_clean(result)) {
            if (request->mode != STORE_MAINTAIN)
                status = allow_for_writer(store, result);
            else if (result->good.epoch > 0)
                status = repair(store, result);
        }
        if (!status && verification_is_clean(result))
            status = check_spare_anchor(store, request->mode == STORE_MAINTAIN, result);
        store_close(store, true);
        if (status != CONCORDIA_EXPIRED || try == TRIES)
            return status;
    }
}
