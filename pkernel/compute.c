/* Users' tasks: into the ring, and seen through. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "base/util.h"
#include "pkernel/executor.h"

#define KEEPER_TICK_NS (5 * NS_PER_MS)

static_assert(sizeof(((struct task *)0)->arguments) == CONCORDIA_ARGUMENT_MAX, "public limit");

int executor_submit(struct executor *executor, uint32_t slot, const void *arguments, size_t length,
                    uint64_t *end)
{
    if (slot < HANDLER_FIRST_OPERATOR || slot >= executor->slot_count)
        return fail(CONCORDIA_INVALID, "no operator is defined in slot %u", slot);
    struct task task = {.kind = TASK_COMPUTE, .slot = slot};
    if (length)
        memcpy(task.arguments, arguments, length);
    *end = ring_push(&executor->control->ring, &task, 1);
    executor_tend(executor);
    return *end ? CONCORDIA_OK : fail(CONCORDIA_BUSY, "%d tasks are queued already", RING_TASKS);
}

int executor_await(struct executor *executor, uint64_t task, uint64_t deadline)
{
    struct ring *ring = &executor->control->ring;
    if (task > ring->tail)
        return fail(CONCORDIA_INVALID, "task %" PRIu64 " was never submitted", task);
    for (uint64_t start = clock_now(), asked_at = start; !ring_passed(ring, task);
         clock_back_off(start)) {
        int status = executor_check(executor, &asked_at);
        if (!status && !ring_passed(ring, task))
            status = driver_check(executor->launch_error, "launch the executor");
        if (status)
            return status;
        if (executor_is_stuck(executor) && deadline == NEVER &&
            clock_now() - start > executor->settings.watchdog_ms * NS_PER_MS)
            return fail(CONCORDIA_BUSY, "task %" PRIu64 " waits behind a stuck executor", task);
        if (clock_now() >= deadline)
            return fail(CONCORDIA_TIMEOUT, "task %" PRIu64 " has not finished", task);
    }
    return CONCORDIA_OK;
}

static void *keep(void *argument)
{
    struct executor *executor = argument;
    while (executor->keeping) {
        executor_tend(executor);
        clock_sleep(KEEPER_TICK_NS);
    }
    return NULL;
}

int executor_start_keeper(struct executor *executor)
{
    if (atomic_exchange(&executor->keeping, true))
        return CONCORDIA_OK;
    int status = thread_start(&executor->keeper, "concordia-keep", keep, executor);
    if (status)
        executor->keeping = false;
    return status;
}

void executor_stop_keeper(struct executor *executor)
{
    if (atomic_exchange(&executor->keeping, false))
        pthread_join(executor->keeper, NULL);
}
