#include "store/replica/mirror.h"

#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "store/replica/stale.h"

#define PASSES_MAX 32
#define MEMORY_SHARE 8 /* unsent packs take at most one part in so many of the machine's memory */

void mirror_begin(struct mirror *mirror, struct source *source, struct draft *draft,
                  uint64_t budget)
{
    *mirror = (struct mirror){source, draft, budget, .at = draft->newest};
}

void mirror_free(struct mirror *mirror)
{
    stale_clear(&mirror->stale);
}

/* How many of these bytes the draft has already, as one piece. */
static uint64_t bytes_held(const struct draft *draft, const char *name, uint64_t start,
                           const unsigned char *bytes, uint64_t length)
{
    const struct object *copy = catalog_find(&draft->index.catalog, name);
    const struct extent *piece = copy ? extents_find(&copy->extents, start) : NULL;
    return piece && piece->object_offset == start && !piece->dead_head && !piece->dead_tail &&
                   piece->length <= length &&
                   !draft->index.packs[segment_at(&pack_geometry, piece->arena_offset)].condemned &&
                   piece->checksum == hash64(bytes, piece->length, draft->seed)
               ? piece->length
               : 0;
}

static int copy_piece(struct mirror *mirror, const struct object *object, uint64_t start,
                      uint64_t *end)
{
    unsigned char bytes[PIECE_BYTES];
    int status = source_read(mirror->source, object, start, end, bytes);
    uint64_t length = *end - start, done = 0;
    for (uint64_t held = 1; !status && held > 0 && done < length; done += held)
        held = bytes_held(mirror->draft, object->name, start + done, bytes + done, length - done);
    if (status || done == length)
        return status;
    return draft_write(mirror->draft, object->name, start + done, bytes + done,
                       (uint32_t)(length - done));
}

static int copy_range(struct mirror *mirror, const struct object *object, struct range range,
                      struct table *missed)
{
    int status = CONCORDIA_OK;
    for (uint64_t start = range.start, end; !status && start < range.end; start = end) {
        const struct extent *extent = extents_find(&object->extents, start);
        if (!extent || extent_start(extent) >= range.end)
            break;
        start = max_u64(start, extent_start(extent));
        end = min_u64(round_up(start + 1, PIECE_BYTES), range.end);
        status = copy_piece(mirror, object, start, &end);
        if (status == CONCORDIA_EXPIRED) {
            end = max_u64(end, min_u64(extent_end(extent), range.end));
            status = stale_add(missed, object->name, start, end);
        }
    }
    return status;
}

/* CONCORDIA_EXPIRED, with no message: some are still stale. */
static int copy_stale(struct mirror *mirror)
{
    struct table missed = {0};
    int status = CONCORDIA_OK;
    for (struct table_node *node = NULL; !status && (node = table_next(&mirror->stale, node));) {
        struct stale_object *stale = (struct stale_object *)node;
        const struct object *object = catalog_find(&mirror->source->store.catalog, stale->name);
        ranges_merge(&stale->ranges);
        for (size_t i = 0; object && i < stale->ranges.count && !status; i++)
            status = copy_range(mirror, object, stale->ranges.items[i], &missed);
    }
    int settled = draft_settle(mirror->draft);
    status = settled ? settled : status;
    stale_clear(status ? &missed : &mirror->stale);
    if (status)
        return status;
    mirror->stale = missed;
    return missed.count > 0 ? CONCORDIA_EXPIRED : CONCORDIA_OK;
}

static bool is_sealed(const struct mirror *mirror)
{
    const struct draft *draft = mirror->draft;
    return mirror->at.epoch == 0 || (!draft->jumps && same_commit(&mirror->at, &draft->newest));
}

static int seal(struct mirror *mirror)
{
    if (is_sealed(mirror))
        return CONCORDIA_OK;
    int status = copy_stale(mirror);
    return status ? status : draft_seal(mirror->draft, &mirror->at, mirror->budget);
}

/* Takes in groups up to a sequence number. With `seals`, each epoch gets a group of its own. */
static int advance(struct mirror *mirror, uint64_t last, bool seals)
{
    const struct seal *reached = &mirror->source->store.catalog.sealed;
    for (bool moved; reached->sequence < last;) {
        int status = seals ? seal(mirror) : CONCORDIA_OK;
        if (status)
            return status;
        status = source_next(mirror->source, &moved);
        mirror->follows = !status;
        if (status || !moved)
            return status;
        bool is_amendment = reached->epoch == mirror->at.epoch;
        mirror->draft->jumps |= !seals && !is_amendment;
        mirror->at = *reached;
        status = outline_follow(mirror, is_amendment);
        mirror->draft->is_lost |= status != CONCORDIA_OK;
        if (status)
            return status;
    }
    return CONCORDIA_OK;
}

/* Finds our commit in the present journal, or else goes by the bytes. */
static int find_place(struct mirror *mirror, bool hurries)
{
    struct survey survey;
    const struct seal *reached = &mirror->source->store.catalog.sealed;
    int status = source_rewind(mirror->source, &mirror->at, hurries ? 0 : mirror->budget, &survey);
    if (status)
        return status;
    uint64_t place = survey.known ? survey.known : survey.start;
    for (bool moved = true; !status && moved && reached->sequence < place;)
        status = source_next(mirror->source, &moved);
    if (status || reached->sequence < place)
        return status ? status : CONCORDIA_EXPIRED;
    mirror->draft->jumps |= !survey.known;
    mirror->at = *reached;
    mirror->follows = true;
    status = outline_compare(mirror, survey.known != 0);
    mirror->draft->is_lost |= status != CONCORDIA_OK;
    return status ? status : advance(mirror, survey.start, false);
}

static int make_pass(struct mirror *mirror, bool hurries)
{
    uint64_t reached;
    int status = mirror->follows ? CONCORDIA_OK : find_place(mirror, hurries);
    if (!status)
        status = source_reached(mirror->source, &reached);
    if (!status)
        status = advance(mirror, reached + MARK_LAG_MAX, !hurries);
    return status ? status : seal(mirror);
}

/* What changes all the time has to be read in one go, and sent only afterwards. */
static void allow_more_memory(struct draft *draft)
{
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    if (2 * draft->unsent_limit <= memory / MEMORY_SHARE)
        draft->unsent_limit *= 2;
}

int mirror_catch_up(struct mirror *mirror)
{
    struct draft *draft = mirror->draft;
    int status = outline_condemn_packs(mirror);
    draft->is_lost |= status != CONCORDIA_OK;
    bool hurries = mirror->budget == 0;
    for (int pass = 0; pass < PASSES_MAX && !status; pass++) {
        draft->has_sent = false;
        status = make_pass(mirror, hurries);
        if (status != CONCORDIA_EXPIRED)
            return status;
        /* A new journal may still have our place, but bytes that have gone mean a jump. */
        hurries |= mirror->follows;
        if (pass > 0 && draft->has_sent)
            allow_more_memory(draft);
        status = draft_shorten(draft);
        if (!status)
            status = patience_check(&draft->s3->http.patience);
    }
    return status ? status
                  : fail(CONCORDIA_EXPIRED,
                         "the writer of %s reuses its room faster than it can be read; a larger "
                         "store would help",
                         mirror->source->store.medium.path);
}
