#include "pkernel/routes.h"

#define BLOCK_BYTES (EXECUTOR_THREADS / 32 * TILE_BYTES) /* what a block has in flight */

/* So many fill the link to the host, and each more costs a fence. */
#define STAGING_BLOCKS 32

/* What the blocks of a grid may fetch in all, before a launch that fetches it once is quicker. */
#define FETCH_BYTES (128 * KIB)

/* From here on, the link would hold the stream up for longer than a copy costs to queue. */
#define ASIDE_BYTES_MIN MIB

/* The link idles while one block applies a restore: beyond this, for longer than a launch. */
#define RESIDENT_RESTORE_BYTES (512 * KIB)

/* ---- Through a gate ---- */

static struct task built_in_task(enum task_kind kind, enum handler slot,
                                 const struct plan_call *call)
{
    struct task task = {.kind = kind, .slot = slot};
    memcpy(task.arguments, call, sizeof *call);
    return task;
}

static CUresult queue_gate(const struct executor *executor, uint32_t number, CUstream stream)
{
    CUdeviceptr words = executor->control_memory.device + offsetof(struct control, gates) +
                        number % GATES * sizeof(struct gate_words);
    CUstreamBatchMemOpParams gate[] = {
        {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                        .address = words + offsetof(struct gate_words, doorbell),
                        .value = number,
                        .flags = CU_STREAM_WRITE_VALUE_DEFAULT}},
        {.waitValue = {.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                       .address = words + offsetof(struct gate_words, open),
                       .value = number,
                       .flags = CU_STREAM_WAIT_VALUE_GEQ}}};
    return cu.StreamBatchMemOp(stream, COUNT_OF(gate), gate, 0);
}

/*
 * The stream gets its gate before the executor is committed to it. The other way round, a thread
 * that holds the context lock while it waits for the executor would keep the doorbell from ever
 * being queued.
 */
static bool launch_through_gate(struct lane *lane, struct flight *flight, struct plan_call call,
                                CUstream stream)
{
    struct executor *executor = lane->executor;
    /* A drill's hang is for the resident executor, whichever `auto` would choose. */
    if (!flight->plan->stall_ns && !executor_is_chosen(executor, flight->purpose == FLIGHT_COMMIT))
        return false;
    if (!executor_summon(executor) || !gates_next(&executor->gates, lane, &call.gate))
        return false;
    if (queue_gate(executor, call.gate, stream)) {
        gates_pass(&executor->gates); /* the doorbell may have been queued */
        return false;
    }

    struct task commit[] = {built_in_task(TASK_CHECKPOINT, HANDLER_CHECKPOINT, &call),
                            built_in_task(TASK_APPEND_LOG, HANDLER_APPEND_LOG, &call)};
    struct task restore = built_in_task(TASK_RECOVERY, HANDLER_RECOVERY, &call);
    flight->gate = call.gate;
    return flight->purpose == FLIGHT_COMMIT
               ? gates_accept(&executor->gates, commit, COUNT_OF(commit))
               : gates_accept(&executor->gates, &restore, 1);
}

/* ---- Inline ---- */

static CUresult launch_steps(const struct executor *executor, struct plan_call call, uint32_t steps,
                             uint64_t blocks, CUstream stream)
{
    return cu.LaunchKernel(executor->generations[KERNEL_INLINE]->kernel, (unsigned)blocks, 1, 1,
                           EXECUTOR_THREADS, 1, 1, 0, stream, (void *[]){&call, &steps}, NULL);
}

/* The first launch of a flight, whose blocks fetch the plan themselves where that is cheap. */
static CUresult launch_first(const struct executor *executor, const struct plan_builder *builder,
                             struct plan_call call, uint32_t steps, uint64_t blocks,
                             CUstream stream)
{
    if (blocks == 1 || (blocks * call.plan_bytes <= FETCH_BYTES && !builder->head.written_count))
        return launch_steps(executor, call, STEP_FETCH | steps, blocks, stream);
    CUresult result = launch_steps(executor, call, STEP_FETCH, 1, stream);
    return result ? result : launch_steps(executor, call, steps, blocks, stream);
}

