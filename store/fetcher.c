#include "store/fetcher.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/hash.h"

static bool has(const struct fetched *slot, const struct extent *extent)
{
    return slot->extent.arena_offset == extent->arena_offset &&
           slot->extent.length == extent->length && slot->extent.checksum == extent->checksum;
}

static int check(const struct store *store, const char *name, const struct extent *extent,
                 const unsigned char *bytes)
{
    if (hash64(bytes, extent->length, 0) == extent->checksum)
        return CONCORDIA_OK;
    return fail(CONCORDIA_DAMAGED,
                "the store %s is damaged: %u bytes at offset %" PRIu64
                " of \"%s\" fail their checksum",
                store->medium.path, extent->length, extent->object_offset, name);
}

/* The copy is checked: a writer could reuse the room between a check in place and the use. */
static int read_whole(struct store *store, const char *name, const struct extent *extent,
                      unsigned char *copy)
{
    int status = medium_read(&store->medium, extent->arena_offset, copy, extent->length);
    return status ? status : check(store, name, extent, copy);
}

static const unsigned char *mapped(const struct fetcher *fetcher, const struct extent *extent)
{
    const unsigned char *base = fetcher->store->medium.base;
    return fetcher->in_place && base ? base + extent->arena_offset : NULL;
}

static int fill(struct fetcher *fetcher, struct fetched *slot, const char *name,
                const struct extent *extent)
{
    slot->extent.length = 0;
    const unsigned char *in_place = mapped(fetcher, extent);
    if (!in_place && !slot->bytes && !(slot->bytes = malloc(EXTENT_BYTES_MAX)))
        return fail_memory();
    int status = in_place ? check(fetcher->store, name, extent, in_place)
                          : read_whole(fetcher->store, name, extent, slot->bytes);
    if (!status)
        slot->extent = *extent;
    return status;
}

int fetcher_get(struct fetcher *fetcher, const char *name, const struct extent *extent,
                const unsigned char **bytes)
{
    struct fetched *slot = fetcher->slots;
    while (slot < fetcher->slots + FETCHER_SLOTS && !has(slot, extent))
        slot++;
    if (slot == fetcher->slots + FETCHER_SLOTS) {
        slot = &fetcher->slots[extent->dead_tail ? 1 + fetcher->turn++ % (FETCHER_SLOTS - 1) : 0];
        int status = fill(fetcher, slot, name, extent);
        if (status)
            return status;
    }
    const unsigned char *in_place = mapped(fetcher, extent);
    *bytes = (in_place ? in_place : slot->bytes) + extent->dead_head;
    return CONCORDIA_OK;
}

int fetcher_copy(struct fetcher *fetcher, const char *name, const struct extent *extent,
                 unsigned char *copy)
{
    if (extent_bytes(extent) == extent->length)
        return read_whole(fetcher->store, name, extent, copy);
    const unsigned char *bytes;
    int status = fetcher_get(fetcher, name, extent, &bytes);
    if (!status)
        memcpy(copy, bytes, extent_bytes(extent));
    return status;
}

void fetcher_free(struct fetcher *fetcher)
{
    for (size_t i = 0; i < FETCHER_SLOTS; i++)
        free(fetcher->slots[i].bytes);
}
