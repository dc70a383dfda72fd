#include "store/space.h"

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"

#define NO_TAIL UINT32_MAX

int space_init(struct space *space, const struct superblock *superblock, uint32_t sector)
{
    *space = (struct space){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .superblock = superblock,
                            .alignment = (uint32_t)max_u64(sector, PAYLOAD_ALIGNMENT)};
    space->segments = calloc(superblock->segment_count, sizeof *space->segments);
    return space->segments ? CONCORDIA_OK : fail_memory();
}

void space_destroy(struct space *space)
{
    free(space->segments);
}

static void make_free(struct space *space, uint32_t number)
{
    struct segment *segment = &space->segments[number];
    *segment = (struct segment){SEGMENT_FREE, .condemned = segment->condemned && space->wiping};
    space->free_count++;
    space->search_from = (uint32_t)min_u64(space->search_from, number);
}

/* One that has yet to be wiped is the last choice, since it would have to be emptied again. */
static uint32_t take_free(struct space *space, enum segment_use use)
{
    const struct segment *segments = space->segments;
    while (segments[space->search_from].use != SEGMENT_FREE)
        space->search_from++;
    uint32_t number = space->search_from;
    for (uint32_t other = number;
         segments[number].condemned && other < space->superblock->segment_count; other++)
        if (segments[other].use == SEGMENT_FREE && !segments[other].condemned)
            number = other;
    space->free_count--;
    space->segments[number].use = use;
    space->segments[number].condemned |= use == SEGMENT_JOURNAL && space->condemns_journal;
    return number;
}

static void close_tail(struct space *space, uint32_t number)
{
    for (uint32_t i = 0; space->segments[number].is_tail; i++)
        if (space->tails[i] == number) {
            space->tails[i] = space->tails[--space->tail_count];
            space->segments[number].is_tail = false;
        }
}

/* Its room is not lost: the cleaner sees it as dead. */
static void close_fullest_tail(struct space *space)
{
    uint32_t fullest = space->tails[0];
    for (const uint32_t *tail = space->tails; tail < space->tails + space->tail_count; tail++)
        if (!space->segments[*tail].cold &&
            (space->segments[fullest].cold ||
             space->segments[*tail].filled > space->segments[fullest].filled))
            fullest = *tail;
    close_tail(space, fullest);
}

static void offer_tail(struct space *space, uint32_t number, uint64_t filled, bool cold)
{
    struct segment *segment = &space->segments[number];
    segment->filled = (uint32_t)filled;
    if (filled == segment_bytes(space->superblock) || segment->condemned)
        return;
    if (space->tail_count == TAILS_MAX)
        close_fullest_tail(space);
    segment->is_tail = true;
    segment->cold = cold;
    space->tails[space->tail_count++] = number;
}

static void pin(struct space *space, uint32_t number)
{
    space->pinned_count += space->segments[number].pins++ == 0;
    leases_take(&space->leases, number);
}

static void unpin(struct space *space, uint32_t number)
{
    if (--space->segments[number].pins > 0)
        return;
    space->pinned_count--;
    leases_give_up(&space->leases, number);
}

void space_note_journal(struct space *space, uint32_t segment)
{
    space->segments[segment].use = SEGMENT_JOURNAL;
    space->journal_count++;
}

static bool is_idle(const struct space *space, uint32_t number)
{
    const struct segment *segment = &space->segments[number];
    return segment->use == SEGMENT_PAYLOAD && segment->pins == 0 &&
           leases_available(&space->leases, number);
}

void space_offer(struct space *space, uint32_t segment, uint64_t used)
{
    pthread_mutex_lock(&space->lock);
    /* The few tails that are kept should be worth having. */
    if (is_idle(space, segment) && !space->segments[segment].cold &&
        used <= segment_bytes(space->superblock) / 8 * 7) {
        close_tail(space, segment);
        if (used == 0)
            make_free(space, segment);
        else
            offer_tail(space, segment, round_up(used, space->alignment), false);
    }
    pthread_mutex_unlock(&space->lock);
}

void space_note_catalog(struct space *space, uint32_t occupied, uint64_t index_bytes)
{
    /* Records do not fill a segment to its end, and the last seal may be stretched. */
    uint64_t bytes = index_bytes + index_bytes / 8 + 2 * FORMAT_PAGE;
    pthread_mutex_lock(&space->lock);
    space->occupied = occupied;
    space->index_segments = (uint32_t)(bytes >> space->superblock->segment_shift) + 1;
    pthread_mutex_unlock(&space->lock);
}