static uint64_t blocks_for(const struct executor *executor, uint64_t bytes)
{
    return min_u64(bytes / BLOCK_BYTES + 1,
                   (uint64_t)executor->multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
}

/* A traced scan reads little but cards, for which one block on each multiprocessor is plenty. */
static uint64_t scanning_blocks(const struct executor *executor, const struct plan_builder *builder)
{
    return max_u64(blocks_for(executor, builder->scanned_bytes),
                   min_u64(blocks_for(executor, builder->possible_bytes),
                           builder->scans ? executor->multiprocessors : 1));
}

static uint64_t staging_blocks(const struct executor *executor, const struct plan_builder *builder)
{
    return min_u64(blocks_for(executor, builder->possible_bytes), STAGING_BLOCKS);
}

static CUresult commit_inline(const struct executor *executor, const struct plan_builder *builder,
                              struct plan_call call, CUstream stream)
{
    uint64_t blocks = staging_blocks(executor, builder);
    if (!builder->selects)
        return launch_first(executor, builder, call, STEP_STAGE | STEP_FINISH, blocks, stream);
    CUresult result = launch_first(executor, builder, call, STEP_SCAN | STEP_SELECT,
                                   scanning_blocks(executor, builder), stream);
    return result ? result : launch_steps(executor, call, STEP_STAGE | STEP_FINISH, blocks, stream);
}

/*
 * Only for a size that the host knows, where a second stream can do no harm, and while no applier
 * can wake up and take the inbox for its own.
 */
static bool suits_copy_engine(const struct executor *executor, const struct flight *flight,
                              const struct plan_builder *builder)
{
    uint64_t bytes = builder->head.payload_bytes;
    return flight->purpose == FLIGHT_COMMIT && !builder->selects &&
           builder->landing_count <= LANDINGS_MAX && bytes >= ASIDE_BYTES_MIN &&
           bytes <= INBOX_BYTES && !executor->shares_queue && !parking_is_forbidden() &&
           !executor_is_stuck(executor);
}

/* The stream waits only for a copy within the device. The way to the host is beside its next step.
 */
static CUresult commit_aside(struct lane *lane, struct flight *flight,
                             const struct plan_builder *builder, struct plan_call call,
                             CUstream stream)
{
    CUdeviceptr source = flight->plan->staging = lane_inbox(lane);
    CUresult result =
        lane_may_overlap(lane) ? cu.StreamWaitEvent(stream, lane->emptied, 0) : CUDA_SUCCESS;
    if (!result)
        result = launch_first(lane->executor, builder, call, STEP_STAGE_ASIDE,
                              staging_blocks(lane->executor, builder), stream);
    if (!result)
        result = cu.EventRecord(lane->joined, stream);
    if (!result)
        result = cu.StreamWaitEvent(lane->side_stream, lane->joined, 0);
    for (size_t i = 0; i < builder->landing_count && !result; i++) {
        const struct iovec *landing = &builder->landings[i];
        result = cu.MemcpyDtoHAsync(landing->iov_base, source, landing->iov_len, lane->side_stream);
        source += landing->iov_len;
    }
    if (!result)
        result = cu.EventRecord(lane->emptied, lane->side_stream);
    return result ? result
                  : cu.StreamWriteValue32(lane->side_stream,
                                          call.host_plan + offsetof(struct plan, finished), 1,
                                          CU_STREAM_WRITE_VALUE_DEFAULT);
}

static CUresult launch_inline(const struct executor *executor, enum flight_purpose purpose,
                              const struct plan_builder *builder, struct plan_call call,
                              CUstream stream)
{
    if (purpose == FLIGHT_COMMIT)
        return commit_inline(executor, builder, call, stream);
    return launch_first(executor, builder, call,
                        (purpose == FLIGHT_PRIME ? STEP_SCAN : STEP_APPLY) | STEP_FINISH,
                        blocks_for(executor, builder->possible_bytes), stream);
}

/* ---- The choice ---- */

static bool suits_one_block(const struct flight *flight, const struct plan_builder *builder)
{
    if (flight->purpose != FLIGHT_RESTORE)
        return flight->purpose == FLIGHT_COMMIT && builder->possible_bytes <= STAGING_BYTES;
    uint64_t bytes = 0;
    for (size_t i = 0; i < flight->upload_count; i++)
        bytes += flight->uploads[i].bytes;
    return bytes <= RESIDENT_RESTORE_BYTES;
}

CUresult route_plan(struct lane *lane, struct flight *flight, const struct plan_builder *builder,
                    struct plan_call call, CUstream stream)
{
    struct executor *executor = lane->executor;
    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&executor->lock);
    if (!lane->inline_only && suits_one_block(flight, builder) &&
        launch_through_gate(lane, flight, call, stream)) {
        flight->route = ROUTE_GATE;
    } else if (suits_copy_engine(executor, flight, builder)) {
        flight->route = ROUTE_ASIDE;
        executor->aside_flights++;
        result = commit_aside(lane, flight, builder, call, stream);
    } else {
        flight->route = ROUTE_INLINE;
        executor->control->inline_flights++;
        result = launch_inline(executor, flight->purpose, builder, call, stream);
    }
    pthread_mutex_unlock(&executor->lock);
    return result;
}

void route_fault(struct executor *executor, CUstream stream)
{
    pthread_mutex_lock(&executor->lock);
    launch_steps(executor, (struct plan_call){0}, STEP_FAULT, 1, stream);
    pthread_mutex_unlock(&executor->lock);
}
