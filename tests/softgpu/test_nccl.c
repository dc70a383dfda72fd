/* softgpu's NCCL, between processes. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/softgpu/harness.h"
#include "tools/softgpu/nccl/abi.h"

#define NCCL(call) ck_assert_int_eq(call, ncclSuccess)
#define LONG_COUNT 100003 /* of words: more than a channel holds, and not a multiple of 8 bytes */

static ncclUniqueId id;
static ncclComm_t comm;
static CUstream stream;
static int rank;
static pid_t peers[3];

/* Forks before the driver starts. Every rank returns from this; rank 0 is the test itself. */
static void fork_ranks(int size)
{
    NCCL(ncclGetUniqueId(&id));
    for (int peer = 1; peer < size && rank == 0; peer++) {
        peers[peer] = fork();
        if (peers[peer] == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            rank = peer;
        }
    }
    start_context();
    stream = new_stream();
}

static void start_ranks(int size)
{
    fork_ranks(size);
    NCCL(ncclCommInitRank(&comm, size, id, rank));
}

static void end_ranks(int size)
{
    NCCL(ncclCommDestroy(comm));
    if (rank > 0)
        _exit(0);
    for (int peer = 1, status; peer < size; peer++) {
        ck_assert_int_eq(waitpid(peers[peer], &status, 0), peers[peer]);
        ck_assert_int_eq(status, 0);
    }
}

static void kill_peer(void)
{
    while (rank > 0)
        pause();
    kill(peers[1], SIGKILL);
    waitpid(peers[1], NULL, 0);
}

static ncclResult_t async_error(void)
{
    ncclResult_t error;

    NCCL(ncclCommGetAsyncError(comm, &error));
    return error;
}

static void *on_device(const void *bytes, size_t size, size_t room)
{
    CUdeviceptr memory = new_zeros(room);

    OK(cuMemcpyHtoD(memory, bytes, size));
    return (void *)memory;
}

static uint32_t word_of(int owner, size_t index)
{
    return (uint32_t)(index * 7 + (size_t)owner * 1000003);
}

/* This rank's words, at the start of room for three ranks'. */
static uint32_t *own_words(void)
{
    static uint32_t words[LONG_COUNT];

    for (size_t i = 0; i < LONG_COUNT; i++)
        words[i] = word_of(rank, i);
    return on_device(words, sizeof words, 3 * sizeof words);
}

static void assert_words(const uint32_t *device, int owner, uint32_t factor)
{
    static uint32_t words[LONG_COUNT];
    size_t same = 0;

    read_back(words, (CUdeviceptr)device, sizeof words);
    while (same < LONG_COUNT && words[same] == factor * word_of(owner, same))
        same++;
    ck_assert_uint_eq(same, LONG_COUNT);
}

static void assert_stuck_until_aborted(void)
{
    clock_sleep(A_WHILE);
    FAILS(cuStreamQuery(stream), NOT_READY);
    NCCL(ncclCommAbort(comm));
    OK(cuStreamSynchronize(stream));
}

START_TEST(collectives_carry_long_arrays_between_three_ranks)
{
    start_ranks(3);
    int size, own;
    NCCL(ncclCommCount(comm, &size));
    NCCL(ncclCommUserRank(comm, &own));
    ck_assert(size == 3 && own == rank);

    uint32_t *mine = own_words(), *all = own_words(), *root = own_words();
    NCCL(ncclAllGather(mine, all, LONG_COUNT, ncclUint32, comm, stream));
    NCCL(ncclBroadcast(root, root, LONG_COUNT, ncclUint32, 2, comm, new_stream()));
    NCCL(ncclAllReduce(mine, mine, LONG_COUNT, ncclUint32, ncclSum, comm, stream));
    for (int owner = 0; owner < 3; owner++)
        assert_words(all + (size_t)owner * LONG_COUNT, owner, 1);
    assert_words(root, 2, 1);
    assert_words(mine, 1, 3);
    end_ranks(3);
}
END_TEST

