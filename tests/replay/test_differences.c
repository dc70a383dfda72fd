/* A second life that is not the first over again is stopped before it is told anything wrong. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "store/store.h"
#include "tests/replay/lives.h"

#define STEPS 8

static enum change {
    PROMPT,
    PROMPT_LENGTH,
    WEIGHTS,
    SEED,
    ARGUMENT,
    OFFSET,
    ALLOCATION_USED,
    DIMENSIONS,
    CLUSTERS,
    OTHER_KERNEL,
    KERNEL_CODE,
    ALLOCATION_SIZE,
    EXTRA_FREE,
    MEMSET_VALUE,
    READ_BACK_PLACE,
    MISSING_CALL,
    THREAD,
    GRAPH_NODE,
    GRAPH_UPDATE,
    GRAPH_INPUT,
    CALLBACK,
    CHANGES
} change;

static const char *const complaints[CHANGES] = {
    [PROMPT] = "cause is a changed prompt, or",
    [PROMPT_LENGTH] = "cause is a prompt of another length",
    [WEIGHTS] = "cause is changed weights",
    [SEED] = "cause is a seed taken from the clock",
    [ARGUMENT] = "cuLaunchKernel of mix: its digest is",
    [OFFSET] = "cause is a changed prompt or setting",
    [ALLOCATION_USED] = "cause is a changed prompt or setting",
    [DIMENSIONS] = "but the journal has a kernel launch with",
    [CLUSTERS] = "cuLaunchKernel of add",
    [OTHER_KERNEL] = "cuLaunchKernel of dawdle",
    [KERNEL_CODE] = "cause is a changed kernel",
    [ALLOCATION_SIZE] = "cuMemAlloc: its digest",
    [EXTRA_FREE] = "cuMemFree: its digest",
    [MEMSET_VALUE] = "cuMemsetD8Async",
    [READ_BACK_PLACE] = "has a read-back with",
    [MISSING_CALL] = "calls that depend on the clock",
    [THREAD] = "threads that make CUDA calls in no fixed order",
    [GRAPH_NODE] = "cuGraphInstantiate",
    [GRAPH_UPDATE] = "cuGraphExecKernelNodeSetParams of mix",
    [GRAPH_INPUT] = "cuGraphLaunch",
    [CALLBACK] = "replay stopped: it uses host callbacks (cuLaunchHostFunc)"};

static unsigned if_changed(enum change which)
{
    return change == which && is_restart();
}

static CUfunction load_adder(void)
{
    CUmodule module;
    CUfunction function;
    char text[300];
    snprintf(text, sizeof text,
             ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry add(.param .u64 p) {\n"
             ".reg .u64 a; ld.param.u64 a, [p]; red.global.add.u32 [a], %u; }",
             1 + if_changed(KERNEL_CODE));
    CU(cuModuleLoadData(&module, text));
    CU(cuModuleGetFunction(&function, module, "add"));
    if (if_changed(CLUSTERS)) /* whether or not this device has any */
        cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, 1);
    return function;
}

static void *clear_in_thread(void *state)
{
    CU(cuCtxSetCurrent(gpu.context));
    CU(cuMemsetD8Async((uintptr_t)state + CARD - 1, 0, 1, gpu.stream));
    return NULL;
}

static void do_nothing(void *unused)
{
    (void)unused;
}

struct graph {
    CUgraphExec exec;
    CUgraphNode kernel_node;
    uint32_t *input;
};

