#include "tools/softgpu/machine/block.h"

#include <fenv.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "tools/softgpu/machine/pages.h"
#include "tools/softgpu/support.h"

#define WARPS_MAX (BLOCK_THREADS_MAX / WARP_LANES)
#define SLEEP_MAX_NS 1000000 /* PTX's own bound */
#define SHARED_GARBAGE 0xdb

/* Copying with strong loads looks like polling, so polling must persist to be taken for a spin. */
#define ROUNDS_BEFORE_SLEEP 64

/* The GPU's timer is not the host's, and comparing the two must not seem to work. */
#define TIMER_SKEW (UINT64_C(1) << 60)

/* Each field but the last is a mask of lanes. */
struct warp {
    u32 alive, ready, gathering, resting;
    u32 at_barrier[BARRIERS];
    struct exchange exchange;
};

struct barrier {
    u32 arrived, agreed, expected;
};

struct scratch {
    u8 *memory;
    size_t bytes;
};

struct runner {
    struct block block; /* first, so that a fault finds the rest */
    const struct launch *launch;
    void (*on_rest)(void *);
    void *argument;
    jmp_buf escape;

    struct scratch scratch; /* shared memory, then the stack of threads that run in turn */
    struct scratch stacks;
    bool placed; /* the threads have been, for this launch */

    u32 thread_count, alive;
    u32 ready_warps, resting_warps, waiting_barriers; /* masks */
    u32 shortest_rest;
    u64 idle_rounds; /* of polling, since a barrier opened or a thread finished */
    struct barrier barriers[BARRIERS];
    struct warp warps[WARPS_MAX];
    struct thread threads[BLOCK_THREADS_MAX];
};