#define ASSERT_REDUCES(c_type, type, first, second)                                  \
    do {                                                                             \
        c_type a = (first), b = (second), got;                                       \
        c_type wanted[] = {a + b, a * b, a > b ? a : b, a < b ? a : b};              \
        void *from = on_device(rank ? &b : &a, sizeof a, sizeof a);                  \
        for (ncclRedOp_t reduction = ncclSum; reduction <= ncclMin; reduction++) {   \
            CUdeviceptr to = new_zeros(sizeof got);                                  \
            NCCL(ncclAllReduce(from, (void *)to, 1, type, reduction, comm, stream)); \
            read_back(&got, to, sizeof got);                                         \
            ck_assert_msg(got == wanted[reduction], #type " by %d", reduction);      \
        }                                                                            \
    } while (0)

START_TEST(each_type_is_reduced_as_c_would)
{
    start_ranks(2);
    ASSERT_REDUCES(int32_t, ncclInt32, -7, 3);
    ASSERT_REDUCES(uint32_t, ncclUint32, 0xfffffff0, 0x21);
    ASSERT_REDUCES(int64_t, ncclInt64, -(INT64_C(1) << 40), 3);
    ASSERT_REDUCES(uint64_t, ncclUint64, UINT64_MAX - 4, 9);
    ASSERT_REDUCES(float, ncclFloat32, -0.1f, 2.7f);
    ASSERT_REDUCES(double, ncclFloat64, 0.1, -2.7);
    ck_assert_int_eq(ncclAllReduce(NULL, NULL, 1, ncclFloat16, ncclSum, comm, stream),
                     ncclInvalidArgument);
    end_ranks(2);
}
END_TEST

START_TEST(a_group_sends_and_receives_at_once_and_only_at_its_end)
{
    start_ranks(2);
    uint32_t *words = own_words();
    NCCL(ncclGroupStart());
    NCCL(ncclGroupStart());
    NCCL(ncclSend(words, LONG_COUNT, ncclUint32, !rank, comm, stream));
    NCCL(ncclGroupEnd());
    OK(cuStreamQuery(stream));
    NCCL(ncclRecv(words + LONG_COUNT, LONG_COUNT, ncclUint32, !rank, comm, stream));
    NCCL(ncclGroupEnd());
    ck_assert_int_eq(ncclGroupEnd(), ncclInvalidUsage);
    assert_words(words + LONG_COUNT, !rank, 1);
    end_ranks(2);
}
END_TEST

START_TEST(a_captured_collective_runs_at_each_launch)
{
    start_ranks(2);
    uint32_t *words = own_words();
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    NCCL(ncclAllReduce(words, words, 1, ncclUint32, ncclSum, comm, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    for (int i = 0; i < 3; i++)
        OK(cuGraphLaunch(executable, stream));
    ck_assert_uint_eq(read_word((CUdeviceptr)words), (size_t)4 * word_of(1, 0));
    end_ranks(2);
}
END_TEST

START_TEST(a_rank_that_leaves_in_good_order_is_no_error)
{
    start_ranks(2);
    if (rank > 0)
        end_ranks(2);
    waitpid(peers[1], NULL, 0);
    NCCL(async_error());
    NCCL(ncclCommDestroy(comm));
}
END_TEST

START_TEST(a_dead_peer_leaves_an_operation_stuck)
{
    if (_i)
        setenv("SOFTGPU_NCCL_FAULT", "silent", 1);
    start_ranks(2);
    NCCL(async_error());
    kill_peer();
    NCCL(ncclSend(own_words(), 1, ncclUint32, 1, comm, stream));
    ck_assert_int_eq(async_error(), _i ? ncclSuccess : ncclRemoteError);
    assert_stuck_until_aborted();
}
END_TEST

START_TEST(an_injected_fault_strikes_the_operation_named)
{
    setenv("SOFTGPU_NCCL_FAULT", _i ? "stick:2" : "error:2", 1);
    capture_messages();
    start_ranks(1);
    uint32_t *words = own_words();
    NCCL(ncclAllGather(words, words, 1, ncclUint32, comm, stream));
    OK(cuStreamSynchronize(stream));
    NCCL(async_error());
    NCCL(ncclAllGather(words, words, 1, ncclUint32, comm, stream));
    ck_assert_int_eq(async_error(), _i ? ncclSuccess : ncclSystemError);
    assert_stuck_until_aborted();
    assert_message("NCCL operation 2 never ends");
}
END_TEST

START_TEST(a_start_that_does_not_block_is_in_progress_until_all_arrive)
{
    ncclConfig_t config = {.size = sizeof config, .magic = NCCL_CONFIG_MAGIC, .blocking = 0};
    ncclComm_t other;

    fork_ranks(1);
    ck_assert_int_eq(ncclCommInitRankConfig(&comm, 2, id, 0, &config), ncclInProgress);
    ck_assert_int_eq(async_error(), ncclInProgress);
    ck_assert_int_eq(ncclSend(NULL, 0, ncclInt8, 1, comm, stream), ncclInvalidArgument);
    NCCL(ncclCommInitRank(&other, 2, id, 1));
    NCCL(async_error());
    NCCL(ncclCommAbort(other));
    ck_assert_int_eq(async_error(), ncclRemoteError);
    NCCL(ncclCommDestroy(comm));
}
END_TEST

START_TEST(bad_starts_are_refused_by_name)
{
    ncclComm_t other;

    capture_messages();
    start_ranks(1);
    ck_assert_int_eq(ncclCommInitRank(&other, 1, id, 1), ncclInvalidArgument);
    ck_assert_int_eq(ncclCommInitRank(&other, 9, id, 1), ncclInvalidArgument);
    assert_message("room for 8 ranks, not 9");
    ck_assert_int_eq(ncclCommInitRank(&other, 1, id, 0), ncclInvalidUsage);
    assert_message("used for rank 0 already");
    ck_assert_int_eq(ncclCommInitRank(&other, 2, id, 1), ncclInvalidUsage);
    assert_message("rank 0 counts 1 ranks, and rank 1 counts 2");
    NCCL(ncclCommDestroy(comm));
    ck_assert_int_eq(ncclCommInitRank(&other, 1, id, 0), ncclRemoteError);
    assert_message("unique id is stale");
    setenv("SOFTGPU_NCCL_FAULT", "stick", 1);
    ck_assert_int_eq(ncclCommInitRank(&other, 1, id, 0), ncclInvalidArgument);
    assert_message("SOFTGPU_NCCL_FAULT is 'stick'");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("nccl");
    TCase *tests = test_case(suite, "nccl");

    tcase_add_test(tests, collectives_carry_long_arrays_between_three_ranks);
    tcase_add_test(tests, each_type_is_reduced_as_c_would);
    tcase_add_test(tests, a_group_sends_and_receives_at_once_and_only_at_its_end);
    tcase_add_test(tests, a_captured_collective_runs_at_each_launch);
    tcase_add_test(tests, a_rank_that_leaves_in_good_order_is_no_error);
    tcase_add_loop_test(tests, a_dead_peer_leaves_an_operation_stuck, 0, 2);
    tcase_add_loop_test(tests, an_injected_fault_strikes_the_operation_named, 0, 2);
    tcase_add_test(tests, a_start_that_does_not_block_is_in_progress_until_all_arrive);
    tcase_add_test(tests, bad_starts_are_refused_by_name);
    return suite;
}
