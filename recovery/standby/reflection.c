#include "recovery/standby/reflection.h"

#include "recovery/loader.h"

/* What is read again when the writer overtakes a read. */
#define ROUND_BYTES (16 * MIB)

static_assert(offsetof(struct reflection, node) == 0, "a node is cast to its reflection");

int reflection_add(struct table *reflections, struct region *region)
{
    struct reflection *reflection =
        table_add(reflections, offsetof(struct reflection, name), region->name);
    if (!reflection)
        return fail_memory();
    reflection->region = region;
    return reflection_note_change(reflection, 0, UINT64_MAX);
}

void reflection_free(void *node)
{
    struct reflection *reflection = node;
    free(reflection->stale.items);
    free(reflection->filled.items);
    free(reflection);
}

/* An object that is larger than its view fails the restore in the end. */
int reflection_note_change(void *node, uint64_t start, uint64_t end)
{
    struct reflection *reflection = node;
    end = min_u64(end, reflection->region->view.layout.bytes);
    return start < end ? ranges_add(&reflection->stale, start, end) : CONCORDIA_OK;
}

struct round {
    struct reflection *reflection;
    struct loader loader;
    struct ranges holes;
    uint64_t reached, bytes;
};

static int pass_hole(struct round *round, uint64_t until)
{
    return round->reached < until ? ranges_add(&round->holes, round->reached, until) : CONCORDIA_OK;
}

static int note_piece(void *context, uint64_t offset, uint64_t length)
{
    struct round *round = context;
    int status = pass_hole(round, offset);
    round->reached = offset + length;
    round->bytes += length;
    return status ? status : ranges_add(&round->reflection->filled, offset, offset + length);
}

static int read_range(struct round *round, uint64_t start, uint64_t end, uint64_t object_size)
{
    round->reached = start;
    int status = start < object_size
                     ? loader_read(&round->loader, start, min_u64(end, object_size) - start)
                     : CONCORDIA_OK;
    return status ? status : pass_hole(round, end);
}

/* A restore leaves the memory of a hole as the program had it, and that is gone. */
static int check_holes(struct reflection *reflection, const struct ranges *holes)
{
    if (holes->count > 0)
        ranges_merge(&reflection->filled);
    const struct ranges *filled = &reflection->filled;
    for (size_t hole = 0, fill = 0; hole < holes->count && fill < filled->count;) {
        if (holes->items[hole].end <= filled->items[fill].start)
            hole++;
        else if (filled->items[fill].end <= holes->items[hole].start)
            fill++;
        else
            return fail(CONCORDIA_UNSUPPORTED, "\"%s\" has lost bytes that were applied already",
                        reflection->name);
    }
    return CONCORDIA_OK;
}

/* Moves `next` past the stale ranges that it has finished. */
static int run_round(struct reflection *reflection, size_t *next, uint64_t object_size,
                     CUstream stream)
{
    const struct region *region = reflection->region;
    struct ranges *stale = &reflection->stale;
    struct store *store = region->checkpoint->store;
    struct round round = {.reflection = reflection};
    loader_init(&round.loader, region->checkpoint, &region->view, region->handler, stream,
                (struct load){region->name, .announce = note_piece, .context = &round});
    size_t at = *next;
    uint64_t start = stale->items[at].start;
    int status = CONCORDIA_OK;
    while (!status && at < stale->count && round.bytes < ROUND_BYTES) {
        uint64_t end = min_u64(stale->items[at].end, start + ROUND_BYTES);
        status = read_range(&round, start, end, object_size);
        start = end == stale->items[at].end && ++at < stale->count ? stale->items[at].start : end;
    }
    status = loader_finish(&round.loader, status);
    if (!status && !store->writer)
        store_count(store, COUNTER_FOLLOWED_BYTES, round.bytes);
    if (!status)
        status = check_holes(reflection, &round.holes);
    free(round.holes.items);
    if (status)
        return status;
    *next = at;
    if (at < stale->count)
        stale->items[at].start = start;
    return CONCORDIA_OK;
}

int reflection_refresh(struct reflection *reflection, CUstream stream)
{
    struct ranges *stale = &reflection->stale;
    if (stale->count == 0)
        return CONCORDIA_OK;
    struct object_facts object;
    int status = store_stat(reflection->region->checkpoint->store, reflection->name, &object);
    if (status == CONCORDIA_NOT_FOUND)
        status = CONCORDIA_OK;
    ranges_merge(stale);
    size_t done = 0;
    while (!status && done < stale->count)
        status = run_round(reflection, &done, object.size, stream);
    stale->count -= done;
    memmove(stale->items, stale->items + done, stale->count * sizeof *stale->items);
    tracing_note_write(&reflection->region->view);
    return status;
}
