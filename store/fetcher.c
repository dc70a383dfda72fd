#include "store/fetcher.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/hash.h"

static bool has(const struct fetched *slot, const struct extent *extent)
{
    return slot->extent.arena_offset == extent->arena_offset &&
           slot->extent.length == extent->length && slot->extent.checksum == extent->checksum;
}

static int fill(struct store *store, struct fetched *slot, const char *name,
                const struct extent *extent)
{
    slot->extent.length = 0;
    if (!slot->bytes && !(slot->bytes = malloc(EXTENT_BYTES_MAX)))
        return fail_memory();
    /* A copy is checked: a writer could reuse the room between a check in place and the use. */
    int status = medium_read(&store->medium, extent->arena_offset, slot->bytes, extent->length);
    if (status)
        return status;
    if (hash64(slot->bytes, extent->length, 0) != extent->checksum)
        return fail(CONCORDIA_DAMAGED,
                    "the store %s is damaged: %u bytes at offset %" PRIu64
                    " of \"%s\" fail their checksum",
                    store->medium.path, extent->length, extent->object_offset, name);
    slot->extent = *extent;
    return CONCORDIA_OK;
}

int fetcher_get(struct fetcher *fetcher, const char *name, const struct extent *extent,
                const unsigned char **bytes)
{
    struct fetched *slot = fetcher->slots;
    while (slot < fetcher->slots + FETCHER_SLOTS && !has(slot, extent))
        slot++;
    if (slot == fetcher->slots + FETCHER_SLOTS) {
        slot = &fetcher->slots[extent->dead_tail ? 1 + fetcher->turn++ % (FETCHER_SLOTS - 1) : 0];
        int status = fill(fetcher->store, slot, name, extent);
        if (status)
            return status;
    }
    *bytes = slot->bytes + extent->dead_head;
    return CONCORDIA_OK;
}

void fetcher_free(struct fetcher *fetcher)
{
    for (size_t i = 0; i < FETCHER_SLOTS; i++)
        free(fetcher->slots[i].bytes);
}
