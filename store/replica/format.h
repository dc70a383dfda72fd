/* The bytes of a replica, as docs/replicas.md specifies them. */
#ifndef STORE_REPLICA_FORMAT_H
#define STORE_REPLICA_FORMAT_H

#include <stdbool.h>

#include "store/format.h"

#define MANIFEST_NAME "concordia.manifest"
#define MANIFEST_MAGIC "CNCRDREP"
#define MANIFEST_VERSION 1
#define MANIFEST_PARTS_MAX 40

#define PACK_SHIFT 23
#define PACK_BYTES_MAX (UINT64_C(1) << PACK_SHIFT)
#define PACK_SLOTS (UINT32_C(1) << 20)
#define PIECE_BYTES 4096 /* no extent crosses a multiple of this in its object */

/* An index has a journal's records and this one, which is skippable. */
#define RECORD_PACK 128

struct pack_record {
    uint64_t slot, id;
};

struct index_part {
    uint64_t id, length, checksum;
};

/* It is stored up to the NUL of its identity. */
struct manifest {
    char magic[8];
    uint64_t checksum;
    uint32_t version;
    uint32_t ranks;          /* in the store's group, or 0 */
    uint64_t pusher;         /* random; whoever finds another's here has been replaced */
    uint64_t owner;          /* the id of the store that may be pushed here */
    uint64_t owner_sequence; /* how far that store's journal has been pushed */
    uint64_t capacity;
    uint64_t seed;              /* of the extents' checksums */
    struct seal oldest, newest; /* zero while it holds no epoch */
    uint64_t part_count;
    struct index_part parts[MANIFEST_PARTS_MAX];
    char identity[CONCORDIA_IDENTITY_MAX + 1];
};

static_assert(offsetof(struct manifest, identity) == 1112, "format");

/* Whether two seals stand for the same commit, in whichever journal or index. */
static inline bool same_commit(const struct seal *a, const struct seal *b)
{
    return a->epoch == b->epoch && a->step == b->step && a->history == b->history &&
           a->wall_ns == b->wall_ns;
}

#endif
