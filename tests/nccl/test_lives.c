/* Making and ending communicators in every way, blocking or not, on the mock. */
#include "tests/nccl/mocks/nccl.h"
#include "tests/nccl/ticks.h"
#include "tests/trace/harness.h"

#define NCCL(call) ck_assert_int_eq(call, NCCL_OK)

static concordia_store *store;

static void start(void)
{
    take_over_the_clock();
    gpu_start();
    store = open_store(STORE, 0);
}

static void finish(void)
{
    OK(concordia_close(store));
}

/* Polls as a program must after a call that does not block. */
static void settle(ncclComm_t comm, ncclResult_t state)
{
    while (state == NCCL_IN_PROGRESS) {
        let_pass(100);
        NCCL(ncclCommGetAsyncError(comm, &state));
    }
    NCCL(state);
}

static ncclComm_t join(char name, int rank, int size)
{
    ncclComm_t comm;
    ncclUniqueId id = {.internal[NCCL_ID_BYTES - 1] = name};
    ncclResult_t state = ncclCommInitRank(&comm, size, id, rank);
    settle(comm, state);
    return comm;
}

static ncclResult_t broadcast(ncclComm_t comm)
{
    return ncclBcast(NULL, 0, 0, 0, comm, gpu.stream);
}

static void expect_counts(uint64_t started, uint64_t completed)
{
    CU(cuStreamSynchronize(gpu.stream));
    let_pass(50);
    ck_assert_uint_eq(counter(store, "nccl_started"), started);
    ck_assert_uint_eq(counter(store, "nccl_completed"), completed);
}

/* Destroys the only communicator, which must be that rank of so many, and returns its id. */
static uint64_t retire(ncclComm_t comm, int rank, int size)
{
    settle(comm, broadcast(comm));
    let_pass(50);
    ck_assert_uint_eq(counter(store, "nccl_communicators"), 1);
    ck_assert_uint_eq(counter(store, "nccl_rank"), rank);
    ck_assert_uint_eq(counter(store, "nccl_ranks"), size);
    NCCL(ncclCommDestroy(comm));
    return counter(store, "nccl_id");
}

/* The id of the last of some splits, as one rank sees it. */
static uint64_t split_id(int rank, int color, int splits)
{
    ncclComm_t parent = join('a', rank, 4), child = NULL;
    for (int i = 1; i < splits; i++)
        settle(parent, ncclCommSplit(parent, NCCL_NO_COLOR, 0, &child, NULL));
    settle(parent, ncclCommSplit(parent, color, rank % 2, &child, NULL));
    let_pass(50);
    ck_assert_uint_eq(counter(store, "nccl_communicators"), 2);
    ck_assert_uint_eq(counter(store, "nccl_ranks"), 4);
    NCCL(ncclCommDestroy(parent));
    return retire(child, rank % 2, 2);
}

static uint64_t shrunken_id(int rank, int first_excluded, int second_excluded)
{
    ncclComm_t parent = join('a', rank, 5), child;
    int excluded[] = {first_excluded, second_excluded};
    settle(parent, ncclCommShrink(parent, excluded, 2, &child, NULL, NCCL_SHRINK_ABORTS));
    NCCL(ncclCommAbort(parent));
    return retire(child, rank, 3);
}

START_TEST(ranks_agree_on_an_id_that_no_other_communicator_has)
{
    if (_i)
        mock_stop_blocking();
    uint64_t ids[][2] = {
        {retire(join('a', 0, 4), 0, 4), retire(join('a', 3, 4), 3, 4)},
        {retire(join('b', 0, 4), 0, 4), retire(join('b', 1, 4), 1, 4)},
        {split_id(0, 0, 1), split_id(1, 0, 1)},
        {split_id(2, 1, 1), split_id(3, 1, 1)},
        {split_id(0, 0, 2), split_id(1, 0, 2)},
        {shrunken_id(0, 3, 4), shrunken_id(1, 4, 3)},
        {shrunken_id(0, 2, 4), shrunken_id(1, 2, 4)},
    };
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        ck_assert_uint_ne(ids[i][0], 0);
        ck_assert_uint_eq(ids[i][0], ids[i][1]);
        for (size_t j = 0; j < i; j++)
            ck_assert_uint_ne(ids[i][0], ids[j][0]);
    }
}
END_TEST

START_TEST(every_form_of_joining_is_recorded_unless_it_fails)
{
    ncclComm_t all[3], half;
    ncclUniqueId ids[2] = {{"one"}, {"two"}};
    ck_assert_int_eq(ncclCommInitRank(all, 2, ids[0], 2), MOCK_INVALID_ARGUMENT);
    NCCL(ncclCommInitRankScalable(all, 8, 5, 2, ids, NULL));
    ck_assert_uint_ne(retire(all[0], 5, 8), 0);

    NCCL(ncclCommInitAll(all, 3, NULL));
    ck_assert_uint_eq(counter(store, "nccl_communicators"), 3);
    NCCL(ncclCommDestroy(all[0]));
    NCCL(ncclCommDestroy(all[1]));
    ck_assert_uint_ne(retire(all[2], 2, 3), 0);

    ncclComm_t parent = join('a', 0, 4);
    NCCL(ncclGroupStart());
    NCCL(ncclCommSplit(parent, 0, 1, &half, NULL));
    NCCL(ncclGroupEnd());
    NCCL(ncclCommDestroy(parent));
    ck_assert_uint_ne(retire(half, 1, 2), 0);
}
END_TEST

