#include "interpose/replay/addresses.h"

#include <inttypes.h>

#include "interpose/memory/allocations.h"
#include "interpose/memory/reservations.h"

/* Part of the format. The list is in the order of `id`. */
struct placement {
    uint64_t id, address, bytes;
};

/* The old places of what has moved, apart and in the order of `address`. */
static struct placement *moved;
static size_t moved_count;

static int by_id(const void *left, const void *right)
{
    const struct placement *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static int by_address(const void *left, const void *right)
{
    const struct placement *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* The caller frees `placements`, whatever the outcome. */
static int list_placements(const struct context *context, struct placement **placements,
                           size_t *count)
{
    struct allocation *allocations;
    struct reservation *reservations = NULL;
    size_t allocated, reserved = 0;
    int status = allocations_list(context, &allocations, &allocated);
    if (!status)
        status = reservations_list(&reservations, &reserved);
    *count = allocated + reserved;
    *placements = status ? NULL : calloc(*count + 1, sizeof **placements);
    if (!status && !*placements)
        status = fail_memory();
    for (size_t i = 0; !status && i < allocated; i++)
        (*placements)[i] =
            (struct placement){allocations[i].id, allocations[i].address, allocations[i].bytes};
    for (size_t i = 0; !status && i < reserved; i++) {
        struct span span = reservations[i].span;
        (*placements)[allocated + i] =
            (struct placement){reservations[i].id, span.start, span.end - span.start};
    }
    if (!status)
        qsort(*placements, *count, sizeof **placements, by_id);
    free(allocations);
    free(reservations);
    return status;
}

int addresses_offer(struct checkpoint *checkpoint, const struct context *context)
{
    struct placement *placements;
    size_t count;
    int status = list_placements(context, &placements, &count);
    concordia_address start = (uintptr_t)placements;
    if (status)
        sealer_refuse(&checkpoint->sealer, status);
    else
        status = changes_truncate(checkpoint, ADDRESSES_NAME, count * sizeof *placements);
    if (!status && count > 0)
        status = changes_write(
            checkpoint, ADDRESSES_NAME, 0,
            CONCORDIA_ROWS(CONCORDIA_MEMORY_HOST, &start, 1, sizeof *placements, count));
    free(placements);
    return status;
}

static int copy_piece(void *list, uint64_t offset, const void *bytes, uint64_t length)
{
    memcpy((char *)list + offset, bytes, length);
    return CONCORDIA_OK;
}

static int fail_mismatch(void)
{
    return fail(CONCORDIA_IDENTITY, "the program does not have the allocations that it had");
}

static int read_placements(struct store *store, size_t count)
{
    struct object_facts facts;
    if (store_stat(store, ADDRESSES_NAME, &facts) || facts.size != count * sizeof *moved)
        return fail_mismatch();
    moved = calloc(count + 1, sizeof *moved);
    return moved ? store_read(store, ADDRESSES_NAME, 0, facts.size, copy_piece, moved)
                 : fail_memory();
}

/* Mappings lie within their reservations. */
static void merge_moved(void)
{
    size_t kept = 0;
    qsort(moved, moved_count, sizeof *moved, by_address);
    for (size_t i = 0; i < moved_count; i++) {
        struct placement *last = kept ? &moved[kept - 1] : NULL;
        if (last && moved[i].address - last->address <= last->bytes)
            last->bytes = max_u64(last->bytes, moved[i].address + moved[i].bytes - last->address);
        else
            moved[kept++] = moved[i];
    }
    moved_count = kept;
}

int addresses_compare(struct store *store, const struct context *context)
{
    struct placement *now;
    size_t count;
    int status = list_placements(context, &now, &count);
    if (!status)
        status = read_placements(store, count);
    for (size_t i = 0; !status && i < count; i++) {
        if (moved[i].id != now[i].id || moved[i].bytes != now[i].bytes)
            status = fail_mismatch();
        else if (moved[i].address != now[i].address)
            moved[moved_count++] = moved[i];
    }
    if (!status)
        merge_moved();
    free(now);
    return status;
}

void addresses_free(void)
{
    free(moved);
    moved = NULL;
    moved_count = 0;
}

/* A pointer may be just past the end. */
static int compare_with_placement(const void *word, const void *item)
{
    const struct placement *placement = item;
    uint64_t address = *(const uint64_t *)word;
    return address < placement->address ? -1 : address - placement->address > placement->bytes;
}

int addresses_inspect(void *context, uint64_t offset, const void *bytes, uint64_t length)
{
    const struct region *region = context;
    if (moved_count == 0)
        return CONCORDIA_OK;
    const struct placement *last = &moved[moved_count - 1];
    uint64_t lowest = moved[0].address, reach = last->address + last->bytes - lowest, word;
    for (uint64_t at = -(region->view.layout.bases[0] + offset) % sizeof word;
         at + sizeof word <= length; at += sizeof word) {
        memcpy(&word, (const char *)bytes + at, sizeof word);
        if (word - lowest <= reach &&
            bsearch(&word, moved, moved_count, sizeof *moved, compare_with_placement))
            return fail(CONCORDIA_IDENTITY,
                        "%s holds a device pointer at offset %" PRIu64
                        ", and what it points to has moved" FIXED_ADDRESSES_HINT,
                        region->name, offset + at);
    }
    return CONCORDIA_OK;
}
