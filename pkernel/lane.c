#include "pkernel/lane.h"

#include "base/clock.h"
#include "base/error.h"
#include "pkernel/routes.h"

#define SMALL_PLAN_BYTES (64 * KIB)
#define INBOX_OFFSET STAGING_BYTES
#define PLANS_OFFSET (INBOX_OFFSET + INBOX_BYTES)
#define COUNTERS_OFFSET (PLANS_OFFSET + LANE_FLIGHTS * SMALL_PLAN_BYTES)
#define DEVICE_BYTES (COUNTERS_OFFSET + LANE_FLIGHTS * sizeof(uint32_t))

/* A buffer this much larger than needed is given back, since one long prefill can make it huge. */
#define BUFFER_SLACK (64 * MIB)

/* Makes the side stream and zeroes the counts of blocks, either of which may wait for every kernel.
 */
static int prepare_routes(struct lane *lane)
{
    int status = executor_park(lane->executor);
    if (status)
        return status;
    CUresult result = cu.StreamCreate(&lane->side_stream, CU_STREAM_NON_BLOCKING);
    if (!result)
        result = cu.MemsetD8Async(lane->device_memory + COUNTERS_OFFSET, 0,
                                  DEVICE_BYTES - COUNTERS_OFFSET, lane->side_stream);
    if (!result)
        result = cu.StreamSynchronize(lane->side_stream);
    parking_end();
    return driver_check(result, "set up a stream");
}

int lane_open(struct lane *lane, struct executor *executor)
{
    *lane = (struct lane){.executor = executor};
    int status = pinned_allocate(executor, LANE_FLIGHTS * SMALL_PLAN_BYTES, &lane->plans);
    if (!status)
        status = device_allocate(executor, DEVICE_BYTES, &lane->device_memory);
    if (!status)
        status = prepare_routes(lane);
    if (status)
        return status;
    CUresult result = cu.EventCreate(&lane->joined, CU_EVENT_DISABLE_TIMING);
    if (!result)
        result = cu.EventCreate(&lane->launched, CU_EVENT_DISABLE_TIMING);
    if (!result)
        result = cu.EventCreate(&lane->emptied, CU_EVENT_DISABLE_TIMING);
    return driver_check(result, "create an event");
}

static void release_large_plan(struct lane *lane, struct flight *flight)
{
    pinned_release(lane->executor, &flight->large_plan);
    device_release(lane->executor, flight->large_device_plan);
    flight->large_device_plan = 0;
}

void lane_close(struct lane *lane)
{
    for (struct flight *flight = lane->flights; flight < lane->flights + LANE_FLIGHTS; flight++) {
        release_large_plan(lane, flight);
        pinned_release(lane->executor, &flight->buffer);
    }
    device_release(lane->executor, lane->device_memory);
    pinned_release(lane->executor, &lane->plans);
    if (lane->joined)
        cu.EventDestroy(lane->joined);
    if (lane->launched)
        cu.EventDestroy(lane->launched);
    if (lane->emptied)
        cu.EventDestroy(lane->emptied);
    if (lane->side_stream)
        cu.StreamDestroy(lane->side_stream);
}

int lane_check_streams(const CUstream *streams, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
        CUresult result = cu.StreamIsCapturing(streams[i], &capture);
        if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
            capture != CU_STREAM_CAPTURE_STATUS_NONE)
            return fail(CONCORDIA_INVALID,
                        "stream %zu is being captured; call between graph launches instead", i);
        if (result == CUDA_ERROR_INVALID_HANDLE)
            return fail(CONCORDIA_INVALID, "stream %zu is not a stream", i);
    }
    return CONCORDIA_OK;
}

static int size_buffer(struct lane *lane, struct flight *flight, size_t bytes)
{
    if (flight->buffer.bytes >= bytes && flight->buffer.bytes - bytes <= BUFFER_SLACK)
        return CONCORDIA_OK;
    pinned_release(lane->executor, &flight->buffer);
    /* Rounded up, because each change of size parks the executor. */
    return bytes ? pinned_allocate(lane->executor, round_up(bytes, MIB), &flight->buffer)
                 : CONCORDIA_OK;
}

