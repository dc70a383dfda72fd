/* Users' compute operators, and swapping handlers while tasks flow. */
#include <pthread.h>
#include <unistd.h>

#include "pkernel/executor.h"
#include "tests/core/subject.h"

#define SUBMITTERS 3
#define TASKS_MAX 200000

/* Each run of a task adds its version's weight to the task's own cell. */
#define COUNTING(weight)                                                                \
    "struct call { unsigned *cells; unsigned cell; };\n"                                \
    "__device__ __noinline__ unsigned weight() { return " #weight "; }\n"               \
    "__device__ void count(const void *arguments) {\n"                                  \
    "    const call *c = (const call *)arguments;\n"                                    \
    "    if (threadIdx.x == blockDim.x - 1) atomicAdd(c->cells + c->cell, weight());\n" \
    "}"

struct call {
    CUdeviceptr cells;
    uint32_t cell;
};

static const char *const executors[] = {"resident", "inline"};
static concordia_executor *executor;
static uint32_t slot;
static CUdeviceptr cells;
static uint32_t results[TASKS_MAX];

static void start(const char *mode)
{
    gpu_start(mode);
    cells = gpu_allocate(sizeof results);
    OK(concordia_executor_open(&executor));
    OK(concordia_operator_define(executor, "count", COUNTING(1), &slot));
}

static uint64_t submit(uint32_t cell)
{
    uint64_t task;
    int status;
    while ((status = concordia_task_submit(executor, slot, &(struct call){cells, cell},
                                           sizeof(struct call), &task)) == CONCORDIA_BUSY)
        usleep(200);
    OK(status);
    return task;
}

static uint32_t run_one(uint32_t cell)
{
    OK(concordia_task_wait(executor, submit(cell), CONCORDIA_FOREVER));
    gpu_download(results, cells + cell * sizeof *results, sizeof *results);
    return results[0];
}

static atomic_uint next_cell;
static atomic_bool submitting;

static void *submit_steadily(void *unused)
{
    while (submitting && next_cell < TASKS_MAX - SUBMITTERS) {
        submit(next_cell++);
        usleep(1000);
    }
    return unused;
}

static void let_tasks_flow(void)
{
    for (unsigned until = next_cell + 50; next_cell < until;)
        usleep(1000);
    OK(concordia_task_wait(executor, submit(next_cell++), CONCORDIA_FOREVER));
}

START_TEST(no_task_is_lost_or_run_twice_across_swaps_parks_and_lifetimes)
{
    setenv("CONCORDIA_LIFETIME_MS", "30", 1);
    setenv("CONCORDIA_IDLE_MS", "1", 1);
    start(executors[_i]);
    pthread_t threads[SUBMITTERS];
    submitting = true;
    for (int i = 0; i < SUBMITTERS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, submit_steadily, NULL), 0);

    uint32_t same_slot;
    let_tasks_flow();
    OK(concordia_operator_define(executor, "count", COUNTING(16), &same_slot));
    let_tasks_flow();
    gpu_allocate(ENTRY);
    OK(concordia_operator_define(executor, "count", COUNTING(256), &same_slot));
    let_tasks_flow();
    ck_assert_uint_eq(same_slot, slot);
    submitting = false;
    for (int i = 0; i < SUBMITTERS; i++)
        pthread_join(threads[i], NULL);
    concordia_executor_close(executor);

    unsigned by_version[3] = {0};
    gpu_download(results, cells, sizeof results);
    for (unsigned cell = 0; cell < next_cell; cell++) {
        if (results[cell] != 1 && results[cell] != 16 && results[cell] != 256)
            ck_abort_msg("task %u left %u", cell, results[cell]);
        by_version[__builtin_ctz(results[cell]) / 4]++;
    }
    ck_assert(by_version[0] > 0 && by_version[1] > 0 && by_version[2] > 0);
}
END_TEST

START_TEST(going_back_to_a_loaded_version_needs_no_relaunch)
{
    gpu_disable_timeouts();
    start("resident");
    const struct executor *inside = (const struct executor *)executor;
    ck_assert_uint_eq(run_one(0), 1);
    OK(concordia_operator_define(executor, "count", COUNTING(16), &slot));
    ck_assert_uint_eq(run_one(1), 16);
    ck_assert(inside->spot.launch == 2 && inside->control->exits[EXIT_SWAPPED] == 1);
    OK(concordia_operator_define(executor, "count", COUNTING(1), &slot));
    ck_assert_uint_eq(run_one(2), 1);
    ck_assert_uint_eq(inside->spot.launch, 2);
    concordia_executor_close(executor);
}
END_TEST