void space_note_retained(struct space *space, uint32_t retained)
{
    pthread_mutex_lock(&space->lock);
    space->retained = retained;
    pthread_mutex_unlock(&space->lock);
}

/* Beyond a new journal: one segment to move into, and some for the records of moves and drops. */
static uint32_t reserve(const struct space *space, enum claim claim)
{
    uint32_t index = space->index_segments;
    return claim == CLAIM_REWRITING ? 0 : claim == CLAIM_CLEANING ? index : index + index / 8 + 2;
}

static uint32_t emptiest_tail(const struct space *space, enum claim claim)
{
    uint32_t best = NO_TAIL;
    for (const uint32_t *tail = space->tails; tail < space->tails + space->tail_count; tail++)
        if (space->segments[*tail].cold == (claim != CLAIM_EPOCH) &&
            (best == NO_TAIL || space->segments[*tail].filled < space->segments[best].filled))
            best = *tail;
    return best;
}

static uint64_t bytes_of(const struct space *space, uint64_t segments, uint64_t less)
{
    return (segments - min_u64(segments, less)) << space->superblock->segment_shift;
}

static uint64_t ready_bytes(const struct space *space, enum claim claim, uint32_t tail)
{
    if (space->free_count < reserve(space, claim))
        return 0;
    uint64_t whole = bytes_of(space, space->free_count, reserve(space, claim));
    return tail == NO_TAIL
               ? whole
               : whole + segment_bytes(space->superblock) - space->segments[tail].filled;
}

struct room space_room(struct space *space, enum claim claim)
{
    pthread_mutex_lock(&space->lock);
    uint32_t count = space->superblock->segment_count, kept = reserve(space, claim);
    uint64_t taken = (uint64_t)space->occupied + space->retained + space->pinned_count;
    uint64_t ready = ready_bytes(space, claim, emptiest_tail(space, claim));
    struct room room = {
        .ready = ready,
        .potential = max_u64(ready, bytes_of(space, count, kept + space->journal_count + taken)),
        .retained = bytes_of(space, space->retained, 0),
        .usable = bytes_of(space, count, kept + space->journal_count),
        .lacking = kept - (uint32_t)min_u64(kept, space->free_count)};
    pthread_mutex_unlock(&space->lock);
    return room;
}

static int grant_locked(struct space *space, enum claim claim, uint64_t least, uint64_t most,
                        struct grant *grant)
{
    uint32_t tail = emptiest_tail(space, claim);
    uint64_t ready = ready_bytes(space, claim, tail);
    if (ready < least)
        return CONCORDIA_FULL;
    uint64_t bytes = round_up(min_u64(most, ready), space->alignment);
    if (bytes == 0)
        return CONCORDIA_OK;

    uint32_t skew = tail == NO_TAIL ? 0 : space->segments[tail].filled;
    uint32_t count = (uint32_t)divide_up(skew + bytes, segment_bytes(space->superblock));
    uint32_t *segments = malloc(count * sizeof *segments);
    if (!segments)
        return fail_memory();
    for (uint32_t i = 0; i < count; i++) {
        segments[i] = i == 0 && skew ? tail : take_free(space, SEGMENT_PAYLOAD);
        close_tail(space, segments[i]);
        pin(space, segments[i]);
    }
    *grant = (struct grant){segments, count, skew, bytes, .cold = claim != CLAIM_EPOCH};
    return CONCORDIA_OK;
}

int space_grant(struct space *space, enum claim claim, uint64_t least, uint64_t most,
                struct grant *grant)
{
    *grant = (struct grant){0};
    pthread_mutex_lock(&space->lock);
    int status = grant_locked(space, claim, least, max_u64(least, most), grant);
    pthread_mutex_unlock(&space->lock);
    return status;
}

void space_trim(struct space *space, struct grant *grant, uint64_t used)
{
    uint64_t size = segment_bytes(space->superblock);
    grant->bytes = round_up(used, space->alignment);
    uint64_t end = grant->skew + grant->bytes;
    uint32_t kept = (uint32_t)divide_up(end, size);
    pthread_mutex_lock(&space->lock);
    while (grant->segment_count > kept) {
        unpin(space, grant->segments[--grant->segment_count]);
        make_free(space, grant->segments[grant->segment_count]);
    }
    if (kept > 0)
        offer_tail(space, grant->segments[kept - 1], end - (kept - 1) * size, grant->cold);
    pthread_mutex_unlock(&space->lock);
}