static bool is_at_large(const struct lane *lane, const struct flight *flight)
{
    return flight->unaccounted ||
           (flight->state == FLIGHT_ABANDONED && executor_is_stuck(lane->executor));
}

bool lane_is_quiet(const struct lane *lane)
{
    for (const struct flight *flight = lane->flights; flight < lane->flights + LANE_FLIGHTS;
         flight++)
        if (is_at_large(lane, flight))
            return false;
    return true;
}

CUdeviceptr lane_inbox(const struct lane *lane)
{
    return lane->device_memory + INBOX_OFFSET;
}

unsigned lane_flights_taken(const struct lane *lane)
{
    unsigned count = 0;
    for (const struct flight *flight = lane->flights; flight < lane->flights + LANE_FLIGHTS;
         flight++)
        count += flight->state == FLIGHT_TAKEN;
    return count;
}

bool lane_may_overlap(const struct lane *lane)
{
    return lane_flights_taken(lane) > 1 || !lane_is_quiet(lane);
}

int lane_acquire(struct lane *lane, size_t buffer_bytes, struct flight **acquired)
{
    for (struct flight *flight = lane->flights; flight < lane->flights + LANE_FLIGHTS; flight++) {
        if (flight->state == FLIGHT_TAKEN || is_at_large(lane, flight))
            continue;
        int status = size_buffer(lane, flight, buffer_bytes);
        if (status)
            return status;
        flight->route = ROUTE_NONE;
        flight->state = FLIGHT_TAKEN;
        *acquired = flight;
        return CONCORDIA_OK;
    }
    return fail(CONCORDIA_BUSY, "%d commits are waiting for the GPU already", LANE_FLIGHTS);
}

static int place_plan(struct lane *lane, struct flight *flight, const struct plan_builder *builder,
                      struct plan_call *call)
{
    size_t bytes = plan_bytes(builder) + builder->scratch_bytes;
    *call = (struct plan_call){.plan_bytes = (uint32_t)plan_bytes(builder),
                               .blocks_done = lane->device_memory + COUNTERS_OFFSET +
                                              (flight - lane->flights) * sizeof(uint32_t)};
    if (bytes <= SMALL_PLAN_BYTES) {
        size_t offset = (size_t)(flight - lane->flights) * SMALL_PLAN_BYTES;
        flight->plan = (struct plan *)((char *)lane->plans.host + offset);
        call->host_plan = lane->plans.device + offset;
        call->device_plan = lane->device_memory + PLANS_OFFSET + offset;
        return CONCORDIA_OK;
    }
    if (!flight->large_device_plan || flight->large_plan.bytes < bytes) {
        release_large_plan(lane, flight);
        int status = pinned_allocate(lane->executor, 2 * bytes, &flight->large_plan);
        if (!status)
            status = device_allocate(lane->executor, flight->large_plan.bytes,
                                     &flight->large_device_plan);
        if (status)
            return status;
    }
    flight->plan = flight->large_plan.host;
    call->host_plan = flight->large_plan.device;
    call->device_plan = flight->large_device_plan;
    return CONCORDIA_OK;
}

/* The first stream carries the flight. It waits for the others, and for the flight before. */
static CUresult join_streams(struct lane *lane, const CUstream *streams, size_t count)
{
    CUresult result = CUDA_SUCCESS;
    if (lane_may_overlap(lane))
        result = cu.StreamWaitEvent(streams[0], lane->launched, 0);
    for (size_t i = 1; i < count && !result; i++) {
        result = cu.EventRecord(lane->joined, streams[i]);
        if (!result)
            result = cu.StreamWaitEvent(streams[0], lane->joined, 0);
    }
    return result;
}

static CUresult hold_streams(struct lane *lane, const CUstream *streams, size_t count)
{
    CUresult result = cu.EventRecord(lane->launched, streams[0]);
    for (size_t i = 1; i < count && !result; i++)
        result = cu.StreamWaitEvent(streams[i], lane->launched, 0);
    return result;
}

