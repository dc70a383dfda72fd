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
    for (uint64_t done = 0, piece; done < length; done += piece, packer->position += piece) {
        uint64_t at =
            grant_locate(&packer->grant, &packer->store->superblock, packer->position, &piece);
        piece = min_u64(min_u64(piece, EXTENT_BYTES_MAX), length - done);
        if (at != packer->stream.offset)
            stream_seek(&packer->stream, at);
        stream_put(&packer->stream, bytes + done, piece);
        records_add_extent(records, name,
                           &(struct extent){offset + done, at, hash64(bytes + done, piece, 0),
                                            .length = (uint32_t)piece});
    }
}

void packer_end(struct packer *packer)
{
    stream_end(&packer->stream);
    space_trim(&packer->store->space, &packer->grant, packer->position);
}
