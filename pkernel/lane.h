/*
 * One store's way onto the executor. A flight is a plan on its way through the device, by a gate or
 * inline; a lane's flights run in the order of their launch.
 *
 * One thread at a time acquires and launches, in the context. Any other may poll and release.
 */
#ifndef PKERNEL_LANE_H
#define PKERNEL_LANE_H

#include "base/util.h"
#include "pkernel/executor.h"
#include "pkernel/plan_builder.h"

#define LANE_FLIGHTS 64

/* What one block stages or applies. Wider work is faster inline, on every multiprocessor. */
#define STAGING_BYTES (4 * MIB)

/*
 * Where a restore's runs wait for the applier, so many that the link is seldom idle for it; and
 * where a large commit's wait for the copy engine.
 */
#define INBOX_BYTES (16 * MIB)

/* A copy from pinned memory. */
struct upload {
    CUdeviceptr target;
    const unsigned char *source;
    uint64_t bytes;
};

enum flight_purpose {
    FLIGHT_COMMIT,
    FLIGHT_RESTORE, /* `uploads` come first, and bring the runs' bytes to the inbox */
    FLIGHT_PRIME
};

struct flight {
    _Atomic enum {
        FLIGHT_FREE,
        FLIGHT_TAKEN,
        FLIGHT_ABANDONED /* the executor may still touch it, until it is no longer stuck */
    } state;
    struct plan *plan;    /* the host's copy, with the results once the flight has finished */
    struct pinned buffer; /* for payload that the device cannot take from or put in the log */
    const struct upload *uploads; /* read by lane_launch */
    size_t upload_count;

    struct pinned large_plan; /* in place of the lane's small ones, where those are too small */
    CUdeviceptr large_device_plan;
    enum {
        ROUTE_NONE,
        ROUTE_GATE,
        ROUTE_INLINE,
        ROUTE_ASIDE /* staged inline, and taken to the log by the copy engine */
    } route;
    enum flight_purpose purpose;
    atomic_bool unaccounted; /* nobody knows when the device will be done with it */
    uint32_t gate;
    uint64_t asked_at;
};

struct lane {
    struct executor *executor;
    struct pinned plans;
    CUdeviceptr device_memory; /* staging, a restore's inbox, and the plans */
    CUstream side_stream;      /* where the copy engine takes payload from the inbox to the log */
    CUevent joined, launched, emptied;
    bool inline_only;
    struct flight flights[LANE_FLIGHTS];
};

/* Close the lane whatever the outcome. */
int lane_open(struct lane *lane, struct executor *executor);
void lane_close(struct lane *lane);

/* Fails for a stream that cannot take a flight, and changes nothing. */
int lane_check_streams(const CUstream *streams, size_t count);

CUdeviceptr lane_inbox(const struct lane *lane);

unsigned lane_flights_taken(const struct lane *lane);

/* No flight that was released can still write anywhere. */
bool lane_is_quiet(const struct lane *lane);

/* For a flight that is taken: whether an earlier one may still be on its way. */
bool lane_may_overlap(const struct lane *lane);

int lane_acquire(struct lane *lane, size_t buffer_bytes, struct flight **flight);

/* The plan follows the earlier work of all `streams` (one at least), and holds up their later work.
 */
int lane_launch(struct lane *lane, struct flight *flight, enum flight_purpose purpose,
                const struct plan_builder *builder, const CUstream *streams, size_t stream_count);

/* CONCORDIA_TIMEOUT, with no message: still in flight. After a failure the device may write on. */
int lane_poll(struct lane *lane, struct flight *flight);
int lane_await(struct lane *lane, struct flight *flight);

void lane_release(struct lane *lane, struct flight *flight);

/* Whether lane_poll would have an outcome. It never calls the driver, so never waits. */
bool lane_has_landed(struct lane *lane, struct flight *flight);

#endif