START_TEST(one_made_before_the_driver_started_is_known_from_its_first_use)
{
    ncclComm_t comm;
    NCCL(ncclCommInitRank(&comm, 4, (ncclUniqueId){"early"}, 1));
    start();
    ck_assert_uint_eq(retire(comm, 1, 4), 0);
    expect_counts(1, 1);
    finish();
}
END_TEST

START_TEST(only_what_is_queued_is_counted)
{
    ncclComm_t comm = join('a', 0, 2);
    ck_assert_int_eq(broadcast(NULL), MOCK_INVALID_ARGUMENT);
    ck_assert_int_eq(ncclBcast(NULL, 0, 0, 2, comm, gpu.stream), MOCK_INVALID_ARGUMENT);
    NCCL(ncclGroupStart());
    NCCL(broadcast(comm));
    NCCL(ncclGroupSimulateEnd(NULL));
    NCCL(ncclGroupStart());
    NCCL(broadcast(comm));
    NCCL(broadcast(comm));
    expect_counts(0, 0);
    NCCL(ncclGroupEnd());
    expect_counts(2, 2);
}
END_TEST

START_TEST(an_operation_in_progress_is_not_complete_before_it_is_queued)
{
    mock_stop_blocking();
    ncclComm_t comm = join('a', 0, 2);
    ck_assert_int_eq(broadcast(comm), NCCL_IN_PROGRESS);
    expect_counts(1, 0);
    ck_assert_uint_eq(mock_questions(), 0);
    settle(comm, NCCL_IN_PROGRESS);
    expect_counts(1, 1);
    ck_assert_uint_eq(mock_questions(), 1);
}
END_TEST

START_TEST(the_count_catches_up_after_more_operations_than_there_are_marks)
{
    ncclComm_t comm = join('a', 0, 2);
    uint32_t *gate;
    CUdeviceptr address;
    CU(cuMemHostAlloc((void **)&gate, sizeof *gate, CU_MEMHOSTALLOC_DEVICEMAP));
    CU(cuMemHostGetDevicePointer(&address, gate, 0));
    *gate = 0;
    CU(cuStreamWaitValue32(gpu.stream, address, 1, CU_STREAM_WAIT_VALUE_EQ));
    for (int i = 0; i < 5000; i++)
        NCCL(broadcast(comm));
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
    CU(cuStreamSynchronize(gpu.stream));
    NCCL(broadcast(comm));
    expect_counts(5001, 5001);
}
END_TEST

START_TEST(nothing_is_asked_during_other_work_in_the_background)
{
    bool is_grouped = _i == 3;
    mock_stop_blocking();
    ncclComm_t comm = join('a', 0, 2);
    settle(comm, broadcast(comm));
    if (is_grouped)
        NCCL(ncclGroupStart());
    ncclResult_t state = _i == 0   ? ncclCommSuspend(comm, 0)
                         : _i == 1 ? ncclCommResume(comm)
                                   : ncclCommWindowRegister(comm, NULL, 0, NULL, 0);
    settle(comm, is_grouped ? ncclGroupEnd() : state);
    ck_assert_uint_eq(mock_questions(), 0);
    expect_counts(1, 1);
    ck_assert_uint_eq(mock_questions(), 1);
}
END_TEST

START_TEST(nothing_is_asked_of_a_communicator_that_is_ending)
{
    ncclComm_t comm = join('a', 0, 2);
    NCCL(broadcast(comm));
    expect_counts(1, 1);
    ck_assert_uint_eq(mock_questions(), 1);
    NCCL(broadcast(comm));
    NCCL(_i == 0   ? ncclCommFinalize(comm)
         : _i == 1 ? ncclCommDestroy(comm)
         : _i == 2 ? ncclCommRevoke(comm, 0)
                   : ncclCommAbort(comm));
    let_pass(200);
    ck_assert_uint_eq(mock_questions(), 1);
}
END_TEST

START_TEST(operations_are_followed_in_another_context_and_after_the_first_has_ended)
{
    CUcontext first;
    CU(cuCtxCreate(&first,
#if CUDA_VERSION >= 13000
                   NULL,
#endif
                   0, 0));
    ncclComm_t comm = join('a', 0, 2);
    NCCL(broadcast(comm));
    expect_counts(1, 1);
    CU(cuCtxDestroy(first));
    NCCL(broadcast(join('b', 0, 2)));
    expect_counts(2, 2);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("NCCL's communicators");
    TCase *tests = test_case(suite, "lives");
    tcase_add_checked_fixture(tests, start, finish);
    tcase_add_loop_test(tests, ranks_agree_on_an_id_that_no_other_communicator_has, 0, 2);
    tcase_add_test(tests, every_form_of_joining_is_recorded_unless_it_fails);
    tcase_add_test(tests, only_what_is_queued_is_counted);
    tcase_add_test(tests, an_operation_in_progress_is_not_complete_before_it_is_queued);
    tcase_add_test(tests, the_count_catches_up_after_more_operations_than_there_are_marks);
    tcase_add_loop_test(tests, nothing_is_asked_during_other_work_in_the_background, 0, 4);
    tcase_add_loop_test(tests, nothing_is_asked_of_a_communicator_that_is_ending, 0, 4);
    tcase_add_test(tests, operations_are_followed_in_another_context_and_after_the_first_has_ended);
    tcase_add_test(test_case(suite, "early"),
                   one_made_before_the_driver_started_is_known_from_its_first_use);
    return suite;
}
