/* Launching the resident kernel, sending it away, and noticing when it has come to harm. */
#include "base/clock.h"
#include "base/error.h"
#include "pkernel/executor.h"

#define ARRIVAL_PATIENCE_NS NS_PER_S
#define DEPARTURE_PATIENCE_NS (30 * NS_PER_S)
#define FAULT_POLL_NS (10 * NS_PER_MS)

static bool is_in_phase(const struct executor *executor, enum executor_phase phase)
{
    return executor->control->state == executor_state(executor->spot.launch, phase);
}

static bool is_dismissed(const struct executor *executor)
{
    for (int cause = 0; cause < EXIT_LIFETIME; cause++)
        if (executor->control->dismissed[cause] == executor->spot.launch)
            return true;
    return false;
}

bool executor_is_stuck(const struct executor *executor)
{
    uint64_t launch = executor ? executor->spot.launch : 0;
    return launch > 0 && executor->control->dismissed[EXIT_WATCHDOG] == launch &&
           executor->control->state < executor_state(launch, PHASE_GONE);
}

static int fail_stuck(void)
{
    return fail(CONCORDIA_BUSY, "the resident executor is stuck, and the driver would wait for it");
}

int executor_check_drain(const struct executor *executor)
{
    if (executor_is_stuck(executor))
        return fail_stuck();
    if (!parking_may_drain())
        return fail(CONCORDIA_BUSY,
                    "an NCCL operation is waiting for a peer, and the driver would wait for it");
    return CONCORDIA_OK;
}

int executor_park(const struct executor *executor)
{
    int status = executor_check_drain(executor);
    if (!status)
        parking_begin();
    return status;
}

bool executor_may_stay(const struct executor *executor)
{
    enum executor_mode mode = executor->settings.executor;
    if (mode == EXECUTOR_INLINE || executor->launches_block || parking_is_forbidden())
        return false;
    /* A doorbell that did not ring may have been held up by the executor itself. */
    return mode == EXECUTOR_RESIDENT || (parking_is_announced() && !executor->shares_queue &&
                                         !executor->control->missed_doorbell);
}

/* Also what makes the driver promise that a launch starts. */
static void ask_for_fault(struct executor *executor)
{
    CUresult result = cu.StreamQuery(executor->stream);
    bool about_capture = result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
                         result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY && !about_capture)
        executor->fault = result;
}

/* The last launch is gone. False: a park is under way, or the launch failed. */
static bool launch(struct executor *executor)
{
    if (executor->fault || !parking_admit(&executor->spot))
        return false;
    executor->stays = executor_may_stay(executor);
    struct residency stay = {.control = executor->control_memory.device,
                             .desk = executor->desk,
                             .launch = executor->spot.launch,
                             .idle_ns =
                                 executor->stays ? executor->settings.idle_ms * NS_PER_MS : 0,
                             .lifetime_ns = executor->settings.lifetime_ms * NS_PER_MS};
    CUresult result =
        cu.LaunchKernel(executor->generations[KERNEL_RESIDENT]->kernel, 1, 1, 1, EXECUTOR_THREADS,
                        1, 1, 0, executor->stream, (void *[]){&stay}, NULL);
    executor->launch_error = result;
    if (result != CUDA_SUCCESS) {
        /* There is no kernel to say so itself. */
        executor->control->state = executor_state(stay.launch, PHASE_GONE);
        ask_for_fault(executor);
    }
    return result == CUDA_SUCCESS;
}

bool executor_is_chosen(struct executor *executor, bool for_commit)
{
    if (for_commit && executor->settings.executor == EXECUTOR_AUTO && executor_may_stay(executor))
        chooser_note_commit(&executor->chooser, clock_now());
    /* Much of what it costs is its mere presence. Operators need it all the same. */
    if (!executor->chooser.resident && !executor->keeping)
        executor->control->dismissed[EXIT_FOR_INLINE] = executor->spot.launch;
    return executor->chooser.resident;
}

bool executor_summon(struct executor *executor)
{
    if (!executor_may_stay(executor) || !executor->generations[KERNEL_RESIDENT])
        return false;
    for (uint64_t start = clock_now();; clock_back_off(start)) {
        if (executor->fault || executor_is_stuck(executor) ||
            (is_in_phase(executor, PHASE_GONE) && !launch(executor)))
            return false;
        if (executor->stays && is_in_phase(executor, PHASE_RUNNING) && !is_dismissed(executor))
            return true;
        /* Only a caller who insists on the resident executor is made to wait for it. */
        if (executor->settings.executor != EXECUTOR_RESIDENT ||
            clock_now() - start > ARRIVAL_PATIENCE_NS)
            return false;
        ask_for_fault(executor);
    }
}

void executor_tend(struct executor *executor)
{
    struct ring *ring = &executor->control->ring;
    if (!is_in_phase(executor, PHASE_GONE) || ring_passed(ring, ring->tail) ||
        pthread_mutex_trylock(&executor->lock) != 0)
        return;
    struct context_visit visit;
    if (is_in_phase(executor, PHASE_GONE) && executor_enter(executor, &visit) == CONCORDIA_OK) {
        launch(executor);
        driver_leave(&visit);
    }
    pthread_mutex_unlock(&executor->lock);
}

static int check_fault(const struct executor *executor)
{
    return driver_check(executor->fault, "use the GPU any more");
}

int executor_dismiss(struct executor *executor, enum exit_cause cause)
{
    executor->control->dismissed[cause] = executor->spot.launch;
    for (uint64_t start = clock_now(); !is_in_phase(executor, PHASE_GONE); clock_back_off(start)) {
        ask_for_fault(executor);
        if (executor->fault)
            return check_fault(executor);
        if (executor_is_stuck(executor) || clock_now() - start > DEPARTURE_PATIENCE_NS)
            return fail_stuck();
    }
    return CONCORDIA_OK;
}

int executor_check(struct executor *executor, uint64_t *asked_at)
{
    executor_tend(executor);
    if (clock_now() - *asked_at > FAULT_POLL_NS) {
        struct context_visit visit;
        int status = executor_enter(executor, &visit);
        if (status)
            return status;
        ask_for_fault(executor);
        driver_leave(&visit);
        *asked_at = clock_now();
    }
    return check_fault(executor);
}
