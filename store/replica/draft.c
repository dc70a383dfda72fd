#include "store/replica/draft.h"

#include "base/error.h"
#include "base/hash.h"

#define FIRST_UNSENT_LIMIT (64 * MIB)
#define LOG_SLACK (64 * KIB)
#define CHANGES_BYTES_MAX (256 * KIB)

static int begin(struct draft *draft, struct s3 *s3)
{
    *draft = (struct draft){.s3 = s3, .unsent_limit = FIRST_UNSENT_LIMIT};
    return index_init(&draft->index);
}

int draft_begin_empty(struct draft *draft, struct s3 *s3)
{
    int status = begin(draft, s3);
    return status ? status : random_fill(&draft->seed, sizeof draft->seed);
}

static void forget_unneeded(struct index *index, uint64_t floor)
{
    for (size_t slot = 0; slot < index->pack_count; slot++)
        if (!index_needs(index, slot, floor))
            index->packs[slot] = (struct pack){0};
}

int draft_begin_from(struct draft *draft, struct s3 *s3, const struct manifest *manifest)
{
    int status = begin(draft, s3);
    if (!status)
        status = log_get(s3, manifest, &draft->log);
    struct records group;
    for (size_t at = 0; !status && log_next(&draft->log, &at, &group);) {
        status = index_apply(&draft->index, &group, s3_url(s3));
        if (group_seal(&group)->sequence <= manifest->oldest.sequence)
            draft->trail_at = at;
        else
            draft->trail_cost += group_cost(&group);
    }
    forget_unneeded(&draft->index, manifest->oldest.sequence);
    draft->seed = manifest->seed;
    draft->oldest = manifest->oldest;
    draft->newest = manifest->newest;
    draft->sent_length = draft->log.length;
    return status;
}

void draft_free(struct draft *draft)
{
    index_free(&draft->index);
    records_free(&draft->changes);
    records_free(&draft->pending);
    records_free(&draft->log);
    *draft = (struct draft){0};
}

static int keep_or_lose(struct draft *draft, int status)
{
    draft->is_lost |= status != CONCORDIA_OK;
    return status;
}

int draft_settle(struct draft *draft)
{
    struct records *changes = &draft->changes;
    if (changes->length == 0 && !changes->exhausted)
        return CONCORDIA_OK;
    records_copy(&draft->pending, changes->bytes, changes->length);
    records_add(changes, RECORD_SEAL, NULL, &(struct seal){.sequence = draft->newest.sequence + 1},
                sizeof(struct seal));
    int status = index_apply(&draft->index, changes, s3_url(draft->s3));
    records_reset(changes);
    return keep_or_lose(draft, status ? status : records_check(&draft->pending));
}

static void release(struct draft *draft, struct pack *pack)
{
    /* The analyser forgets that it is set to NULL. NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
    free(pack->unsent);
    pack->unsent = NULL;
    draft->unsent_bytes -= PACK_BYTES_MAX;
}

/* A jump may go over the same bytes several times before it lands. */
static int drop_dead_packs(struct draft *draft)
{
    int status = draft_settle(draft);
    draft->has_open_pack = false;
    uint64_t floor = draft->jumps ? UINT64_MAX : draft->oldest.sequence;
    for (size_t slot = 0; slot < draft->index.pack_count && !status; slot++) {
        struct pack *pack = &draft->index.packs[slot];
        if (!pack->unsent || index_needs(&draft->index, slot, floor))
            continue;
        release(draft, pack);
        *pack = (struct pack){0};
    }
    return status;
}

static int send_packs(struct draft *draft)
{
    int status = CONCORDIA_OK;
    for (size_t slot = 0; slot < draft->index.pack_count && !status; slot++) {
        struct pack *pack = &draft->index.packs[slot];
        if (!pack->unsent)
            continue;
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): as in release */
        status = s3_put(draft->s3, file_name(FILE_PACK, pack->id).text, pack->unsent, pack->length);
        if (!status)
            release(draft, pack);
        draft->has_sent = true;
    }
    return status;
}

int draft_send_packs(struct draft *draft)
{
    int status = drop_dead_packs(draft);
    return status ? status : send_packs(draft);
}

static int open_pack(struct draft *draft)
{
    int status = drop_dead_packs(draft);
    if (!status && draft->unsent_bytes >= draft->unsent_limit)
        status = send_packs(draft);
    size_t slot = 0;
    while (slot < draft->index.pack_count && draft->index.packs[slot].id)
        slot++;
    if (!status && slot == PACK_SLOTS)
        status = fail(CONCORDIA_FULL, "the replica %s has too many packs", s3_url(draft->s3));
    uint64_t id;
    if (!status)
        status = file_id_make(&id);
    if (status)
        return status;
    add_pack_record(&draft->changes, slot, id);
    status = draft_settle(draft);
    if (status)
        return status;
    if (!(draft->index.packs[slot].unsent = malloc(PACK_BYTES_MAX)))
        return keep_or_lose(draft, fail_memory());
    draft->unsent_bytes += PACK_BYTES_MAX;
    draft->open_slot = slot;
    draft->has_open_pack = true;
    return CONCORDIA_OK;
}

