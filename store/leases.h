/* Keeps a writer out of the segments that a predecessor's GPU may still write. */
#ifndef STORE_LEASES_H
#define STORE_LEASES_H

#include <stdbool.h>

#include "store/format.h"

/* Zeroed, it leases nothing: a medium that is not mapped has no late writes. */
struct leases {
    struct header *header;
    uint8_t writer; /* our number in the header, from 1 */
};

/* Enters this process as a writer. The caller holds the store's lock. */
void leases_begin(struct leases *leases, struct header *header);

/* Gives up our leases. Only for a writer whose devices have stopped writing. */
void leases_end(struct leases *leases);

/* Frees the leases of writers that have gone since the last look. */
void leases_expire(struct leases *leases);

bool leases_available(const struct leases *leases, uint32_t segment);
void leases_take(struct leases *leases, uint32_t segment);
void leases_give_up(struct leases *leases, uint32_t segment);

/* Whether a writer that has lost the lock may still be writing. The caller holds the lock. */
bool leases_are_outstanding(struct header *header);

#endif
