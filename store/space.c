#include "store/space.h"

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"

#define RESERVED_SEGMENTS 2

struct segment {
    enum {
        SEGMENT_EMPTY,
        SEGMENT_JOURNAL,
        SEGMENT_PAYLOAD
    } use;
    bool offered; /* counted in empty_count or listed in tails at some time: free of other leases */
    uint32_t filled; /* bytes handed out */
    uint32_t sealed; /* the end of the last extent that a sealed epoch has here */
};

int space_init(struct space *space, const struct superblock *superblock)
{
    *space = (struct space){.lock = PTHREAD_MUTEX_INITIALIZER, .superblock = superblock};
    space->segments = calloc(superblock->segment_count, sizeof *space->segments);
    space->tails = calloc(superblock->segment_count, sizeof *space->tails);
    return space->segments && space->tails ? CONCORDIA_OK : fail_memory();
}

void space_destroy(struct space *space)
{
    free(space->segments);
    free(space->tails);
}

bool space_note_journal(struct space *space, uint64_t segment)
{
    if (segment >= space->superblock->segment_count ||
        space->segments[segment].use != SEGMENT_EMPTY)
        return false;
    space->segments[segment].use = SEGMENT_JOURNAL;
    return true;
}

bool space_note_payload(struct space *space, uint64_t arena_offset, uint64_t length)
{
    const struct superblock *superblock = space->superblock;
    uint64_t number = (arena_offset - sizeof(struct header)) >> superblock->segment_shift;
    if (arena_offset < sizeof(struct header) || number >= superblock->segment_count)
        return false;
    struct segment *segment = &space->segments[number];
    uint64_t end = arena_offset - segment_offset(superblock, number) + length;
    pthread_mutex_lock(&space->lock);
    bool possible = end <= segment_bytes(superblock) && segment->use != SEGMENT_JOURNAL;
    if (possible) {
        segment->use = SEGMENT_PAYLOAD;
        segment->sealed = (uint32_t)max_u64(segment->sealed, round_up(end, PAYLOAD_ALIGNMENT));
    }
    pthread_mutex_unlock(&space->lock);
    return possible;
}

/* Makes the room beyond `filled` bytes of a segment available. */
static void offer(struct space *space, uint32_t number, uint64_t filled)
{
    struct segment *segment = &space->segments[number];
    segment->use = filled ? SEGMENT_PAYLOAD : SEGMENT_EMPTY;
    segment->offered = true;
    segment->filled = (uint32_t)filled;
    if (filled == 0) {
        space->empty_count++;
        space->search_from = (uint32_t)min_u64(space->search_from, number);
    } else if (filled < segment_bytes(space->superblock)) {
        space->tails[space->tail_count++] = number;
    }
}

static void offer_unleased(struct space *space)
{
    for (uint32_t number = 0; number < space->superblock->segment_count; number++) {
        const struct segment *segment = &space->segments[number];
        if (!segment->offered && segment->use != SEGMENT_JOURNAL &&
            leases_available(&space->leases, number))
            offer(space, number, segment->sealed);
    }
}

void space_begin_writing(struct space *space, struct header *header)
{
    leases_begin(&space->leases, header);
    offer_unleased(space);
}

void space_rewind(struct space *space)
{
    pthread_mutex_lock(&space->lock);
    space->tail_count = space->empty_count = 0;
    for (uint32_t number = 0; number < space->superblock->segment_count; number++)
        space->segments[number].offered = false;
    offer_unleased(space);
    pthread_mutex_unlock(&space->lock);
}

static void reclaim_leases(struct space *space)
{
    if (leases_expire(&space->leases))
        offer_unleased(space);
}

static uint32_t take_empty(struct space *space)
{
    uint32_t number = space->search_from;
    while (space->segments[number].use != SEGMENT_EMPTY || !space->segments[number].offered)
        number++;
    space->search_from = number + 1;
    space->empty_count--;
    return number;
}

/* The largest grant possible: the emptiest tail, whose place goes to `tail`, and whole segments. */
static uint64_t room(const struct space *space, uint32_t *tail)
{
    uint64_t size = segment_bytes(space->superblock), filled = size;
    for (uint32_t i = 0; i < space->tail_count; i++)
        if (space->segments[space->tails[i]].filled < filled) {
            filled = space->segments[space->tails[i]].filled;
            *tail = i;
        }
    uint64_t whole = space->empty_count - min_u64(space->empty_count, RESERVED_SEGMENTS);
    return size - filled + whole * size;
}