static struct graph make_graph(CUdeviceptr state)
{
    struct graph made = {.input = pinned(4)};
    CUgraph graph;
    CUgraphNode nodes[2];
    kernel("mix");
    CU(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(cuMemcpyHtoDAsync(state + BYTES, made.input, 4, gpu.stream));
    run_kernel("mix", gpu.stream, state, state + BYTES, if_changed(GRAPH_NODE));
    CU(cuStreamEndCapture(gpu.stream, &graph));
    CU(cuGraphGetNodes(graph, nodes, &(size_t){2}));
    CU(cuGraphInstantiate(&made.exec, graph, 0));
    made.kernel_node = nodes[1];
    return made;
}

static void take_odd_step(CUdeviceptr state, CUdeviceptr weights, CUdeviceptr spare,
                          const struct graph *graph)
{
    CUdeviceptr in = if_changed(ALLOCATION_USED) ? spare : weights + 4 * if_changed(OFFSET);
    uint32_t word = if_changed(ARGUMENT), updated = if_changed(GRAPH_UPDATE), back;
    CU(cuLaunchKernel(kernel(if_changed(OTHER_KERNEL) ? "dawdle" : "mix"), 1, 1, 1,
                      WORDS - if_changed(DIMENSIONS), 1, 1, 0, gpu.stream,
                      ARGUMENTS(&state, &in, &word), NULL));
    if (if_changed(EXTRA_FREE))
        CU(cuMemFree(spare));
    if (if_changed(CALLBACK))
        CU(cuLaunchHostFunc(gpu.stream, do_nothing, NULL));
    pthread_t thread;
    if (if_changed(THREAD) && pthread_create(&thread, NULL, clear_in_thread, (void *)state) == 0)
        pthread_join(thread, NULL);
    if (!if_changed(MISSING_CALL))
        CU(cuMemsetD8Async(state, if_changed(MEMSET_VALUE), 1, gpu.stream));
    CU(cuMemcpyDtoH(&back, weights + 4 * if_changed(READ_BACK_PLACE), 4));
    CU(cuGraphExecKernelNodeSetParams(
        graph->exec, graph->kernel_node,
        &(CUDA_KERNEL_NODE_PARAMS){kernel("mix"), 1, 1, 1, WORDS, 1, 1,
                                   .kernelParams = ARGUMENTS(&state, &weights, &updated)}));
    *graph->input = if_changed(GRAPH_INPUT);
    CU(cuGraphLaunch(graph->exec, gpu.stream));
}

static void changes(void)
{
    uint32_t prompt[12] = {5, 6 + if_changed(PROMPT)};
    uint64_t seed = if_changed(SEED);
    CUdeviceptr weights = uploaded(MIB, 1 + if_changed(WEIGHTS)), state = uploaded(CARD, 3);
    CUdeviceptr spare = uploaded(CARD + if_changed(ALLOCATION_SIZE), 4);
    CU(cuMemcpyHtoDAsync(state, prompt, sizeof prompt - 4 * if_changed(PROMPT_LENGTH), gpu.stream));
    CU(cuMemcpyHtoDAsync(state + 16, &seed, sizeof seed, gpu.stream));
    CUfunction add = load_adder();
    struct graph graph = make_graph(state);
    for (uint32_t step = 0; step < STEPS; step++) {
        CU(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, gpu.stream, ARGUMENTS(&state), NULL));
        if (step == 2)
            take_odd_step(state, weights, spare, &graph);
        tell_memory(state, BYTES);
    }
}

START_TEST(the_first_difference_is_named_and_a_cold_start_follows)
{
    change = _i;
    expect_stopped(changes, complaints[change]);
}
END_TEST

static enum {
    KEPT,
    KEPT_AT_THE_END,
    INTO_A_RESERVATION,
    READ_BACK,
    UPLOADED_BESIDE_STATE,
    WAYS
} way;

static void keeps_a_pointer(void)
{
    CUdeviceptr state = uploaded(CARD, 1), in = uploaded(CARD, 2), back = 0;
    CUdeviceptr slot = way == UPLOADED_BESIDE_STATE ? state + CARD - 8 : uploaded(8, 3);
    CUdeviceptr kept = way == KEPT_AT_THE_END ? in + CARD : in;
    if (way == INTO_A_RESERVATION)
        CU(cuMemAddressReserve(&kept, 4 * MIB, 0, 0, 0));
    if (way == UPLOADED_BESIDE_STATE)
        CU(cuMemcpyHtoDAsync(slot, &in, sizeof in, gpu.stream));
    else
        run_kernel("link", gpu.stream, slot, kept, 0);
    if (way == READ_BACK) {
        CUdeviceptr *host = pinned(sizeof *host);
        CU(cuMemcpyDtoHAsync(host, slot, sizeof *host, gpu.stream));
        CU(cuStreamWriteValue64(gpu.stream, slot, 0, 0));
        CU(cuStreamSynchronize(gpu.stream));
        back = *host - in;
    }
    for (uint32_t step = 0; step < STEPS; step++) {
        bool follows = way == KEPT || way == UPLOADED_BESIDE_STATE;
        run_kernel(follows ? "follow" : "mix", gpu.stream, state, follows ? slot : in, step);
        tell(back + *(const uint32_t *)download(state, 4));
    }
}

START_TEST(a_pointer_to_what_has_moved_is_never_handed_back)
{
    static const char *const words[WAYS] = {"allocation/3 holds a device pointer at offset 0",
                                            "allocation/3 holds a device pointer at offset 0",
                                            "allocation/3 holds a device pointer at offset 0",
                                            "the program read back a device pointer",
                                            "allocation/1 holds a device pointer at offset 4088"};
    way = _i;
    expect_stopped(keeps_a_pointer, words[way]);
}
END_TEST

START_TEST(fixed_addresses_that_the_driver_denies_leave_the_check_in_force)
{
    setenv("CONCORDIA_ADDRESSES", "fixed", 1);
    ck_assert_int_eq(live(keeps_a_pointer, 4), KILLED);
    expect_said("CONCORDIA_ADDRESSES=fixed has no effect", 1);
    ck_assert_int_eq(live(keeps_a_pointer, TO_THE_END), EX_TEMPFAIL);
    expect_said("holds a device pointer", 1);
}
END_TEST

static void counts(void)
{
    CUdeviceptr state = uploaded(CARD, 1);
    for (uint32_t step = 0; step < STEPS; step++) {
        run_kernel("mix", gpu.stream, state, state + BYTES, step);
        tell_memory(state, BYTES);
    }
}

