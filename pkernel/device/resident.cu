/*
 * The resident executor: one block that drains the ring. Thread 0, the leader, does all the polling
 * while the others wait at a barrier; then the whole block runs the task. Function pointers do not
 * cross modules, so a generation is one image with all its handlers.
 *
 * A load from the host takes a microsecond or so. Those that do not depend on each other are
 * therefore all issued before any is looked at.
 */

/* First, so that users' operators see none of our names. */
#include "handlers.cuh"

#include "pkernel/device/steps.cuh"

#define POLL_PAUSE_NS 200

/*
 * Something in the program's stream may be waiting for our SM, so even a doorbell is not waited for
 * without end. The task stays in the ring for the next launch. During a park there can be none, and
 * leaving would void the epoch of what is probably just a long step.
 */
#define DOORBELL_PATIENCE_NS 10000000000ull
#define PARKED_PATIENCE_NS 60000000000ull

enum verdict {
    RUN,
    SKIP,
    LEAVE
};

PORTABLE uint32_t reason_to_leave(control *control, const residency &stay, const desk &desk)
{
    uint32_t cause = now_ns() - desk.started_at > stay.lifetime_ns ? EXIT_LIFETIME : EXIT_CAUSES;
#pragma unroll
    for (int asked = EXIT_LIFETIME - 1; asked >= 0; asked--)
        cause = load_host(&control->dismissed[asked]) == stay.launch ? asked : cause;
    return cause;
}

/*
 * The host counts a gate as accepted and then reads our state; we write our state and then read its
 * count. With a fence on each side, it sees that we are draining or we see its gate.
 */
PORTABLE void start_draining(control *control, const residency &stay, desk &desk, uint32_t cause)
{
    desk.leaving = cause;
    release(&control->state, executor_state(stay.launch, PHASE_DRAINING));
    __threadfence_system(); /* pairs with gates_accept */
}

/* Waits for the next task. False: it is time to leave. */
PORTABLE bool await_task(control *control, const residency &stay, desk &desk, uint64_t head)
{
    const uint64_t *sequence = &control->ring.cells[head % RING_TASKS].sequence;
    for (uint64_t busy_at = now_ns();; __nanosleep(POLL_PAUSE_NS)) {
        uint64_t inline_flights = load_host(&control->inline_flights);
        uint32_t cause = reason_to_leave(control, stay, desk);
        bool is_ready = acquire(sequence) == head + 1; /* pairs with ring_push */

        if (desk.leaving == EXIT_CAUSES && cause != EXIT_CAUSES)
            start_draining(control, stay, desk, cause);
        bool draining = desk.leaving != EXIT_CAUSES;
        if (draining && load_host(&control->gates_accepted) == desk.gates_retired)
            return false;
        if (is_ready)
            return true;

        if (draining) {
            if (now_ns() - busy_at > DOORBELL_PATIENCE_NS)
                return false;
        } else if (stay.idle_ns && inline_flights) {
            busy_at = now_ns();
        } else if (now_ns() - busy_at >= stay.idle_ns) {
            start_draining(control, stay, desk, EXIT_IDLE);
            busy_at = now_ns();
        }
    }
}

PORTABLE verdict await_doorbell(control *control, const residency &stay, uint32_t number)
{
    gate_words *gate = &control->gates[number % GATES];
    for (uint64_t start = now_ns();; __nanosleep(POLL_PAUSE_NS)) {
        uint32_t cancelled = load_host(&gate->cancelled);
        uint32_t doorbell = acquire(&gate->doorbell); /* pairs with the stream's fence and write */
        if (cancelled == number || doorbell == number)
            return cancelled == number ? SKIP : RUN;
        uint64_t waited = now_ns() - start;
        if (waited > PARKED_PATIENCE_NS ||
            (waited > DOORBELL_PATIENCE_NS &&
             load_host(&control->dismissed[EXIT_PARKED]) != stay.launch))
            break;
    }
    control->missed_doorbell = 1;
    return LEAVE;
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
    select_units(plan);
    stage_plan(plan, staging_sink(plan));
}

