#include "store/packer.h"

#include "base/hash.h"

int packer_begin(struct packer *packer, struct store *store, enum claim claim, uint64_t bytes)
{
    packer->store = store;
    packer->position = 0;
    stream_begin(&packer->stream, &store->medium);
    return store_place(store, claim, bytes, bytes, &packer->grant);
}

void packer_put(struct packer *packer, struct records *records, const char *name, uint64_t offset,
                const unsigned char *bytes, uint64_t length)
{
    struct extent extent;
    for (uint64_t done = 0; done < length; done += extent.length) {
        extent = grant_extent(&packer->grant, &packer->store->superblock, packer->position,
                              offset + done, length - done);
        extent.checksum = hash64(bytes + done, extent.length, 0);
        records_add_extent(records, name, &extent);
        if (extent.arena_offset != packer->stream.offset)
            stream_seek(&packer->stream, extent.arena_offset);
        stream_put(&packer->stream, bytes + done, extent.length);
        packer->position += extent.length;
    }
}

void packer_end(struct packer *packer)
{
    stream_end(&packer->stream);
    space_trim(&packer->store->space, &packer->grant, packer->position);
}

void joiner_put(struct joiner *joiner, const char *name, uint64_t offset, const void *bytes,
                uint64_t length)
{
    if (offset != joiner->offset + joiner->length ||
        joiner->length + length > sizeof joiner->bytes || strcmp(name, joiner->name) != 0)
        joiner_flush(joiner);
    if (joiner->length == 0) {
        memcpy(joiner->name, name, strlen(name) + 1);
        joiner->offset = offset;
    }
    memcpy(joiner->bytes + joiner->length, bytes, length);
    joiner->length += length;
}

void joiner_flush(struct joiner *joiner)
{
    packer_put(joiner->packer, joiner->records, joiner->name, joiner->offset, joiner->bytes,
               joiner->length);
    joiner->length = 0;
}