/* The page has the same address in every life. */
static void hides_a_host_address_among_its_weights(void)
{
    static _Alignas(4096) char page[4096];
    static void *weights[MIB / sizeof(void *)] = {[999] = page};
    CU(cuMemHostRegister(page, sizeof page, CU_MEMHOSTREGISTER_DEVICEMAP));
    CU(cuMemcpyHtoD(uploaded(MIB, 1), weights, MIB));
    counts();
}

START_TEST(a_host_address_in_both_lives_is_no_chance)
{
    expect_stopped(hides_a_host_address_among_its_weights, "uploads the address of host memory");
}
END_TEST

static void frees_on_its_way_out(void)
{
    CUdeviceptr state = uploaded(CARD, 1), spare = uploaded(CARD, 2);
    for (uint32_t step = 0; step < STEPS; step++) {
        run_kernel("mix", gpu.stream, state, spare, step);
        if (step == 3 && !is_restart()) {
            CU(cuMemFree(spare));
            CU(cuCtxSynchronize());
            raise(SIGKILL);
        }
        tell_memory(state, BYTES);
    }
}

START_TEST(a_commit_on_the_way_out_is_named_as_a_cause)
{
    expect_stopped(frees_on_its_way_out, "memory that the last run freed on its way out");
}
END_TEST

static void damage_last_extent(const char *name)
{
    struct store *store;
    OK(store_open(&(struct store_request){scratch_path(STORE), .mode = STORE_READ}, &store));
    const struct object *object = catalog_find(&store->catalog, name);
    off_t offset = (off_t)extents_find(&object->extents, object->size - 1)->arena_offset;
    store_close(store, true);
    unsigned char byte;
    int fd = open(scratch_path(STORE), O_RDWR);
    ck_assert_int_eq(pread(fd, &byte, 1, offset), 1);
    byte ^= 1;
    ck_assert_int_eq(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
}

START_TEST(damage_means_a_cold_start)
{
    static const char *const names[] = {"replay/calls", "replay/addresses", "allocation/1"};
    struct output expected = output_alone(counts);
    ck_assert_int_eq(live(counts, 4), KILLED);
    damage_last_extent(names[_i]);
    /* So short a journal is read whole before anything has been skipped. */
    if (_i > 0) {
        ck_assert_int_eq(live(counts, TO_THE_END), EX_TEMPFAIL);
        expect_said("checksum", 1);
    }
    ck_assert_int_eq(live(counts, TO_THE_END), 0);
    expect_said(NULL, _i == 0);
    expect_output(expected);
}
END_TEST

START_TEST(a_failure_of_the_machine_leaves_the_run_for_another_try)
{
    struct output expected = output_alone(counts);
    ck_assert_int_eq(live(counts, 4), KILLED);
    int end = EX_TEMPFAIL;
    unsigned failed = 0;
    for (char fault[32]; end == EX_TEMPFAIL; failed += end == EX_TEMPFAIL) {
        snprintf(fault, sizeof fault, "alloc:%u", failed + 2); /* the first is for pausing */
        setenv("SOFTGPU_FAULT", fault, 1);
        end = live(counts, TO_THE_END);
        expect_said("The next run will start cold", 0);
    }
    ck_assert_uint_gt(failed, 1);
    ck_assert_int_eq(end, 0);
    ck_assert_uint_eq(counted(COUNTER_LAUNCHES_SKIPPED), 4);
    expect_output(expected);
}
END_TEST

static void survives_a_failed_allocation(void)
{
    CUdeviceptr state = uploaded(CARD, 1), more;
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; i < 20 && result == CUDA_SUCCESS; i++) {
        result = cuMemAlloc(&more, CARD);
        tell(result);
    }
    ck_assert_int_eq(result, CUDA_ERROR_OUT_OF_MEMORY);
    run_kernel("mix", gpu.stream, state, state, 1);
    tell_memory(state, BYTES);
    raise(SIGKILL);
}

START_TEST(an_allocation_that_failed_fails_again)
{
    setenv("SOFTGPU_FAULT", "alloc:16", 1);
    ck_assert_int_eq(live(survives_a_failed_allocation, TO_THE_END), KILLED);
    struct output first = last_output();
    unsetenv("SOFTGPU_FAULT");
    ck_assert_int_eq(live(survives_a_failed_allocation, TO_THE_END), KILLED);
    expect_said("resumed at step", 1);
    expect_output(first);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("differences");
    TCase *tests = test_case(suite, "differences");
    tcase_add_loop_test(tests, the_first_difference_is_named_and_a_cold_start_follows, 0, CHANGES);
    tcase_add_loop_test(tests, a_pointer_to_what_has_moved_is_never_handed_back, 0, WAYS);
    tcase_add_test(tests, fixed_addresses_that_the_driver_denies_leave_the_check_in_force);
    tcase_add_test(tests, a_host_address_in_both_lives_is_no_chance);
    tcase_add_test(tests, a_commit_on_the_way_out_is_named_as_a_cause);
    tcase_add_loop_test(tests, damage_means_a_cold_start, 0, 3);
    tcase_add_test(tests, a_failure_of_the_machine_leaves_the_run_for_another_try);
    tcase_add_test(tests, an_allocation_that_failed_fails_again);
    return suite;
}