START_TEST(old_generations_are_unloaded_only_once_many_have_gathered)
{
    start("resident");
    struct executor *inside = (struct executor *)executor;
    OK(concordia_operator_define(executor, "count", COUNTING(16), &slot));
    ck_assert_ptr_nonnull(inside->generations[KERNEL_RESIDENT]->older);
    ck_assert_ptr_null(inside->generations[KERNEL_INLINE]);
    inside->retired = 1000;
    OK(concordia_operator_define(executor, "count", COUNTING(256), &slot));
    ck_assert_ptr_null(inside->generations[KERNEL_RESIDENT]->older);
    ck_assert_uint_eq(run_one(0), 256);
    concordia_executor_close(executor);
}
END_TEST

START_TEST(a_task_submitted_during_a_park_runs_after_it_with_nobody_waiting)
{
    start("resident");
    parking_begin();
    uint64_t task = submit(0);
    FAILS(concordia_task_wait(executor, task, 30), CONCORDIA_TIMEOUT, "not finished");
    parking_end();
    while (gpu_download(results, cells, sizeof *results), results[0] == 0)
        usleep(1000);
    concordia_executor_close(executor);
    ck_assert_uint_eq(results[0], 1);
}
END_TEST

START_TEST(tasks_and_commits_share_the_ring_while_a_new_region_is_swapped_in)
{
    gpu_disable_timeouts();
    start("resident");
    ck_assert_uint_eq(run_one(0), 1);
    subject_open(CONCORDIA_TRACK_HASHED, 16, 8 * MIB);
    for (uint32_t i = 1; i <= 20; i++) {
        submit(0);
        subject_fill(stream, i % 16, 1, i);
        OK(subject_commit(NULL));
    }
    ck_assert_uint_eq(run_one(0), 22);
    subject_expect();
    ck_assert_uint_eq(counter(subject.store, "resident_commits"), 21);
    subject_close();
    ck_assert_uint_eq(run_one(0), 23);
    concordia_executor_close(executor);
}
END_TEST

START_TEST(bad_operators_and_tasks_are_refused_and_the_old_code_runs_on)
{
    start("resident");
    uint32_t unused;
    char too_long[CONCORDIA_ARGUMENT_MAX + 1] = "";
    FAILS(concordia_operator_define(executor, "count", "\n\nnot code", &unused), CONCORDIA_INVALID,
          "count(3)");
    FAILS(concordia_operator_define(executor, "other", COUNTING(1), &unused), CONCORDIA_INVALID,
          "\"other\"");
    FAILS(concordia_operator_define(executor, "a b", "", &unused), CONCORDIA_INVALID, "identifier");
    FAILS(concordia_task_submit(executor, 0, NULL, 0, NULL), CONCORDIA_INVALID, "slot 0");
    FAILS(concordia_task_submit(executor, slot + 1, NULL, 0, NULL), CONCORDIA_INVALID,
          "no operator");
    FAILS(concordia_task_submit(executor, slot, too_long, sizeof too_long, NULL), CONCORDIA_INVALID,
          "limit is 48");
    FAILS(concordia_task_wait(executor, 1, 0), CONCORDIA_INVALID, "never submitted");
    ck_assert_uint_eq(run_one(0), 1);

    /* A null pointer: the operator faults, and the wait says so instead of hanging. */
    uint64_t task;
    OK(concordia_task_submit(executor, slot, NULL, 0, &task));
    FAILS(concordia_task_wait(executor, task, CONCORDIA_FOREVER), CONCORDIA_DEVICE,
          "ILLEGAL_ADDRESS");
    concordia_executor_close(executor);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("operators");
    TCase *tests = test_case(suite, "operators");
    tcase_add_loop_test(tests, no_task_is_lost_or_run_twice_across_swaps_parks_and_lifetimes, 0, 2);
    tcase_add_test(tests, old_generations_are_unloaded_only_once_many_have_gathered);
    tcase_add_test(tests, going_back_to_a_loaded_version_needs_no_relaunch);
    tcase_add_test(tests, a_task_submitted_during_a_park_runs_after_it_with_nobody_waiting);
    tcase_add_test(tests, tasks_and_commits_share_the_ring_while_a_new_region_is_swapped_in);
    tcase_add_test(tests, bad_operators_and_tasks_are_refused_and_the_old_code_runs_on);
    return suite;
}
