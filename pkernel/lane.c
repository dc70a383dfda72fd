#include "pkernel/lane.h"

#include "base/clock.h"
#include "base/error.h"

#define SMALL_PLAN_BYTES (64 * KIB)
#define INBOX_OFFSET STAGING_BYTES
#define PLANS_OFFSET (INBOX_OFFSET + INBOX_BYTES)

/* The link idles while one block applies a restore: beyond this, for longer than a launch. */
#define RESIDENT_RESTORE_BYTES (512 * KIB)

/* A buffer this much larger than needed is given back, since one long prefill can make it huge. */
#define BUFFER_SLACK (64 * MIB)

#define BLOCKS_PER_MULTIPROCESSOR 4
#define BLOCK_BYTES (EXECUTOR_THREADS / 32 * TILE_BYTES)

int lane_open(struct lane *lane, struct executor *executor)
{
    *lane = (struct lane){.executor = executor};
    int status = pinned_allocate(executor, LANE_FLIGHTS * SMALL_PLAN_BYTES, &lane->plans);
    if (!status)
        status = device_allocate(executor, PLANS_OFFSET + lane->plans.bytes, &lane->device_memory);
    if (status)
        return status;
    CUresult result = cu.EventCreate(&lane->joined, CU_EVENT_DISABLE_TIMING);
    if (!result)
        result = cu.EventCreate(&lane->launched, CU_EVENT_DISABLE_TIMING);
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
    *call = (struct plan_call){.plan_bytes = (uint32_t)plan_bytes(builder)};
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

static struct task built_in_task(enum task_kind kind, enum handler slot,
                                 const struct plan_call *call)
{
    struct task task = {.kind = kind, .slot = slot};
    memcpy(task.arguments, call, sizeof *call);
    return task;
}

/*
 * The stream gets its gate before the executor is committed to it. The other way round, a thread
 * that holds the context lock while it waits for the executor would keep the doorbell from ever
 * being queued.
 */
static bool launch_through_gate(struct lane *lane, struct flight *flight,
                                enum flight_purpose purpose, struct plan_call call, CUstream stream)
{
    struct executor *executor = lane->executor;
    if (!executor_summon(executor) || !gates_next(&executor->gates, lane, &call.gate))
        return false;
    CUdeviceptr words = executor->control_memory.device + offsetof(struct control, gates) +
                        call.gate % GATES * sizeof(struct gate_words);
    if (cu.StreamWriteValue32(stream, words + offsetof(struct gate_words, doorbell), call.gate,
                              CU_STREAM_WRITE_VALUE_DEFAULT))
        return false;
    if (cu.StreamWaitValue32(stream, words + offsetof(struct gate_words, open), call.gate,
                             CU_STREAM_WAIT_VALUE_GEQ)) {
        gates_pass(&executor->gates);
        return false;
    }

    struct task commit[] = {built_in_task(TASK_CHECKPOINT, HANDLER_CHECKPOINT, &call),
                            built_in_task(TASK_APPEND_LOG, HANDLER_APPEND_LOG, &call)};
    struct task restore = built_in_task(TASK_RECOVERY, HANDLER_RECOVERY, &call);
    flight->gate = call.gate;
    return purpose == FLIGHT_COMMIT ? gates_accept(&executor->gates, commit, COUNT_OF(commit))
                                    : gates_accept(&executor->gates, &restore, 1);
}

static CUresult launch_steps(const struct executor *executor, struct plan_call call, uint32_t steps,
                             unsigned blocks, CUstream stream)
{
    return cu.LaunchKernel(executor->generation->inline_kernel, blocks, 1, 1, EXECUTOR_THREADS, 1,
                           1, 0, stream, (void *[]){&call, &steps}, NULL);
}

/* Steps of one block share a launch where they are neighbours; a kernel's end is the grid's
 * barrier. */
static CUresult launch_inline(const struct executor *executor, enum flight_purpose purpose,
                              const struct plan_builder *builder, struct plan_call call,
                              CUstream stream)
{
    static const uint32_t last_step[] = {
        [FLIGHT_COMMIT] = STEP_STAGE, [FLIGHT_RESTORE] = STEP_APPLY, [FLIGHT_PRIME] = STEP_SCAN};
    unsigned blocks = (unsigned)min_u64(builder->possible_bytes / BLOCK_BYTES + 1,
                                        executor->multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
    bool scans_first = purpose == FLIGHT_COMMIT && builder->scans;
    uint32_t first = STEP_FETCH | (builder->selects && !builder->scans ? STEP_SELECT : 0);

    CUresult result = launch_steps(executor, call, first, 1, stream);
    if (!result && scans_first)
        result = launch_steps(executor, call, STEP_SCAN, blocks, stream);
    if (!result && scans_first)
        result = launch_steps(executor, call, STEP_SELECT, 1, stream);
    return result ? result
                  : launch_steps(executor, call, last_step[purpose] | STEP_FINISH, blocks, stream);
}

static bool suits_one_block(const struct flight *flight, const struct plan_builder *builder)
{
    if (flight->purpose != FLIGHT_RESTORE)
        return flight->purpose == FLIGHT_COMMIT && builder->possible_bytes <= STAGING_BYTES;
    uint64_t bytes = 0;
    for (size_t i = 0; i < flight->upload_count; i++)
        bytes += flight->uploads[i].bytes;
    return bytes <= RESIDENT_RESTORE_BYTES;
}

static CUresult launch_plan(struct lane *lane, struct flight *flight, enum flight_purpose purpose,
                            const struct plan_builder *builder, struct plan_call call,
                            CUstream stream)
{
    struct executor *executor = lane->executor;
    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&executor->lock);
    if (!lane->inline_only && suits_one_block(flight, builder) &&
        launch_through_gate(lane, flight, purpose, call, stream)) {
        flight->route = ROUTE_GATE;
    } else {
        flight->route = ROUTE_INLINE;
        executor->control->inline_flights++;
        result = launch_inline(executor, purpose, builder, call, stream);
    }
    pthread_mutex_unlock(&executor->lock);
    return result;
}

/* The first stream carries the flight. It waits for the others, and for the flight before. */
static CUresult join_streams(struct lane *lane, const CUstream *streams, size_t count)
{
    CUresult result = CUDA_SUCCESS;
    if (lane_flights_taken(lane) > 1 || !lane_is_quiet(lane))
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
        result = launch_plan(lane, flight, purpose, builder, call, streams[0]);
    CUresult held = hold_streams(lane, streams, stream_count);
    flight->unaccounted = result || held;
    return driver_check(result ? result : held, "queue work in the stream");
}

static int outcome(struct lane *lane, struct flight *flight)
{
    if (flight->route == ROUTE_INLINE)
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
    if (flight->route == ROUTE_INLINE) {
        if (!flight->plan->finished)
            flight->unaccounted = true;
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

void lane_inject_fault(struct lane *lane, CUstream stream)
{
    pthread_mutex_lock(&lane->executor->lock);
    launch_steps(lane->executor, (struct plan_call){0}, STEP_FAULT, 1, stream);
    pthread_mutex_unlock(&lane->executor->lock);
}
