/* The public functions for compute operators. A concordia_executor is a struct executor. */
#include "api/handle.h"
#include "base/clock.h"
#include "base/thread.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static int check_executor(const concordia_executor *executor)
{
    if (executor && ((const struct executor *)executor)->pid != process_id())
        return fail(CONCORDIA_INVALID,
                    "the executor was opened before a fork, and is the parent's");
    return check_given(executor, "executor");
}

int concordia_executor_open(concordia_executor **opened)
{
    struct executor *executor = NULL;
    int status = check_given(opened, "place for the executor");
    if (status)
        return status;
    status = executor_acquire(&executor);
    *opened = (concordia_executor *)executor;
    return status;
}

void concordia_executor_close(concordia_executor *handle)
{
    if (!handle || check_executor(handle))
        return;
    struct executor *executor = (struct executor *)handle;
    executor_await(executor, executor->control->ring.tail, NEVER);
    executor_release(executor);
}

int concordia_operator_define(concordia_executor *executor, const char *name, const char *source,
                              uint32_t *slot)
{
    int status = check_executor(executor);
    if (!status)
        status = check_given(name, "operator's name");
    if (!status)
        status = check_given(source, "operator's source");
    if (!status)
        status = check_given(slot, "place for the slot");
    if (status)
        return status;
    if (strspn(name, LETTERS) == 0 || name[strspn(name, LETTERS "0123456789")] != '\0')
        return fail(CONCORDIA_INVALID, "the operator's name \"%s\" is not a C identifier", name);
    if (witness)
        witness->give_up("a compute operator can write anywhere, at any time");
    return executor_define((struct executor *)executor, name, source, slot);
}

int concordia_task_submit(concordia_executor *executor, uint32_t slot, const void *arguments,
                          size_t length, uint64_t *task)
{
    uint64_t submitted = 0;
    int status = check_executor(executor);
    if (!status && length > 0)
        status = check_given(arguments, "task's arguments");
    if (!status && length > CONCORDIA_ARGUMENT_MAX)
        status = fail(CONCORDIA_INVALID, "the task's arguments take %zu bytes, and the limit is %d",
                      length, CONCORDIA_ARGUMENT_MAX);
    if (!status)
        status = executor_submit((struct executor *)executor, slot, arguments, length, &submitted);
    if (task)
        *task = submitted;
    return status;
}

int concordia_task_wait(concordia_executor *executor, uint64_t task, int timeout_ms)
{
    int status = check_executor(executor);
    if (!status && task == 0)
        status = fail(CONCORDIA_INVALID, "task 0 was never submitted");
    return status ? status
                  : executor_await((struct executor *)executor, task, clock_deadline(timeout_ms));
}
