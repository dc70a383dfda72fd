/*
 * The rules for collectives, sends, receives and groups. NCCL queues a group's operations at its
 * end, and a non-blocking communicator's at some time before the program learns that they are
 * queued. Only then can a mark be closed behind them; and if another thread has learnt it first,
 * not at all, since the stream may be gone.
 */
#include "interpose/nccl/rules.h"

static _Thread_local struct {
    unsigned depth;
    uint64_t unmarked;        /* operations of the group that have no mark */
    struct mark *open;        /* one for each communicator and stream of the group */
    struct mark *in_progress; /* of calls that have returned NCCL_IN_PROGRESS */
} self;

bool group_is_open(void)
{
    return self.depth > 0;
}

static void end_marks_in_progress(uint64_t communicator, enum mark_state state)
{
    for (struct mark **link = &self.in_progress, *mark; (mark = *link);) {
        if (mark->communicator == communicator) {
            *link = mark->next_open;
            mark_end(mark, state);
        } else {
            link = &mark->next_open;
        }
    }
}

void operations_abandon(uint64_t communicator)
{
    end_marks_in_progress(communicator, MARK_ABANDONED);
}

static void end_batch(struct nccl_call *call, ncclResult_t result, bool was_launched)
{
    bool has_collective = false;
    was_launched &= is_accepted(result);
    if (was_launched && self.unmarked)
        marks_count_started(self.unmarked, false);
    self.unmarked = 0;
    for (struct mark *mark; (mark = self.open);) {
        self.open = mark->next_open;
        if (!was_launched)
            mark->count = 0;
        marks_count_started(mark->count, true);
        if (mark->count && result == NCCL_IN_PROGRESS) {
            mark->next_open = self.in_progress;
            self.in_progress = mark;
        } else {
            has_collective |= mark->count && mark->waits == WAITS_FOR_ALL;
            mark_end(mark, mark->count ? MARK_CLOSED : MARK_ABANDONED);
        }
    }
    births_conclude(result);
    communicators_leave(result);
    call->offers_boundary = has_collective && !marks_may_idle();
}

static void conclude_operation(struct nccl_call *call, ncclResult_t result)
{
    if (is_accepted(result) && call->mark)
        call->mark->count++;
    else if (is_accepted(result) && call->serial && !call->is_captured)
        self.unmarked++;
    if (!group_is_open())
        end_batch(call, result, true);
}

static struct mark *find_or_open_mark(CUstream stream, struct operation operation,
                                      bool *is_captured)
{
    struct mark *mark = self.open;
    while (mark && (mark->communicator != operation.communicator || mark->stream != stream))
        mark = mark->next_open;
    if (mark && mark->waits != operation.waits)
        mark->waits = WAITS_FOR_SOME;
    if (!mark && (mark = mark_open(stream, operation, is_captured))) {
        mark->next_open = self.open;
        self.open = mark;
    }
    return mark;
}

void operates(struct nccl_call *call, ncclComm_t comm, cudaStream_t stream, enum waits waits)
{
    call->conclude = conclude_operation;
    if (!(call->serial = communicator_enter(comm, call->code)))
        return;
    operations_abandon(call->serial);

    struct operation operation = {call->serial, 0, call->function, waits};
    communicators_lock();
    struct communicator *communicator = communicator_numbered(call->serial);
    if (communicator) {
        operation.number = communicator->latest.number + 1;
        communicator->latest = operation;
        communicator->was_used = true;
    }
    communicators_unlock();

    call->mark = find_or_open_mark(stream, operation, &call->is_captured);
    if (!call->is_captured)
        return;
    communicators_lock();
    if ((communicator = communicator_numbered(call->serial)))
        communicator->is_in_a_graph = true;
    communicators_unlock();
}

static void conclude_work(struct nccl_call *call, ncclResult_t result)
{
    (void)call;
    if (!group_is_open())
        communicators_leave(result);
}

void works_on(struct nccl_call *call, ncclComm_t comm)
{
    call->conclude = conclude_work;
    communicator_enter(comm, call->code);
}

static void conclude_start(struct nccl_call *call, ncclResult_t result)
{
    (void)call;
    self.depth += result == NCCL_OK;
}

void opens_group(struct nccl_call *call)
{
    call->conclude = conclude_start;
}

/* An end with no start is the program's mistake, or its start was not seen. */
static bool leave_group(void)
{
    self.depth -= self.depth > 0;
    return self.depth == 0;
}

static void conclude_end(struct nccl_call *call, ncclResult_t result)
{
    if (leave_group())
        end_batch(call, result, true);
}

void closes_group(struct nccl_call *call)
{
    call->conclude = conclude_end;
}

static void conclude_simulation(struct nccl_call *call, ncclResult_t result)
{
    if (leave_group())
        end_batch(call, result, false);
}

void discards_group(struct nccl_call *call)
{
    call->conclude = conclude_simulation;
}

static void conclude_question(struct nccl_call *call, ncclResult_t result)
{
    if (result != NCCL_OK || *call->error == NCCL_IN_PROGRESS)
        return;
    uint64_t serial = 0;
    bool ends_a_call = false;
    communicators_lock();
    struct communicator *communicator = communicator_of(call->comm);
    if (communicator) {
        serial = communicator->serial;
        ends_a_call = communicator->is_in_progress && *call->error == NCCL_OK;
        communicator->is_in_progress = false;
    }
    /* Waiting for a call to end is not yet looking out for failures. */
    if (communicator && !ends_a_call)
        communicator->program_checks_errors = communicator->was_checked = true;
    communicators_unlock();
    end_marks_in_progress(serial, ends_a_call ? MARK_CLOSED : MARK_ABANDONED);
    births_settle(call->comm, *call->error);
}

void asks_for_error(struct nccl_call *call, ncclComm_t comm, const ncclResult_t *error)
{
    call->comm = comm;
    call->error = error;
    call->conclude = conclude_question;
}