static __attribute__((noreturn)) void fault(struct block *block, enum fault kind, u64 address)
{
    static const struct {
        CUresult error;
        const char *what;
    } faults[] = {
        [FAULT_ADDRESS] = {CUDA_ERROR_ILLEGAL_ADDRESS, "an access outside any allocation"},
        [FAULT_ALIGNMENT] = {CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned access"},
        [FAULT_HOST_ATOMIC] = {CUDA_ERROR_INVALID_ADDRESS_SPACE, "an atomic on host memory"},
        [FAULT_STACK] = {CUDA_ERROR_HARDWARE_STACK_ERROR, "a stack overflow"},
        [FAULT_JUMP] = {CUDA_ERROR_INVALID_PC, "a jump to no code"},
        [FAULT_TRAP] = {CUDA_ERROR_LAUNCH_FAILED, "a trap"},
        [FAULT_ASSERT] = {CUDA_ERROR_ASSERT, "a failed assertion"},
        [FAULT_SYNC] = {CUDA_ERROR_LAUNCH_FAILED, "threads that wait for each other for ever"},
    };
    struct runner *runner = (struct runner *)block;

    if (kind != FAULT_ELSEWHERE && device_fail(faults[kind].error)) {
        char where[32] = "";
        if (kind <= FAULT_HOST_ATOMIC)
            snprintf(where, sizeof where, ", at %#" PRIx64, address);
        complain("%s in block (%u, %u, %u) of %s%s", faults[kind].what, block->ctaid[0],
                 block->ctaid[1], block->ctaid[2], runner->launch->name, where);
    }
    longjmp(runner->escape, 1);
}

static u64 read_timer(void)
{
    return clock_now() + TIMER_SKEW;
}

static void set_rounding(enum rounding rounding)
{
    static const int modes[] = {[ROUND_NEAREST] = FE_TONEAREST,
                                [ROUND_ZERO] = FE_TOWARDZERO,
                                [ROUND_DOWN] = FE_DOWNWARD,
                                [ROUND_UPWARD] = FE_UPWARD};

    fesetround(modes[rounding]);
}

static bool reserve(struct scratch *scratch, size_t bytes)
{
    if (bytes > scratch->bytes) {
        free(scratch->memory);
        scratch->memory = malloc(bytes);
        scratch->bytes = scratch->memory ? bytes : 0;
    }
    if (!scratch->memory)
        device_fail(CUDA_ERROR_OUT_OF_MEMORY);
    return scratch->memory;
}

static void place_threads(struct runner *runner)
{
    const struct launch *launch = runner->launch;

    if (!reserve(&runner->stacks, (size_t)runner->thread_count * launch->stack_bytes))
        fault(&runner->block, FAULT_ELSEWHERE, 0);
    struct thread next = {.block = &runner->block, .stack = runner->stacks.memory};
    for (; next.index < runner->thread_count; next.index++, next.stack += launch->stack_bytes) {
        next.exchange = &runner->warps[next.index / WARP_LANES].exchange;
        runner->threads[next.index] = next;
        step_tid(next.tid, launch->block);
    }
    runner->placed = true;
}

struct runner *runner_prepare(const struct launch *launch, void (*on_rest)(void *), void *argument)
{
    static _Thread_local struct runner *runner;

    if (!runner)
        runner = allocate(sizeof *runner);
    runner->launch = launch;
    runner->on_rest = on_rest;
    runner->argument = argument;
    runner->thread_count = launch->block[0] * launch->block[1] * launch->block[2];
    runner->placed = false;

    if (!reserve(&runner->scratch, round_up(launch->shared_bytes, 16) + launch->stack_bytes))
        return NULL;
    runner->block = (struct block){
        .device = device,
        .parameters = launch->parameters,
        .shared = runner->scratch.memory,
        .globals = launch->globals,
        .variables = pages_resolve(launch->globals, 1),
        .variable_bytes = (u32)min_u64(pages_reach(launch->globals), UINT32_MAX),
        .parameter_bytes = launch->parameter_bytes,
        .shared_bytes = launch->shared_bytes,
        .stack_bytes = launch->stack_bytes,
        .fault = fault,
        .clock = read_timer,
        .set_rounding = set_rounding,
    };
    memcpy(runner->block.nctaid, launch->grid, sizeof launch->grid);
    memcpy(runner->block.ntid, launch->block, sizeof launch->block);
    return runner;
}

static u32 lowest_bits(u32 count)
{
    return count < 32 ? (1u << count) - 1 : ~0u;
}

/* Clears a mask's lowest bit, and returns its number. */
static u32 take_lowest(u32 *mask)
{
    u32 number = (u32)__builtin_ctz(*mask);

    *mask &= *mask - 1;
    return number;
}

static u32 warp_count(const struct runner *runner)
{
    return (runner->thread_count + WARP_LANES - 1) / WARP_LANES;
}

static void start_threads(struct runner *runner)
{
    if (!runner->placed)
        place_threads(runner);
    for (u32 i = 0; i < runner->thread_count; i++) {
        memset(runner->threads[i].stack, 0, sizeof(u32)); /* where to resume */
        runner->threads[i].polls = 0;
    }
    for (u32 i = 0; i < warp_count(runner); i++) {
        u32 lanes = lowest_bits(runner->thread_count - i * WARP_LANES);
        runner->warps[i] = (struct warp){.alive = lanes, .ready = lanes};
    }
    memset(runner->barriers, 0, sizeof runner->barriers);
    runner->alive = runner->thread_count;
    runner->ready_warps = lowest_bits(warp_count(runner));
    runner->resting_warps = runner->waiting_barriers = 0;
    runner->idle_rounds = 0;
    runner->shortest_rest = SLEEP_MAX_NS;
}

/* Lets a party go on if all its living lanes have come, and all of them for this party. */
static void exchange_if_complete(struct warp *warp, const struct thread *lanes, u32 party)
{
    struct exchange *exchange = &warp->exchange;
    u32 members = party & warp->alive, ballot = 0, others = 0;

    if (members & ~warp->gathering)
        return;
    for (u32 left = members; left;) {
        u32 lane = take_lowest(&left);
        others |= lanes[lane].party ^ party;
        ballot |= (lanes[lane].value & 1) << lane;
        exchange->values[lane] = lanes[lane].value;
    }
    if (others)
        return;
    exchange->present = (exchange->present & ~party) | members;
    exchange->ballot = (exchange->ballot & ~party) | ballot;
    warp->gathering &= ~members;
    warp->ready |= members;
}

static void note_pause(struct runner *runner, struct warp *warp, struct thread *thread,
                       enum pause pause)
{
    u32 lane = 1u << thread->index % WARP_LANES;

    if (pause == PAUSE_BARRIER) {
        struct barrier *barrier = &runner->barriers[thread->barrier];
        barrier->arrived++;
        barrier->agreed += thread->value;
        barrier->expected = thread->party;
        warp->at_barrier[thread->barrier] |= lane;
        runner->waiting_barriers |= 1u << thread->barrier;
    } else if (pause == PAUSE_REST) {
        thread->polls = 0;
        warp->resting |= lane;
        runner->resting_warps |= 1u << thread->index / WARP_LANES;
        if (thread->value < runner->shortest_rest)
            runner->shortest_rest = thread->value;
    } else {
        warp->alive &= ~lane;
        runner->alive--;
        runner->idle_rounds = 0;
    }
}

static void open_barrier_if_complete(struct runner *runner, u32 id)
{
    struct barrier *barrier = &runner->barriers[id];

    if (barrier->arrived < runner->alive &&
        (!barrier->expected || barrier->arrived < barrier->expected))
        return;
    runner->block.arrived[id] = barrier->arrived;
    runner->block.agreed[id] = barrier->agreed;
    *barrier = (struct barrier){0};
    runner->idle_rounds = 0;
    runner->waiting_barriers &= ~(1u << id);
    for (u32 i = 0; i < warp_count(runner); i++) {
        struct warp *warp = &runner->warps[i];
        warp->ready |= warp->at_barrier[id];
        runner->ready_warps |= (u32)(warp->ready != 0) << i;
        warp->at_barrier[id] = 0;
    }
}

static void run_warp(struct runner *runner, u32 index)
{
    struct warp *warp = &runner->warps[index];
    struct thread *lanes = &runner->threads[index * WARP_LANES];
    kernel_entry *resume = runner->launch->entry;

    while (warp->ready) {
        u32 gathering = warp->gathering;
        for (u32 left = warp->ready; left;) {
            u32 lane = take_lowest(&left);
            enum pause pause = resume(&lanes[lane]);
            if (pause == PAUSE_WARP)
                gathering |= 1u << lane;
            else
                note_pause(runner, warp, &lanes[lane], pause);
        }
        warp->ready = 0;
        warp->gathering = gathering;
        for (; gathering; gathering = gathering & (gathering - 1) & ~warp->ready)
            exchange_if_complete(warp, lanes, lanes[__builtin_ctz(gathering)].party);
    }
    runner->ready_warps &= ~(1u << index);
    for (u32 barriers = runner->waiting_barriers; barriers;)
        open_barrier_if_complete(runner, take_lowest(&barriers));
}

/* PTX lets a sleep end early, so the shortest one ends them all. */
static void rest(struct runner *runner)
{
    if (!runner->resting_warps)
        fault(&runner->block, FAULT_SYNC, 0);
    if (device_error())
        fault(&runner->block, FAULT_ELSEWHERE, 0);
    runner->on_rest(runner->argument);
    if (runner->shortest_rest || ++runner->idle_rounds > ROUNDS_BEFORE_SLEEP)
        clock_sleep(max_u64(runner->shortest_rest, POLL_INTERVAL_NS));
    for (u32 left = runner->resting_warps; left;) {
        u32 index = take_lowest(&left);
        runner->warps[index].ready = runner->warps[index].resting;
        runner->warps[index].resting = 0;
    }
    runner->ready_warps = runner->resting_warps;
    runner->resting_warps = 0;
    runner->shortest_rest = SLEEP_MAX_NS;
}

static void schedule(struct runner *runner)
{
    while (runner->alive) {
        if (!runner->ready_warps)
            rest(runner);
        for (u32 warps = runner->ready_warps; warps;)
            run_warp(runner, take_lowest(&warps));
    }
}

/* Makes the block as if the scheduler had run it until this thread, the first to pause, did. */
static void take_over(struct runner *runner, struct thread paused, enum pause pause)
{
    struct thread *thread = &runner->threads[paused.index];
    struct warp *warp = &runner->warps[paused.index / WARP_LANES];

    start_threads(runner);
    paused.stack = memcpy(thread->stack, paused.stack, runner->launch->stack_bytes);
    paused.exchange = thread->exchange;
    paused.followers = 0;
    *thread = paused;
    for (u32 i = 0; i <= paused.index; i++) {
        runner->warps[i / WARP_LANES].ready &= ~(1u << i % WARP_LANES);
        if (i < paused.index)
            note_pause(runner, &runner->warps[i / WARP_LANES], &runner->threads[i], PAUSE_FINISHED);
    }
    if (pause == PAUSE_WARP) {
        warp->gathering = 1u << paused.index % WARP_LANES;
        exchange_if_complete(warp, thread - paused.index % WARP_LANES, paused.party);
    } else {
        note_pause(runner, warp, thread, pause);
    }
}

/* Threads that seldom pause need no scheduler, and only one stack, until one of them does. */
static void run_in_turn(struct runner *runner)
{
    struct thread thread = {
        .block = &runner->block,
        .stack = runner->scratch.memory + round_up(runner->launch->shared_bytes, 16),
        .followers = runner->thread_count - 1,
    };

    memset(thread.stack, 0, sizeof(u32)); /* where to resume */
    enum pause pause = runner->launch->entry(&thread);
    if (pause != PAUSE_FINISHED) {
        take_over(runner, thread, pause);
        schedule(runner);
    }
}

static void run_block(struct runner *runner, u64 index)
{
    struct block *block = &runner->block;

    for (int axis = 0; axis < 3; axis++) {
        block->ctaid[axis] = (u32)(index % block->nctaid[axis]);
        index /= block->nctaid[axis];
    }
    memset(block->shared, SHARED_GARBAGE, block->shared_bytes);
    if (runner->launch->pauses) {
        start_threads(runner);
        schedule(runner);
    } else {
        run_in_turn(runner);
    }
}

bool runner_run_block(struct runner *runner, u64 index)
{
    if (setjmp(runner->escape))
        return false;
    run_block(runner, index);
    return !device_error();
}