int draft_write(struct draft *draft, const char *name, uint64_t offset, const void *bytes,
                uint32_t length)
{
    bool fits = draft->has_open_pack &&
                draft->index.packs[draft->open_slot].length + length <= PACK_BYTES_MAX;
    int status = fits ? CONCORDIA_OK : open_pack(draft);
    if (status)
        return status;
    struct pack *pack = &draft->index.packs[draft->open_slot];
    memcpy(pack->unsent + pack->length, bytes, length);
    records_add_extent(
        &draft->changes, name,
        &(struct extent){offset, segment_offset(&pack_geometry, draft->open_slot) + pack->length,
                         hash64(bytes, length, draft->seed), .length = length});
    pack->length += length;
    return draft->changes.length > CHANGES_BYTES_MAX ? draft_settle(draft) : CONCORDIA_OK;
}

int draft_seal(struct draft *draft, const struct seal *commit, uint64_t budget)
{
    int status = draft_settle(draft);
    if (status)
        return status;
    struct seal seal = *commit;
    seal.sequence = draft->newest.sequence + 1;
    records_add(&draft->pending, RECORD_SEAL, NULL, &seal, sizeof seal);
    records_copy(&draft->log, draft->pending.bytes, draft->pending.length);
    if (draft->pending.exhausted || draft->log.exhausted)
        return keep_or_lose(draft, fail_memory());
    draft->trail_cost += group_cost(&draft->pending);
    records_reset(&draft->pending);
    if (draft->jumps || draft->newest.epoch == 0 || seal.epoch != draft->newest.epoch + 1) {
        draft->oldest = seal;
        draft->trail_at = draft->log.length;
        draft->trail_cost = 0;
    }
    draft->newest = seal;
    draft->jumps = false;
    for (struct records group;
         draft->trail_cost > budget && log_next(&draft->log, &draft->trail_at, &group);) {
        draft->trail_cost -= group_cost(&group);
        draft->oldest = *group_seal(&group);
    }
    return CONCORDIA_OK;
}

static bool is_overgrown(const struct draft *draft, size_t bytes)
{
    return bytes > 2 * catalog_index_bytes(&draft->index.catalog) + LOG_SLACK;
}

static int rewrite_log(struct draft *draft)
{
    struct index base;
    struct records group, log = {0};
    int status = index_init(&base);
    for (size_t at = 0; !status && at < draft->trail_at && log_next(&draft->log, &at, &group);)
        status = index_apply(&base, &group, s3_url(draft->s3));
    for (size_t slot = 0; slot < base.pack_count; slot++)
        if (base.packs[slot].id != draft->index.packs[slot].id)
            base.packs[slot].id = 0;
    if (!status)
        index_describe(&base, &log);
    index_free(&base);
    records_add(&log, RECORD_SEAL, NULL, &draft->oldest, sizeof draft->oldest);
    size_t base_bytes = log.length;
    records_copy(&log, draft->log.bytes + draft->trail_at, draft->log.length - draft->trail_at);
    if (!status)
        status = records_check(&log);
    records_free(status ? &log : &draft->log);
    if (status)
        return status;
    draft->log = log;
    draft->trail_at = draft->base_bytes = base_bytes;
    draft->sent_length = 0;
    return CONCORDIA_OK;
}

int draft_shorten(struct draft *draft)
{
    if (draft->jumps && is_overgrown(draft, draft->pending.length)) {
        records_reset(&draft->log);
        records_reset(&draft->pending);
        draft->trail_at = draft->sent_length = 0;
        index_describe(&draft->index, &draft->pending);
        return keep_or_lose(draft, records_check(&draft->pending));
    }
    /* The oldest state may be far larger than the newest, and then a rewrite gains nothing. */
    bool may_gain = draft->trail_at == draft->log.length || draft->trail_at > 2 * draft->base_bytes;
    return !draft->jumps && may_gain && is_overgrown(draft, draft->trail_at) ? rewrite_log(draft)
                                                                             : CONCORDIA_OK;
}

/* A new part takes in those that are not twice as long, so there are few, and few are sent again.
 */
int draft_send_log(struct draft *draft, struct manifest *manifest)
{
    size_t start = draft->sent_length, count = start ? manifest->part_count : 0;
    while (count > 0 && (count == MANIFEST_PARTS_MAX ||
                         manifest->parts[count - 1].length < 2 * (draft->log.length - start)))
        start -= manifest->parts[--count].length;
    struct index_part part = {.length = draft->log.length - start};
    int status = file_id_make(&part.id);
    if (status)
        return status;
    part.checksum = hash64(draft->log.bytes + start, part.length, part.id);
    memset(manifest->parts + count, 0, (MANIFEST_PARTS_MAX - count) * sizeof part);
    manifest->parts[count] = part;
    manifest->part_count = count + 1;
    manifest->seed = draft->seed;
    manifest->oldest = draft->oldest;
    manifest->newest = draft->newest;
    return s3_put(draft->s3, file_name(FILE_INDEX, part.id).text, draft->log.bytes + start,
                  part.length);
}
