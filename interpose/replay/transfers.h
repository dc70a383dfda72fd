/* The rules for copies, memsets and stream writes. Streams are as MEANT. */
#ifndef INTERPOSE_REPLAY_TRANSFERS_H
#define INTERPOSE_REPLAY_TRANSFERS_H

#include "interpose/replay/call.h"

/* A copy. An end that is not on the device has the host's own address. */
struct transfer {
    struct target to, from;
    enum call_kind kind; /* an upload, a device write or a read-back; CALL_NONE if it is none */
    const char *doubt;   /* then why */
    uint64_t digest;     /* of its shape, and of its ends on the device */
    bool host_end_is_pinned;
};

struct transfer transfer_of(const CUDA_MEMCPY3D *copy);

/* Adds what an upload's source holds now to the call's digest. */
void digest_source(struct call *call, const struct transfer *upload);

/* `stays`: when the call's work is done, the source still holds what was copied. */
struct answer answer_of(const struct transfer *read_back, bool stays);

void digest_fill(struct call *call, struct target target, uint64_t value, uint64_t element_bytes);

/* ---- Rules ---- */

enum timing {
    BLOCKING,
    ASYNCHRONOUS
};

void copies_run(struct call *call, CUstream stream, enum timing timing, CUmemorytype to_type,
                uint64_t to, CUmemorytype from_type, uint64_t from, size_t bytes);
void copies_rows(struct call *call, CUstream stream, enum timing timing, const CUDA_MEMCPY2D *copy);
void copies_slices(struct call *call, CUstream stream, enum timing timing,
                   const CUDA_MEMCPY3D *copy);
void fills(struct call *call, CUstream stream, struct target target, uint64_t value,
           uint64_t element_bytes);

#endif
