/* How a store stands with its replica: a note in its header, which its pusher writes. */
#ifndef STORE_REPLICA_NOTE_H
#define STORE_REPLICA_NOTE_H

#include "store/format.h"
#include "store/medium/medium.h"
#include "store/replica/location.h"

#define REPLICA_NOTE_VERSION 1

/* Part of the format. */
struct replica_note {
    uint64_t checksum; /* of the rest, seeded with the store's id */
    uint64_t version;  /* 0: there is no note */
    uint64_t parent;   /* if it was pulled: the id of the store that had been pushed */
    struct seal pulled;
    struct seal held;       /* the newest that the replica is known to hold */
    uint64_t held_sequence; /* that commit's in this store's journal, or 0 */
    uint64_t sent_bytes;    /* by all its pushers */
    uint64_t failures;      /* of pushes, since the last that succeeded */
    char url[REPLICA_URL_BYTES];
    char error[1536]; /* the last one's */
};

/* One that is torn, or of another version, counts as none. */
int replica_note_read(struct medium *medium, uint64_t store_id, struct replica_note *note);

/* Needs no lock, and does nothing if another store lies at the path by now. */
int replica_note_write(const char *path, uint64_t store_id, const struct replica_note *note);

#endif
