#include "tools/softgpu/machine/grid.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "tools/softgpu/machine/block.h"
#include "tools/softgpu/machine/settings.h"
#include "tools/softgpu/support.h"

/* A grid that needs less time than this is over before a helper has woken up. */
#define WORTH_SHARING_NS (60 * NS_PER_US)

/* The worker that issued a launch runs its blocks, and others help. */
struct grid {
    const struct launch *launch; /* gone once every block is claimed and nobody is active */
    u64 blocks;
    _Atomic u64 next_block;
    _Atomic unsigned references, runners;
    pthread_mutex_t lock;
    pthread_cond_t idle;
    unsigned active_helpers;
};

struct help {
    struct work work;
    struct grid *grid;
};

static void release(struct grid *grid)
{
    if (--grid->references == 0) {
        pthread_cond_destroy(&grid->idle);
        pthread_mutex_destroy(&grid->lock);
        free(grid);
    }
}

static void run_help(const struct work *work);

static void summon_helper(struct grid *grid)
{
    struct help *help = work_create(sizeof *help, run_help);

    help->grid = grid;
    grid->references++;
    grid->runners++;
    queues_run_errand(&help->work);
}

/* A block that waits may be waiting for one that has not started. */
static void start_another_block(void *argument)
{
    struct grid *grid = argument;

    if (grid->next_block < grid->blocks && grid->runners < RESIDENT_BLOCKS)
        summon_helper(grid);
}

static void share_if_worthwhile(struct grid *grid, uint64_t block_ns)
{
    if (block_ns * (grid->blocks - 1) < WORTH_SHARING_NS)
        return;
    while (grid->runners < machine.processors && grid->runners < grid->blocks - 1)
        summon_helper(grid);
}

static void run_blocks(struct grid *grid, bool is_owner)
{
    struct runner *runner = runner_prepare(grid->launch, start_another_block, grid);
    uint64_t start = is_owner ? clock_now() : 0;

    for (u64 index; runner && (index = grid->next_block++) < grid->blocks;) {
        if (!runner_run_block(runner, index))
            break;
        if (index == 0 && is_owner)
            share_if_worthwhile(grid, clock_now() - start);
    }
    grid->next_block = grid->blocks;
}

static void run_help(const struct work *work)
{
    struct grid *grid = ((const struct help *)work)->grid;

    pthread_mutex_lock(&grid->lock);
    if (grid->next_block < grid->blocks) {
        grid->active_helpers++;
        pthread_mutex_unlock(&grid->lock);
        run_blocks(grid, false);
        pthread_mutex_lock(&grid->lock);
        grid->active_helpers--;
        pthread_cond_signal(&grid->idle);
    }
    pthread_mutex_unlock(&grid->lock);
    release(grid);
}

void grid_run(const struct work *work)
{
    const struct launch *launch = (const struct launch *)work;

    if (injection_due(INJECT_LAUNCH)) {
        device_fail(CUDA_ERROR_ILLEGAL_ADDRESS);
        return;
    }

    struct grid *grid = allocate(sizeof *grid);
    grid->launch = launch;
    grid->blocks = (u64)launch->grid[0] * launch->grid[1] * launch->grid[2];
    grid->references = grid->runners = 1;
    pthread_mutex_init(&grid->lock, NULL);
    pthread_cond_init(&grid->idle, NULL);
    run_blocks(grid, true);

    pthread_mutex_lock(&grid->lock);
    while (grid->active_helpers)
        pthread_cond_wait(&grid->idle, &grid->lock);
    pthread_mutex_unlock(&grid->lock);
    release(grid);
}
