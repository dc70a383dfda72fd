/*
 * The shared memory in which a communicator's ranks meet. It is a memfd of the process that made
 * the unique id, which the others open through /proc, so it has no name to leave behind.
 */
#ifndef SOFTGPU_NCCL_ROOM_H
#define SOFTGPU_NCCL_ROOM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "tools/softgpu/nccl/abi.h"

#define ROOM_SEATS 8
#define CHANNEL_BYTES (256 << 10)

/* From one rank to one rank, a piece at a time. kernels.ptx knows this layout. */
struct channel {
    _Alignas(64) uint32_t sent;
    _Alignas(64) uint32_t taken;
    _Alignas(64) unsigned char piece[CHANNEL_BYTES];
};

struct room_memory {
    atomic_bool is_adopted; /* a rank in the id's own process will close its descriptor */
    struct {
        _Atomic uint32_t size;    /* of the communicator, as this rank says; 0 until it arrives */
        _Atomic uint32_t left;    /* by ncclCommDestroy */
        _Atomic uint32_t aborted; /* ends this rank's kernels */
    } seats[ROOM_SEATS];
    struct channel channels[ROOM_SEATS][ROOM_SEATS]; /* [from][to] */
    struct channel dead_end;                         /* nobody sends on it */
};

struct room {
    struct room_memory *memory;
    int file; /* holds a lock on the rank's byte, which ends with the process */
    int rank, size;
    int host_file; /* what keeps the id valid, if this process made it; or -1 */
};

ncclResult_t room_create(ncclUniqueId *id);

/* Call room_leave afterwards, whatever this returns. */
ncclResult_t room_enter(struct room *room, const ncclUniqueId *id, int rank, int size);
void room_leave(struct room *room);

/* ncclInProgress until every rank has arrived. */
ncclResult_t room_check_arrivals(const struct room *room);

/* Whether a rank has died or aborted. */
bool room_lost_a_rank(const struct room *room);

#endif