/* Runs a built-in task. False: its doorbell has not rung, and the executor should leave. */
PORTABLE bool run_gated(control *control, const residency &stay, uint32_t handler,
                        const plan_call &call)
{
    gate_words *gate = &control->gates[call.gate % GATES];
    bool leads = threadIdx.x == 0;
    if (__syncthreads_or(leads && load_host(&gate->cancelled) == call.gate))
        return true; /* the plan's memory may belong to another flight by now */
    if (handler == HANDLER_APPEND_LOG) {
        append_plan((const plan *)call.device_plan);
        if (leads)
            report_selection((const plan *)call.device_plan, (plan *)call.host_plan);
        return true;
    }

    fetch_plan(call); /* while the stream is still on its way to the gate */
    verdict verdict = leads ? await_doorbell(control, stay, call.gate) : RUN;
    if (__syncthreads_or(verdict != RUN))
        return __syncthreads_or(verdict == SKIP);
    if (handler == HANDLER_CHECKPOINT)
        checkpoint(call);
    else
        apply_plan((const plan *)call.device_plan);
    __syncthreads();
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

/* Copies the next task and the operator table to the desk, and returns the task's handler. */
PORTABLE uint32_t take_task(control *control, desk &desk, uint64_t head)
{
    const uint64_t *task = (const uint64_t *)&control->ring.cells[head % RING_TASKS].task;
    if (threadIdx.x < OPERATOR_SLOTS)
        desk.operators[threadIdx.x] = load_host(&control->operators[threadIdx.x]);
    else if (uint32_t i = threadIdx.x - OPERATOR_SLOTS; i < sizeof desk.task / sizeof *task)
        ((uint64_t *)&desk.task)[i] = load_host(task + i);
    __syncthreads();
    return desk.operators[desk.task.slot % OPERATOR_SLOTS];
}

PORTABLE void retire_task(control *control, desk &desk, uint64_t head)
{
    release(&control->ring.head, head + 1); /* pairs with ring_passed */
    desk.gates_retired += desk.task.kind == TASK_APPEND_LOG || desk.task.kind == TASK_RECOVERY;
}

PORTABLE void arrive(control *control, const residency &stay, desk &desk)
{
    desk.gates_retired = load_host(&control->gates_retired);
    desk.started_at = now_ns();
    desk.leaving = EXIT_CAUSES;
    release(&control->state, executor_state(stay.launch, PHASE_RUNNING));
}

PORTABLE void depart(control *control, const residency &stay, const desk &desk)
{
    uint64_t *exits = &control->exits[desk.leaving == EXIT_CAUSES ? EXIT_LIFETIME : desk.leaving];
    *exits = load_host(exits) + 1;
    control->gates_retired = desk.gates_retired;
    release(&control->state, executor_state(stay.launch, PHASE_GONE));
}

/* Its neighbours pay for the executor's registers. But users' operators get all that they ask. */
#define X(index, function) || true
constexpr bool has_operators = false EACH_OPERATOR(X);
#undef X

extern "C" __global__ void __launch_bounds__(EXECUTOR_THREADS, has_operators || SCANS_ANY_SHAPE
                                                                   ? 1
                                                                   : BLOCKS_PER_MULTIPROCESSOR)
    concordia_resident(residency stay)
{
    control *control = (struct control *)stay.control;
    if (!control)
        return;
    desk &desk = *(struct desk *)stay.desk;
    bool leads = threadIdx.x == 0;
    uint64_t head = acquire(&control->ring.head);
    if (leads)
        arrive(control, stay, desk);

    for (; __syncthreads_or(leads && await_task(control, stay, desk, head)); head++) {
        uint32_t handler = take_task(control, desk, head);
        if (handler >= HANDLER_FIRST_OPERATOR)
            run_operator(handler, desk.task.arguments);
        else if (!run_gated(control, stay, handler, *(const plan_call *)desk.task.arguments))
            break;
        __syncthreads();
        if (leads)
            retire_task(control, desk, head);
    }
    if (leads)
        depart(control, stay, desk);
}