int lane_launch(struct lane *lane, struct flight *flight, enum flight_purpose purpose,
                const struct plan_builder *builder, const CUstream *streams, size_t stream_count)
{
    struct executor *executor = lane->executor;
    if (purpose == FLIGHT_RESTORE && executor_is_stuck(executor) &&
        executor->stray_applier == executor->spot.launch)
        return fail(CONCORDIA_BUSY,
                    "the executor is stuck in a restore, and may yet overwrite this one");
    if (builder->scans_any_shape && !executor->has_any_scan)
        return fail(CONCORDIA_INVALID, "no scanner was built for a region's shape");
    flight->purpose = purpose;
    struct plan_call call;
    int status = place_plan(lane, flight, builder, &call);
    if (!status)
        status = driver_check(join_streams(lane, streams, stream_count), "join the streams");
    if (status)
        return status;
    struct plan *plan = flight->plan;
    plan_write(builder, plan);
    plan->hash_key = executor->hash_key;
    plan->staging = lane->device_memory + (purpose == FLIGHT_RESTORE ? INBOX_OFFSET : 0);
    flight->asked_at = clock_now();

    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; purpose == FLIGHT_RESTORE && i < flight->upload_count && !result; i++)
        result = cu.MemcpyHtoDAsync(flight->uploads[i].target, flight->uploads[i].source,
                                    flight->uploads[i].bytes, streams[0]);
    if (!result)
        result = route_plan(lane, flight, builder, call, streams[0]);
    CUresult held = hold_streams(lane, streams, stream_count);
    flight->unaccounted = result || held;
    return driver_check(result ? result : held, "queue work in the stream");
}

static int outcome(struct lane *lane, struct flight *flight)
{
    if (flight->route != ROUTE_GATE)
        return flight->plan->finished ? CONCORDIA_OK : CONCORDIA_TIMEOUT;
    switch (gates_state(&lane->executor->gates, flight->gate)) {
    case GATE_SERVED:
        return CONCORDIA_OK;
    case GATE_CANCELLED:
        return fail(CONCORDIA_VOID, "the resident executor made no progress for %u ms",
                    (unsigned)lane->executor->settings.watchdog_ms);
    default:
        return CONCORDIA_TIMEOUT;
    }
}

bool lane_has_landed(struct lane *lane, struct flight *flight)
{
    return outcome(lane, flight) != CONCORDIA_TIMEOUT;
}

int lane_poll(struct lane *lane, struct flight *flight)
{
    int status = outcome(lane, flight);
    if (status != CONCORDIA_TIMEOUT)
        return status;
    status = executor_check(lane->executor, &flight->asked_at);
    return status ? status : CONCORDIA_TIMEOUT;
}

int lane_await(struct lane *lane, struct flight *flight)
{
    int status;
    for (uint64_t start = clock_now(); (status = lane_poll(lane, flight)) == CONCORDIA_TIMEOUT;)
        clock_back_off(start);
    return status;
}

void lane_release(struct lane *lane, struct flight *flight)
{
    struct executor *executor = lane->executor;
    bool cancelled = false;
    if (flight->route == ROUTE_INLINE || flight->route == ROUTE_ASIDE) {
        if (!flight->plan->finished)
            flight->unaccounted = true;
        if (flight->route == ROUTE_ASIDE)
            executor->aside_flights--;
        else
            executor->control->inline_flights--;
    } else if (flight->route == ROUTE_GATE) {
        enum gate_state state = gates_release(&executor->gates, flight->gate, !executor->fault);
        if (state == GATE_PENDING)
            flight->unaccounted = true;
        cancelled = state == GATE_CANCELLED;
    }
    if (cancelled && flight->purpose == FLIGHT_RESTORE)
        executor->stray_applier = executor->spot.launch;
    flight->state = cancelled ? FLIGHT_ABANDONED : FLIGHT_FREE;
}
