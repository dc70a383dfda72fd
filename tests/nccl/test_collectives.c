/* Counters, commits, boundaries and replay, in ranks whose peers are well. */
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/nccl/ranks.h"

#define OTHER (1 - rank.number)

static void exchange(void)
{
    NCCL(ncclGroupStart());
    NCCL(ncclSend((void *)rank.word, 1, ncclUint32, OTHER, rank.comm, gpu.stream));
    NCCL(ncclGroupStart());
    NCCL(ncclRecv((void *)(rank.word + CARD), 1, ncclUint32, OTHER, rank.comm, gpu.stream));
    NCCL(ncclGroupEnd());
    NCCL(ncclGroupEnd());
}

static void await_counter(concordia_store *store, const char *name, uint64_t value)
{
    while (counter(store, name) != value)
        clock_sleep(NS_PER_MS);
}

static void count_operations(void)
{
    concordia_store *store = open_own_store();
    ck_assert_uint_eq(counter(store, "nccl_ranks"), 0);
    join();
    ck_assert_uint_eq(counter(store, "nccl_communicators"), 1);
    all_reduce();
    exchange();
    ck_assert_uint_eq(read_word(), 3);
    await_counter(store, "nccl_completed", 3);

    if (rank.number == 1)
        await_word(0);
    all_reduce();
    if (rank.number == 0) {
        await_counter(store, "nccl_started", 4);
        ck_assert_uint_eq(counter(store, "nccl_completed"), 3);
        tell(0);
    }
    ck_assert_uint_eq(read_word(), 6);
    NCCL(ncclCommDestroy(rank.comm));
}

START_TEST(each_store_shows_its_communicator_and_what_the_device_has_finished)
{
    start_ranks(count_operations, count_operations);
    await_both();
    ck_assert_uint_ne(counter_of(0, COUNTER_NCCL_ID), 0);
    ck_assert_uint_eq(counter_of(0, COUNTER_NCCL_ID), counter_of(1, COUNTER_NCCL_ID));
    for (int number = 0; number < 2; number++) {
        ck_assert_uint_eq(counter_of(number, COUNTER_NCCL_RANK), number);
        ck_assert_uint_eq(counter_of(number, COUNTER_NCCL_RANKS), 2);
        ck_assert_uint_eq(counter_of(number, COUNTER_NCCL_COMMUNICATORS), 0);
        ck_assert_uint_eq(counter_of(number, COUNTER_NCCL_STARTED), 4);
        ck_assert_uint_eq(counter_of(number, COUNTER_NCCL_COMPLETED), 4);
    }
    expect_said(NULL, 0);
}
END_TEST

