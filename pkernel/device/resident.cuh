/*
 * The resident executor: one block that drains the ring. Thread 0, the leader, does all the polling
 * while the others wait at a barrier; then the whole block runs the task.
 */
#pragma once

#include "pkernel/device/steps.cuh"

#define POLL_PAUSE_NS 200

/*
 * Something in the program's stream may be waiting for our SM, so even a doorbell is not waited for
 * without end. The task stays in the ring for the next launch. During a park there can be none, and
 * leaving would void the epoch of what is probably just a long step.
 */
#define DOORBELL_PATIENCE_NS 10000000000ull
#define PARKED_PATIENCE_NS 60000000000ull

/* What only the leader uses. In shared memory, so that it costs the other threads no registers. */
struct leader {
    uint64_t head;
    uint64_t gates_retired;
    uint64_t started_at;
    uint32_t leaving; /* enum exit_cause; EXIT_CAUSES while it is not */
};

enum verdict {
    RUN,
    SKIP,
    LEAVE
};

PORTABLE uint32_t reason_to_leave(control *control, const residency &stay, const leader &leader)
{
    uint32_t cause = now_ns() - leader.started_at > stay.lifetime_ns ? EXIT_LIFETIME : EXIT_CAUSES;
#pragma unroll
    for (int asked = EXIT_LIFETIME - 1; asked >= 0; asked--)
        if (load_host(&control->dismissed[asked]) == stay.launch)
            cause = asked;
    return cause;
}

/*
 * The host counts a gate as accepted and then reads our state; we write our state and then read its
 * count. With a fence on each side, it sees that we are draining or we see its gate.
 */
PORTABLE void start_draining(control *control, const residency &stay, leader &leader,
                             uint32_t cause)
{
    leader.leaving = cause;
    release(&control->state, executor_state(stay.launch, PHASE_DRAINING));
    __threadfence_system(); /* pairs with gates_accept */
}

/* Waits for the next task. False: it is time to leave. */
PORTABLE bool await_task(control *control, const residency &stay, leader &leader)
{
    const uint64_t *sequence = &control->ring.cells[leader.head % RING_TASKS].sequence;
    for (uint64_t busy_at = now_ns();; __nanosleep(POLL_PAUSE_NS)) {
        if (leader.leaving == EXIT_CAUSES) {
            uint32_t cause = reason_to_leave(control, stay, leader);
            if (cause != EXIT_CAUSES)
                start_draining(control, stay, leader, cause);
        }
        bool draining = leader.leaving != EXIT_CAUSES;
        if (draining && load_host(&control->gates_accepted) == leader.gates_retired)
            return false;
        if (acquire(sequence) == leader.head + 1) /* pairs with ring_push */
            return true;

        if (draining) {
            if (now_ns() - busy_at > DOORBELL_PATIENCE_NS)
                return false;
        } else if (stay.idle_ns && load_host(&control->inline_flights)) {
            busy_at = now_ns();
        } else if (now_ns() - busy_at >= stay.idle_ns) {
            start_draining(control, stay, leader, EXIT_IDLE);
            busy_at = now_ns();
        }
    }
}

PORTABLE verdict await_doorbell(control *control, const residency &stay, uint32_t number)
{
    gate_words *gate = &control->gates[number % GATES];
    for (uint64_t start = now_ns();; __nanosleep(POLL_PAUSE_NS)) {
        if (load_host(&gate->cancelled) == number)
            return SKIP;
        if (acquire(&gate->doorbell) == number) /* pairs with the stream's fence and write */
            return RUN;
        uint64_t waited = now_ns() - start;
        if (waited > PARKED_PATIENCE_NS ||
            (waited > DOORBELL_PATIENCE_NS &&
             load_host(&control->dismissed[EXIT_PARKED]) != stay.launch))
            break;
    }
    control->missed_doorbell = 1;
    return LEAVE;
}

/* Gives every thread the leader's value. */
PORTABLE uint32_t from_leader(uint32_t value)
{
    __shared__ uint32_t told;
    __syncthreads();
    if (threadIdx.x == 0)
        told = value;
    __syncthreads();
    return told;
}

PORTABLE void stall(uint64_t duration)
{
    if (threadIdx.x == 0)
        for (uint64_t start = now_ns(); now_ns() - start < duration;)
            __nanosleep(1000000);
    __syncthreads();
}