void space_release(struct space *space, struct grant *grant, bool settled)
{
    pthread_mutex_lock(&space->lock);
    for (uint32_t i = 0; i < grant->segment_count; i++) {
        struct segment *segment = &space->segments[grant->segments[i]];
        if (settled || segment->unsettled)
            unpin(space, grant->segments[i]);
        else
            segment->unsettled = true; /* which inherits the pin */
    }
    pthread_mutex_unlock(&space->lock);
    free(grant->segments);
    *grant = (struct grant){0};
}

void space_settle(struct space *space)
{
    pthread_mutex_lock(&space->lock);
    for (uint32_t number = 0; number < space->superblock->segment_count; number++)
        if (space->segments[number].unsettled) {
            space->segments[number].unsettled = false;
            unpin(space, number);
        }
    pthread_mutex_unlock(&space->lock);
}

int space_take_journal(struct space *space, enum claim claim, uint32_t count, uint32_t *segments)
{
    pthread_mutex_lock(&space->lock);
    /* Records that fit where the journal is need only leave a rewrite and a drop possible. */
    uint32_t needed = count                  ? reserve(space, claim) + count
                      : claim == CLAIM_EPOCH ? space->index_segments + 1
                                             : 0;
    bool found = space->free_count >= needed;
    for (uint32_t i = 0; found && i < count; i++, space->journal_count++)
        segments[i] = take_free(space, SEGMENT_JOURNAL);
    pthread_mutex_unlock(&space->lock);
    return found ? CONCORDIA_OK
                 : fail(CONCORDIA_FULL, "the store is full: its %s has no room for more records",
                        size_text(space->superblock->capacity).text);
}

void space_return_journal(struct space *space, const uint32_t *segments, size_t count)
{
    pthread_mutex_lock(&space->lock);
    for (size_t i = 0; i < count; i++, space->journal_count--)
        make_free(space, segments[i]);
    pthread_mutex_unlock(&space->lock);
}

void space_expire_leases(struct space *space)
{
    pthread_mutex_lock(&space->lock);
    leases_expire(&space->leases);
    pthread_mutex_unlock(&space->lock);
}

bool space_is_idle(struct space *space, uint32_t segment, struct segment *state)
{
    pthread_mutex_lock(&space->lock);
    *state = space->segments[segment];
    if (state->is_tail && !state->cold)
        state->is_tail = segment == emptiest_tail(space, CLAIM_EPOCH);
    bool idle = is_idle(space, segment);
    pthread_mutex_unlock(&space->lock);
    return idle;
}

bool space_seize(struct space *space, uint32_t segment)
{
    pthread_mutex_lock(&space->lock);
    bool idle = is_idle(space, segment);
    if (idle) {
        close_tail(space, segment);
        pin(space, segment);
    }
    pthread_mutex_unlock(&space->lock);
    return idle;
}

void space_let_go(struct space *space, uint32_t segment)
{
    pthread_mutex_lock(&space->lock);
    unpin(space, segment);
    pthread_mutex_unlock(&space->lock);
}

void space_free(struct space *space, uint32_t segment)
{
    pthread_mutex_lock(&space->lock);
    unpin(space, segment);
    space->segments[segment].condemned &= space->segments[segment].use != SEGMENT_WIPING;
    make_free(space, segment);
    pthread_mutex_unlock(&space->lock);
}

void space_note_damage(struct space *space, uint32_t segment)
{
    pthread_mutex_lock(&space->lock);
    space->segments[segment].damaged = true;
    pthread_mutex_unlock(&space->lock);
}

void space_condemn(struct space *space, uint32_t segment, bool wipe)
{
    pthread_mutex_lock(&space->lock);
    space->wiping = wipe;
    space->condemns_journal = true;
    space->segments[segment].condemned = wipe || space->segments[segment].use != SEGMENT_FREE;
    close_tail(space, segment);
    pthread_mutex_unlock(&space->lock);
}

void space_spare_journal(struct space *space)
{
    pthread_mutex_lock(&space->lock);
    space->condemns_journal = false;
    pthread_mutex_unlock(&space->lock);
}

void space_pardon(struct space *space)
{
    pthread_mutex_lock(&space->lock);
    space->wiping = space->condemns_journal = false;
    for (uint32_t number = 0; number < space->superblock->segment_count; number++)
        space->segments[number].condemned = false;
    pthread_mutex_unlock(&space->lock);
}

bool space_seize_to_wipe(struct space *space, uint32_t number)
{
    struct segment *segment = &space->segments[number];
    pthread_mutex_lock(&space->lock);
    bool soiled = segment->condemned && segment->use == SEGMENT_FREE;
    if (soiled) {
        space->free_count--;
        segment->use = SEGMENT_WIPING;
        pin(space, number);
    }
    pthread_mutex_unlock(&space->lock);
    return soiled;
}