static int grant_locked(struct space *space, uint64_t least, uint64_t most, struct grant *grant)
{
    uint32_t tail = 0;
    uint64_t available = room(space, &tail), size = segment_bytes(space->superblock);
    if (available < most) {
        reclaim_leases(space);
        available = room(space, &tail);
    }
    if (available < least)
        return fail(CONCORDIA_FULL, "the store is full: the epoch needs %s, and %s of %s is left",
                    size_text(least).text, size_text(available).text,
                    size_text(space->superblock->capacity).text);
    uint64_t bytes = round_up(min_u64(most, available), PAYLOAD_ALIGNMENT);
    if (bytes == 0)
        return CONCORDIA_OK;

    uint32_t skew = space->tail_count ? space->segments[space->tails[tail]].filled : 0;
    uint32_t count = (uint32_t)divide_up(skew + bytes, size);
    uint32_t *segments = calloc(count, sizeof *segments);
    if (!segments)
        return fail_memory();
    if (skew) {
        segments[0] = space->tails[tail];
        space->tails[tail] = space->tails[--space->tail_count];
    }
    for (uint32_t i = 0; i < count; i++) {
        if (i > 0 || !skew)
            segments[i] = take_empty(space);
        space->segments[segments[i]].use = SEGMENT_PAYLOAD;
        space->segments[segments[i]].filled = (uint32_t)size;
        leases_take(&space->leases, segments[i]);
    }
    *grant = (struct grant){segments, count, skew, bytes};
    return CONCORDIA_OK;
}

uint64_t space_room(struct space *space)
{
    uint32_t tail;
    pthread_mutex_lock(&space->lock);
    uint64_t available = room(space, &tail);
    pthread_mutex_unlock(&space->lock);
    return available;
}

int space_grant(struct space *space, uint64_t least, uint64_t most, struct grant *grant)
{
    *grant = (struct grant){0};
    pthread_mutex_lock(&space->lock);
    int status = grant_locked(space, least, max_u64(least, most), grant);
    pthread_mutex_unlock(&space->lock);
    return status;
}

void space_trim(struct space *space, struct grant *grant, uint64_t used)
{
    uint64_t size = segment_bytes(space->superblock);
    grant->bytes = round_up(used, PAYLOAD_ALIGNMENT);
    uint64_t end = grant->skew + grant->bytes;
    pthread_mutex_lock(&space->lock);
    for (uint64_t i = end / size; i < grant->segment_count; i++)
        offer(space, grant->segments[i], i == end / size ? end % size : 0);
    pthread_mutex_unlock(&space->lock);
}

void grant_free(struct grant *grant)
{
    free(grant->segments);
    *grant = (struct grant){0};
}

uint64_t grant_locate(const struct grant *grant, const struct superblock *superblock,
                      uint64_t position, uint64_t *contiguous)
{
    uint64_t place = grant->skew + position, within = place % segment_bytes(superblock);
    *contiguous = segment_bytes(superblock) - within;
    return segment_offset(superblock, grant->segments[place >> superblock->segment_shift]) + within;
}

int space_take_journal(struct space *space, bool use_reserve, uint32_t *segment)
{
    uint32_t kept = use_reserve ? 0 : RESERVED_SEGMENTS;
    pthread_mutex_lock(&space->lock);
    if (space->empty_count <= kept)
        reclaim_leases(space);
    bool found = space->empty_count > kept;
    if (found) {
        *segment = take_empty(space);
        space->segments[*segment].use = SEGMENT_JOURNAL;
    }
    pthread_mutex_unlock(&space->lock);
    return found ? CONCORDIA_OK
                 : fail(CONCORDIA_FULL, "the store is full: its %s has no room for more records",
                        size_text(space->superblock->capacity).text);
}

void space_return_journal(struct space *space, uint32_t segment)
{
    pthread_mutex_lock(&space->lock);
    offer(space, segment, 0);
    pthread_mutex_unlock(&space->lock);
}

uint64_t space_used_bytes(struct space *space)
{
    const struct superblock *superblock = space->superblock;
    uint64_t used = sizeof(struct header);
    pthread_mutex_lock(&space->lock);
    for (uint32_t i = 0; i < superblock->segment_count; i++)
        used += space->segments[i].use == SEGMENT_JOURNAL ? segment_bytes(superblock)
                                                          : space->segments[i].sealed;
    pthread_mutex_unlock(&space->lock);
    return used;
}