PORTABLE void checkpoint(const plan_call &call)
{
    plan *plan = (struct plan *)call.device_plan;
    if (plan->stall_ns)
        stall(plan->stall_ns);
    mark_host_ranges(plan);
    scan_plan(plan);
    __syncthreads();
    select_units(plan, (struct plan *)call.host_plan);
    stage_plan(plan, staging_sink(plan));
}

/* Runs a built-in task. False: its doorbell has not rung, and the executor should leave. */
PORTABLE bool run_gated(control *control, const residency &stay, uint32_t handler,
                        const plan_call &call)
{
    gate_words *gate = &control->gates[call.gate % GATES];
    bool leads = threadIdx.x == 0;
    if (from_leader(leads && load_host(&gate->cancelled) == call.gate))
        return true; /* the plan's memory may belong to another flight by now */
    if (handler == HANDLER_APPEND_LOG) {
        append_plan((const plan *)call.device_plan);
        return true;
    }

    fetch_plan(call); /* while the stream is still on its way to the gate */
    uint32_t verdict = from_leader(leads ? await_doorbell(control, stay, call.gate) : RUN);
    if (verdict != RUN)
        return verdict == SKIP;
    if (handler == HANDLER_CHECKPOINT)
        checkpoint(call);
    else
        apply_plan((const plan *)call.device_plan);
    gather_writes();
    if (leads)
        release(&gate->open, call.gate);
    return true;
}

PORTABLE void run_operator(uint32_t handler, const void *arguments)
{
    switch (handler - HANDLER_FIRST_OPERATOR) {
#define X(index, function) \
    case index:            \
        return function(arguments);
        EACH_OPERATOR(X)
#undef X
    }
}

/* Copies the next task in, and returns its handler. */
PORTABLE uint32_t take_task(control *control, const leader &leader, task &task)
{
    const uint64_t *source = (const uint64_t *)&control->ring.cells[leader.head % RING_TASKS].task;
    uint64_t words[sizeof task / sizeof(uint64_t)];
#pragma unroll
    for (int i = 0; i < sizeof words / sizeof words[0]; i++)
        words[i] = load_host(source + i);
    memcpy(&task, words, sizeof task);
    return load_host(&control->operators[task.slot % OPERATOR_SLOTS]);
}

PORTABLE void retire_task(control *control, leader &leader, const task &task)
{
    leader.gates_retired += task.kind == TASK_APPEND_LOG || task.kind == TASK_RECOVERY;
    release(&control->ring.head, ++leader.head); /* pairs with ring_passed */
}

PORTABLE void arrive(control *control, const residency &stay, leader &leader)
{
    leader = {acquire(&control->ring.head), load_host(&control->gates_retired), now_ns(),
              EXIT_CAUSES};
    release(&control->state, executor_state(stay.launch, PHASE_RUNNING));
}

PORTABLE void depart(control *control, const residency &stay, const leader &leader)
{
    uint64_t *exits =
        &control->exits[leader.leaving == EXIT_CAUSES ? EXIT_LIFETIME : leader.leaving];
    *exits = load_host(exits) + 1;
    control->gates_retired = leader.gates_retired;
    release(&control->state, executor_state(stay.launch, PHASE_GONE));
}

#define NO_HANDLER 0xffffffffu

extern "C" __global__ void __launch_bounds__(EXECUTOR_THREADS, 1) concordia_resident(residency stay)
{
    __shared__ leader leader;
    __shared__ __align__(16) task task;
    control *control = (struct control *)stay.control;
    bool leads = threadIdx.x == 0;
    if (!control)
        return;
    if (leads)
        arrive(control, stay, leader);

    for (;;) {
        uint32_t handler = from_leader(leads && await_task(control, stay, leader)
                                           ? take_task(control, leader, task)
                                           : NO_HANDLER);
        if (handler == NO_HANDLER)
            break;
        if (handler >= HANDLER_FIRST_OPERATOR)
            run_operator(handler, task.arguments);
        else if (!run_gated(control, stay, handler, *(const plan_call *)task.arguments))
            break;
        gather_writes();
        if (leads)
            retire_task(control, leader, task);
    }
    if (leads)
        depart(control, stay, leader);
}