static void capture_a_collective(void)
{
    CUgraph graph;
    CUgraphExec exec;
    CUgraphNode nodes[32];
    size_t count = COUNT_OF(nodes);
    concordia_store *store = open_own_store();
    join();
    all_reduce();
    CU(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    all_reduce();
    CU(cuStreamEndCapture(gpu.stream, &graph));
    CU(cuGraphGetNodes(graph, nodes, &count));
    ck_assert_uint_gt(count, 0);
    for (size_t i = 0; i < count; i++) {
        CUgraphNodeType type;
        CU(cuGraphNodeGetType(nodes[i], &type));
        ck_assert_int_ne(type, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP);
    }
    CU(cuGraphInstantiateWithFlags(&exec, graph, 0));
    CU(cuGraphLaunch(exec, gpu.stream));
    CU(cuGraphLaunch(exec, gpu.stream));
    ck_assert_uint_eq(read_word(), 12);
    OK(concordia_close(store));
}

START_TEST(a_graph_gets_nothing_of_ours_and_is_not_counted)
{
    start_ranks(capture_a_collective, capture_a_collective);
    await_both();
    ck_assert_uint_eq(counter_of(0, COUNTER_NCCL_STARTED), 1);
    ck_assert_uint_eq(counter_of(0, COUNTER_NCCL_COMPLETED), 1);
}
END_TEST

static void commit_between_collectives(void)
{
    concordia_store *store = open_own_store();
    OK(commit_and_wait(store, 2, gpu.stream));
    uint64_t gates = counter(store, "resident_commits");
    ck_assert_uint_gt(gates, 0);
    join();
    uint64_t ticket;
    for (uint64_t step = 3; step <= 12; step++) {
        all_reduce();
        OK(concordia_commit(store, step, (concordia_stream[]){gpu.stream}, 1, &ticket));
    }
    OK(concordia_wait(store, ticket, -1));
    ck_assert_uint_eq(read_word(), 3 << 9);
    expect_object(store, "word", download(rank.word, CARD), CARD);
    ck_assert_uint_eq(counter(store, "resident_commits"), gates);
    ck_assert_uint_eq(counter(store, "watchdog_trips"), 0);
}

/* Left resident, the executor would stay for an hour, and NCCL's kernels behind it. */
START_TEST(no_gate_or_resident_kernel_stands_ahead_of_a_collective)
{
    setenv("CONCORDIA_EXECUTOR", "resident", 1);
    setenv("CONCORDIA_IDLE_MS", "3600000", 1);
    setenv("CONCORDIA_LIFETIME_MS", "3600000", 1);
    start_ranks(commit_between_collectives, commit_between_collectives);
    await_both();
}
END_TEST

static int open_another_region(concordia_store *store)
{
    static CUdeviceptr base;
    concordia_region *region;
    base = rank.word + CARD;
    int status = try_region(store, "more", flat_view(CONCORDIA_MEMORY_DEVICE, &base, 256, 4),
                            CONCORDIA_TRACK_SHADOW, 256, &region);
    if (status)
        return status;
    status = concordia_restore(store, CU_STREAM_LEGACY, NULL);
    if (!status)
        status = commit_and_wait(store, 2, CU_STREAM_LEGACY);
    OK(concordia_acknowledge(store, NULL));
    if (status)
        OK(concordia_region_close(region));
    return status;
}

/* The peer sends only once this rank has got past calls that allocate and load code. */
static void allocate_while_receiving(void)
{
    concordia_store *store = open_own_store();
    join();
    NCCL(ncclRecv((void *)rank.word, 1, ncclUint32, 1, rank.comm, gpu.stream));
    FAILS(open_another_region(store), CONCORDIA_BUSY, "an NCCL operation is waiting for a peer");
    tell(0);
    ck_assert_uint_eq(read_word(), 2);
    OK(open_another_region(store));
}

static void send_when_told(void)
{
    join();
    await_word(0);
    NCCL(ncclSend((void *)rank.word, 1, ncclUint32, 0, rank.comm, gpu.stream));
    read_word();
    NCCL(ncclCommDestroy(rank.comm));
}

START_TEST(our_own_calls_do_not_wait_for_ever_for_a_peer_that_waits_for_us)
{
    setenv("CONCORDIA_GROUP_MS", "200", 1);
    start_ranks(allocate_while_receiving, send_when_told);
    await_both();
}
END_TEST

static void allocate_with_a_slow_peer(void)
{
    concordia_store *store = open_own_store();
    join();
    NCCL(ncclRecv((void *)rank.word, 1, ncclUint32, 1, rank.comm, gpu.stream));
    tell(0);
    OK(open_another_region(store));
}

START_TEST(but_do_wait_for_one_that_is_only_late)
{
    start_ranks(allocate_with_a_slow_peer, send_when_told);
    await_both();
}
END_TEST

static void commit_inside_a_group(void)
{
    concordia_store *store = open_own_store();
    join();
    NCCL(ncclGroupStart());
    all_reduce();
    OK(open_another_region(store));
    NCCL(ncclGroupEnd());
    uint32_t logged;
    OK(concordia_read(store, "word", 0, &logged, sizeof logged));
    ck_assert_uint_eq(logged, rank.number + 1);
    ck_assert_uint_eq(read_word(), 3);
}

START_TEST(a_commit_inside_a_group_comes_before_its_operations)
{
    start_ranks(commit_inside_a_group, commit_inside_a_group);
    await_both();
}
END_TEST

static void reduce_until_told(void)
{
    open_own_store();
    join();
    tell((unsigned)rank.number);
    if (rank.number == 1)
        await_word(2);
    all_reduce();
    ck_assert_uint_eq(read_word(), 3);
}

START_TEST(a_collective_that_waits_for_a_paused_rank_ends_when_that_resumes)
{
    enum pause_state state;
    start_ranks(reduce_until_told, reduce_until_told);
    await_word(0);
    await_word(1);
    OK(store_ask_for_pause(rank.stores[1], true, 1000, NEVER, &state));
    tell(2);
    while (counter_of(0, COUNTER_NCCL_STARTED) == 0)
        clock_sleep(NS_PER_MS);
    clock_sleep(100 * NS_PER_MS);
    ck_assert_uint_eq(counter_of(0, COUNTER_NCCL_COMPLETED), 0);
    store_ask_for_pause(rank.stores[1], false, 0, NEVER,
                        &state); /* it may exit before it answers */
    await_both();
}
END_TEST

/* ---- Automatic mode ---- */

static uint64_t own_counter(enum counter counter)
{
    return counter_of(rank.number, counter);
}

static void reduce_without_waiting(void)
{
    join();
    all_reduce();
    uint64_t before = own_counter(COUNTER_SEALED);
    for (int i = 0; i < 3; i++)
        all_reduce();
    ck_assert_uint_eq(own_counter(COUNTER_SEALED), before + 3);
    ck_assert_uint_eq(own_counter(COUNTER_NCCL_COMPLETED), 4);

    /* A wait that leaves every stream idle is no boundary inside a group. */
    NCCL(ncclGroupStart());
    all_reduce();
    CU(cuMemsetD32Async(rank.word + CARD, 7, 1, gpu.stream));
    CU(cuStreamSynchronize(gpu.stream));
    ck_assert_uint_eq(own_counter(COUNTER_SEALED), before + 3);
    NCCL(ncclGroupEnd());
    ck_assert_uint_eq(own_counter(COUNTER_SEALED), before + 4);
    tell((unsigned)rank.number);
    await_word((unsigned)OTHER);
    raise(SIGKILL);
}

static void expect_logged_word(int number, uint32_t word)
{
    concordia_store *store;
    uint32_t logged;
    struct concordia_options options = store_options(STORE, 0, CONCORDIA_OPEN_READ_ONLY);
    options.path = rank.stores[number];
    options.identity = AUTOMATIC_IDENTITY;
    OK(concordia_open(&options, &store));
    OK(concordia_read(store, "allocation/1", 0, &logged, sizeof logged));
    ck_assert_uint_eq(logged, word);
    OK(concordia_close(store));
}

START_TEST(collectives_are_boundaries_in_a_store_for_each_rank_which_is_never_replayed)
{
    setenv("CONCORDIA_EVERY", "1", 1);
    setenv("CONCORDIA_WATCHDOG_MS", "60000", 1);
    for (unsigned life = 1; life <= 2; life++) {
        start_ranks(reduce_without_waiting, reduce_without_waiting);
        for (int number = 0; number < 2; number++) {
            ck_assert_int_eq(reap(rank.processes[number]), -SIGKILL);
            expect_logged_word(number, 3 << 4);
            ck_assert_uint_eq(counter_of(number, COUNTER_REPLAYED_CALLS), 0);
        }
        expect_said("begin it anew: it is one of 2 ranks of an NCCL communicator", 2 * life);
        expect_said("cannot protect", 0);
    }
}
END_TEST

static void reduce_and_then_tell(void)
{
    join();
    if (rank.number == 1)
        await_word(0);
    all_reduce();
    tell(0);
    ck_assert_uint_eq(read_word(), 3);
}

START_TEST(the_wait_for_a_boundary_ends_if_the_peer_needs_this_thread)
{
    setenv("CONCORDIA_AUTO", "1", 1);
    start_ranks(reduce_and_then_tell, reduce_and_then_tell);
    await_both();
    ck_assert_uint_gt(counter_of(0, COUNTER_SEALED), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("NCCL's collectives");
    TCase *api = test_case(suite, "api"), *automatic = test_case(suite, "automatic");
    tcase_add_test(api, each_store_shows_its_communicator_and_what_the_device_has_finished);
    tcase_add_test(api, a_graph_gets_nothing_of_ours_and_is_not_counted);
    tcase_add_test(api, no_gate_or_resident_kernel_stands_ahead_of_a_collective);
    tcase_add_test(api, our_own_calls_do_not_wait_for_ever_for_a_peer_that_waits_for_us);
    tcase_add_test(api, but_do_wait_for_one_that_is_only_late);
    tcase_add_test(api, a_commit_inside_a_group_comes_before_its_operations);
    tcase_add_test(api, a_collective_that_waits_for_a_paused_rank_ends_when_that_resumes);
    tcase_add_test(automatic,
                   collectives_are_boundaries_in_a_store_for_each_rank_which_is_never_replayed);
    tcase_add_test(automatic, the_wait_for_a_boundary_ends_if_the_peer_needs_this_thread);
    return suite;
}
