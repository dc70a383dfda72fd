/* Programs that are killed and carry on, one for each way of using the device. */
#include <pthread.h>
#include <unistd.h>

#include "base/driver.h"
#include "tests/replay/lives.h"

#define STEPS 8

static void decodes(void)
{
    CUdeviceptr weights = uploaded(3 * CARD + 100, 1), state = uploaded(2 * CARD, 2), launches;
    uint32_t token = 1;
    for (uint32_t step = 0; step < STEPS; step++) {
        CU(cuMemcpyHtoD(state + 4 * WORDS, &token, sizeof token));
        run_kernel("mix", NULL, state, state + 4 * WORDS, step);
        run_kernel("mix", NULL, state + CARD, weights + step * CARD / 4, token);
        CU(cuMemcpyDtoH(&token, state + CARD, sizeof token));
        tell(token);
    }
    CU(cuModuleGetGlobal(&launches, NULL, gpu.module, "launches"));
    ck_assert_uint_eq(*(const uint32_t *)download(launches, 4), 2 * STEPS * WORDS);
    tell_memory(state, 2 * CARD);
    tell_memory(weights, 3 * CARD + 100);
}

static void copies_on_the_device(void)
{
    CUdeviceptr a = uploaded(4 * CARD, 1), b = uploaded(4 * CARD, 2);
    for (uint32_t step = 0; step < STEPS; step++) {
        run_kernel("mix", gpu.stream, a, b, step);
        CU(cuMemcpyDtoDAsync(b + CARD + step * BYTES, a, BYTES, gpu.stream));
        CU(cuMemcpyAsync(b, a + 2 * CARD + step, BYTES, gpu.stream));
        CU(cuMemsetD2D16Async(a + 2 * CARD + 2 * step, 512, step, 3, 9, gpu.stream));
        CU(cuStreamWriteValue32(gpu.stream, b + 3 * CARD + 4 * step, step, 0));
        tell_memory(b, 4 * CARD);
    }
    tell_memory(a, 4 * CARD);
}

/* The buffer is overwritten as soon as its word has arrived, and also uploaded before it has. */
static void reads_back_asynchronously(void)
{
    CUdeviceptr state = uploaded(CARD, 1), echo = uploaded(CARD, 2);
    uint32_t *word = pinned(BYTES), *registered = aligned_alloc(CARD, CARD);
    CU(cuMemHostRegister(registered, CARD, 0));
    for (uint32_t step = 0; step < STEPS; step++) {
        run_kernel("dawdle", gpu.stream, 0, 0, 500);
        run_kernel("mix", gpu.stream, state, echo, step);
        CU(cuMemcpyDtoHAsync(registered, state, BYTES, gpu.stream));
        CU(cuMemcpyHtoDAsync(echo, registered, BYTES, gpu.stream));
        *word = 0;
        CU(cuMemcpyDtoHAsync(word, echo, 4, gpu.stream));
        while (*(volatile uint32_t *)word == 0)
            usleep(10);
        uint32_t arrived = *word;
        *word = 0;
        CU(cuStreamSynchronize(gpu.stream));
        tell(arrived);
    }
    CU(cuMemHostUnregister(registered));
    free(registered);
}

static void reads_back_more_than_the_inbox_holds(void)
{
    CUdeviceptr state = uploaded(5 * MIB, 1);
    char *host = pinned(5 * MIB);
    for (uint32_t step = 0; step < 6; step++) {
        for (uint32_t i = 0; i < (step == 1 ? 300 : 1); i++) {
            run_kernel("mix", gpu.stream, state, state + CARD, i);
            CU(cuMemcpyDtoHAsync(host + 4 * i, state, 4, gpu.stream));
        }
        if (step == 0)
            CU(cuMemcpyDtoHAsync(host, state, 5 * MIB, gpu.stream));
        CU(cuStreamSynchronize(gpu.stream));
        tell_bytes(host, 5 * MIB);
    }
}

static void copies_rows(void)
{
    CUdeviceptr rows;
    size_t pitch;
    uint32_t up[20][3], down[20][WORDS + 1] = {0};
    CU(cuMemAllocPitch(&rows, &pitch, 500, 20, 4));
    CU(cuMemsetD8(rows, 7, 20 * pitch));
    for (uint64_t step = 0, seed = 1; step < STEPS; step++) {
        fill_random(up, sizeof up, &seed);
        CU(cuMemcpy2D(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_HOST,
                                       .srcHost = up,
                                       .srcPitch = sizeof up[0],
                                       .srcXInBytes = 4,
                                       .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                       .dstDevice = rows,
                                       .dstPitch = pitch,
                                       .dstXInBytes = 4 * step,
                                       .WidthInBytes = 8,
                                       .Height = 20}));
        run_kernel("mix", NULL, rows + step * pitch, rows + 19 * pitch, 1);
        CU(cuMemcpy2DAsync(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                            .srcDevice = rows,
                                            .srcPitch = pitch,
                                            .dstMemoryType = CU_MEMORYTYPE_HOST,
                                            .dstHost = down,
                                            .dstPitch = sizeof down[0],
                                            .WidthInBytes = BYTES,
                                            .Height = 20},
                           NULL));
        CU(cuCtxSynchronize());
        tell_bytes(down, sizeof down);
    }
}

static CUgraph capture_step(CUdeviceptr state, uint32_t *host, uint32_t word)
{
    CUgraph graph;
    CU(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(cuMemcpyHtoDAsync(state + CARD, host, BYTES, gpu.stream));
    run_kernel("mix", gpu.stream, state, state + CARD, word);
    CU(cuMemcpyDtoHAsync(host + WORDS, state, BYTES, gpu.stream));
    CU(cuMemsetD8Async(state + CARD, word, BYTES, gpu.stream));
    run_kernel("mix", gpu.stream, state, state + CARD, 1);
    CU(cuMemcpyDtoHAsync(host + 2 * WORDS, state, BYTES, gpu.stream));
    CU(cuStreamEndCapture(gpu.stream, &graph));
    return graph;
}

static void launches_captured_graphs(void)
{
    CUdeviceptr state = uploaded(2 * CARD, 1);
    uint32_t *host = pinned(3 * BYTES);
    CUgraphExec exec;
    kernel("mix");
    CU(cuGraphInstantiate(&exec, capture_step(state, host, 1), 0));
    for (uint32_t step = 0; step < STEPS; step++) {
        if (step % 3 == 2)
            CU(cuGraphExecUpdate(exec, capture_step(state, host, step),
                                 &(CUgraphExecUpdateResultInfo){0}));
        host[0] = host[WORDS] + step;
        CU(cuGraphLaunch(exec, gpu.stream));
        CU(cuStreamSynchronize(gpu.stream));
        tell_bytes(host, 3 * BYTES);
    }
}

static void updates_nodes(void)
{
    CUdeviceptr state = uploaded(CARD, 1), in = uploaded(CARD, 2);
    uint32_t word = 0, *host = pinned(STEPS * BYTES);
    CUDA_KERNEL_NODE_PARAMS mix = {
        kernel("mix"), 1, 1, 1, WORDS, 1, 1, .kernelParams = ARGUMENTS(&state, &in, &word)};
    CUDA_MEMSET_NODE_PARAMS fill = {in, .elementSize = 4, .width = WORDS, .height = 1};
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = state,
                          .dstMemoryType = CU_MEMORYTYPE_HOST,
                          .dstHost = host,
                          .WidthInBytes = BYTES,
                          .Height = 1,
                          .Depth = 1};
    CUgraph graph;
    CUgraphExec exec;
    CUgraphNode filled, mixed, copied;
    CU(cuGraphCreate(&graph, 0));
    CU(cuGraphAddMemsetNode(&filled, graph, NULL, 0, &fill, gpu.context));
    CU(cuGraphAddKernelNode(&mixed, graph, &filled, 1, &mix));
    CU(cuGraphAddMemcpyNode(&copied, graph, &mixed, 1, &copy, gpu.context));
    CU(cuGraphInstantiate(&exec, graph, 0));
    for (uint32_t step = 0; step < STEPS; step++) {
        word = fill.value = 3 * step;
        copy.dstHost = host + step * WORDS;
        if (step % 3 == 0) { /* so that a live launch relies on a replayed update */
            CU(cuGraphExecKernelNodeSetParams(exec, mixed, &mix));
            CU(cuGraphExecMemsetNodeSetParams(exec, filled, &fill, gpu.context));
            CU(cuGraphNodeSetEnabled(exec, filled, step != 3));
        }
        CU(cuGraphExecMemcpyNodeSetParams(exec, copied, &copy, gpu.context));
        CU(cuGraphLaunch(exec, gpu.stream));
        CU(cuStreamSynchronize(gpu.stream));
        tell_bytes(host, STEPS * BYTES);
    }
}

static void uses_pools_and_mappings(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr base, last = uploaded(BYTES, 1), next;
    CU(cuMemAddressReserve(&base, 4 * MIB, 0, 0, 0));
    for (size_t at = 0; at < 4 * MIB; at += 2 * MIB) {
        CUmemGenericAllocationHandle backing;
        CU(cuMemCreate(&backing, 2 * MIB, &properties, 0));
        CU(cuMemMap(base + at, 2 * MIB, 0, backing, 0));
    }
    CU(cuMemSetAccess(base, 4 * MIB, &access, 1));
    CUdeviceptr seam = base + 2 * MIB - 2 * CARD - 8;
    static char contents[4 * CARD];
    fill_random(contents, sizeof contents, &(uint64_t){3});
    CU(cuMemcpyHtoDAsync(seam, contents, sizeof contents, gpu.stream));
    for (uint32_t step = 0; step < STEPS; step++, last = next) {
        CU(cuMemAllocAsync(&next, BYTES + step, gpu.stream));
        CU(cuMemcpyDtoDAsync(next, last, BYTES, gpu.stream));
        CU(cuMemFreeAsync(last, gpu.stream));
        run_kernel("mix", gpu.stream, next, seam + 2 * CARD, step);
        tell_memory(next, BYTES);
    }
    tell_memory(seam, sizeof contents);
}

static void launches_in_every_way(void)
{
    struct {
        CUdeviceptr out, in;
        uint32_t word, padding;
    } packed = {uploaded(CARD, 1), uploaded(CARD, 2), 0, (uint32_t)getpid()};
    size_t size = offsetof(__typeof__(packed), padding);
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    void **list = ARGUMENTS(&packed.out, &packed.in, &packed.word);
    CUlaunchConfig config = {1, 1, 1, WORDS, 1, 1, .hStream = CU_STREAM_PER_THREAD};
    CUlibrary library;
    CUkernel mix;
    CU(cuLibraryLoadData(&library, embedded_kernels_ptx, NULL, NULL, 0, NULL, NULL, 0));
    CU(cuLibraryGetKernel(&mix, library, "mix"));
    for (; packed.word < STEPS; packed.word++) {
        CU(cuLaunchKernel(kernel("mix"), 1, 1, 1, WORDS, 1, 1, 0, NULL, NULL, extra));
        CU(cuLaunchKernelEx(&config, (CUfunction)mix, list, NULL));
        CU(cuLaunchCooperativeKernel(kernel("mix"), 1, 1, 1, WORDS, 1, 1, 0, NULL, list));
        tell(cuLaunchKernel(kernel("mix"), 1, 1, 1, 5000, 1, 1, 0, NULL, list, NULL));
        tell_memory(packed.out, BYTES);
    }
    CUdeviceptr launches;
    CU(cuLibraryGetGlobal(&launches, NULL, library, "launches"));
    tell_memory(launches, 4);
}

/* A table of pointers that the host uploads is the new run's own. */
static void uploads_pointers(void)
{
    CUdeviceptr state = uploaded(CARD, 1), in = uploaded(CARD, 2), table;
    CUdeviceptr pointers[] = {in + BYTES, in + CARD};
    CU(cuMemAlloc(&table, CARD));
    CU(cuMemcpyHtoD(table + 8, pointers, sizeof pointers));
    for (uint32_t step = 0; step < STEPS; step++) {
        run_kernel("follow", NULL, state, table + 8, step);
        tell_memory(state, BYTES);
    }
}

static void *work_in_thread(void *state)
{
    CU(cuCtxSetCurrent(gpu.context));
    run_kernel("mix", gpu.stream, (uintptr_t)state, (uintptr_t)state + BYTES, 1);
    tell_memory((uintptr_t)state, BYTES);
    return NULL;
}

static void takes_turns_in_threads(void)
{
    void *state = (void *)uploaded(CARD, 1);
    for (int step = 0; step < STEPS / 2; step++) {
        pthread_t thread;
        ck_assert_int_eq(pthread_create(&thread, NULL, work_in_thread, state), 0);
        pthread_join(thread, NULL);
        work_in_thread(state);
    }
}

static program *const programs[] = {decodes,
                                    copies_on_the_device,
                                    reads_back_asynchronously,
                                    reads_back_more_than_the_inbox_holds,
                                    copies_rows,
                                    launches_captured_graphs,
                                    updates_nodes,
                                    uses_pools_and_mappings,
                                    launches_in_every_way,
                                    uploads_pointers,
                                    takes_turns_in_threads};

START_TEST(it_says_the_same_as_if_it_had_never_been_killed)
{
    expect_resumable(programs[_i]);
}
END_TEST

START_TEST(so_it_does_with_opaque_kernels_an_audit_or_a_disk)
{
    const char *disk = _i == 2 ? scratch_disk_path(STORE) : "";
    if (!disk)
        return;
    if (_i == 0)
        setenv("CONCORDIA_TRACE", "off", 1);
    if (_i == 1)
        setenv("CONCORDIA_AUDIT", "1", 1);
    if (_i < 2) {
        expect_resumable(decodes);
        return;
    }
    struct output expected = output_alone(decodes);
    setenv("CONCORDIA_STORE", disk, 1);
    ck_assert_int_eq(live(decodes, 5), KILLED);
    ck_assert_int_eq(live(decodes, TO_THE_END), 0);
    expect_said("resumed at step", 1);
    expect_output(expected);
}
END_TEST

/* It looks at its memory by a call that passes no hook. */
static void watches_its_kernels(void)
{
    CUdeviceptr state = uploaded(BYTES, 1);
    uint32_t before, after;
    OK(driver_load());
    for (uint32_t step = 1; step <= STEPS; step++) {
        CU(cu.MemcpyDtoHAsync(&before, state, 4, gpu.stream));
        CU(cu.StreamSynchronize(gpu.stream));
        run_kernel("mix", gpu.stream, state, state, step);
        CU(cu.MemcpyDtoHAsync(&after, state, 4, gpu.stream));
        CU(cuStreamSynchronize(gpu.stream));
        ck_assert_int_eq(after == before, is_restart() && step < 5);
        tell(step);
    }
}

START_TEST(no_kernel_runs_before_the_last_commit)
{
    ck_assert_int_eq(live(watches_its_kernels, 5), KILLED);
    ck_assert_int_eq(live(watches_its_kernels, TO_THE_END), 0);
    ck_assert_uint_eq(counted(COUNTER_LAUNCHES_SKIPPED), 5);
    ck_assert_uint_eq(counted(COUNTER_LAUNCHES_RUN), STEPS - 5);
    ck_assert_uint_eq(counted(COUNTER_FIRST_STEP), counted(COUNTER_OPENED_STEP) + 1);
}
END_TEST

static void asks_questions(void)
{
    CUdeviceptr state = uploaded(CARD, 1), other;
    CUevent start, end;
    CU(cuEventCreate(&start, 0));
    CU(cuEventCreate(&end, 0));
    OK(driver_load());
    CU(cu.MemAlloc(&other, is_restart() ? 64 * MIB : MIB)); /* as another process might */
    for (uint32_t step = 0; step < STEPS; step++) {
        uint64_t polls = 0;
        size_t available;
        float milliseconds;
        CU(cuEventRecord(start, gpu.stream));
        run_kernel("dawdle", gpu.stream, 0, 0, 900);
        CU(cuEventRecord(end, gpu.stream));
        while (cuStreamQuery(gpu.stream) == CUDA_ERROR_NOT_READY && ++polls % 7)
            continue;
        while (cuEventQuery(end) == CUDA_ERROR_NOT_READY)
            polls++;
        CU(cuEventElapsedTime(&milliseconds, start, end));
        CU(cuMemGetInfo(&available, NULL));
        run_kernel("mix", gpu.stream, state, state, (uint32_t)polls);
        CU(cuStreamSynchronize(gpu.stream));
        tell(polls ^ available ^ (uint64_t)(milliseconds * 1e6));
    }
}

START_TEST(queries_and_times_are_told_as_they_were)
{
    ck_assert_int_eq(live(asks_questions, 5), KILLED);
    struct output first = last_output();
    ck_assert_uint_lt(counted(COUNTER_CALL_JOURNAL_BYTES), 2000); /* however often it polled */
    ck_assert_int_eq(live(asks_questions, 5), KILLED);
    expect_output(first);
    ck_assert_int_eq(live(asks_questions, TO_THE_END), 0);
}
END_TEST

START_TEST(a_clean_end_means_a_fresh_start)
{
    struct output expected = output_alone(decodes);
    for (int run = 0; run < 2; run++) {
        ck_assert_int_eq(live(decodes, TO_THE_END), 0);
        expect_said(NULL, 0);
        expect_output(expected);
        ck_assert_uint_eq(counted(COUNTER_REPLAYED_CALLS), 0);
        ck_assert_uint_eq(activity_of(STORE).note.ending, ENDING_CLEAN);
    }
}
END_TEST

/* As an interpreter does that has been interrupted in mid-step. */
static void waits_on_its_way_out(void)
{
    CUdeviceptr state = uploaded(BYTES, 1);
    for (uint32_t step = 0; step < STEPS; step++) {
        run_kernel("mix", gpu.stream, state, state, step);
        if (step == 3 && !is_restart()) {
            CU(cuCtxSynchronize());
            CU(cuMemFree(state));
            exit(1);
        }
        run_kernel("mix", gpu.stream, state, state, 1);
        tell_memory(state, BYTES);
    }
}

START_TEST(a_last_wait_and_frees_do_not_spoil_the_journal)
{
    ck_assert_int_eq(live(waits_on_its_way_out, TO_THE_END), 1);
    ck_assert_int_eq(live(waits_on_its_way_out, TO_THE_END), 0);
    ck_assert_uint_eq(counted(COUNTER_LAUNCHES_SKIPPED), 7);
    struct output found = last_output();
    ck_assert_uint_eq(found.digest, output_alone(waits_on_its_way_out).digest);
}
END_TEST

START_TEST(it_can_be_killed_in_a_commit_or_in_the_restore)
{
    static const char *const faults[] = {"kill-commit@5", "kill-restore@1", "kill-restore@2",
                                         "kill-commit@1", "kill-commit@3"};
    struct output expected = output_alone(decodes);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        setenv("CONCORDIA_FAULT", faults[i], 1);
        ck_assert_int_eq(live(decodes, TO_THE_END), KILLED);
    }
    unsetenv("CONCORDIA_FAULT");
    ck_assert_int_eq(live(decodes, TO_THE_END), 0);
    ck_assert_uint_eq(counted(COUNTER_OPENED_EPOCH), 6);
    expect_output(expected);
}
END_TEST

/* For a while it has more than the store can hold. */
static void outgrows_its_store(void)
{
    CUdeviceptr state = uploaded(CARD, 1), large = 0;
    for (uint32_t step = 0; step < STEPS; step++) {
        if (step == 2) {
            CU(cuMemAlloc(&large, 4 * MIB));
            CU(cuMemsetD8(large, 1, 4 * MIB));
        }
        if (step == 5)
            CU(cuMemFree(large));
        CU(cuMemcpyHtoD(state + BYTES, &step, sizeof step));
        run_kernel("mix", NULL, state, state + BYTES, step);
        tell_memory(state, BYTES);
    }
}

START_TEST(a_full_store_resumes_from_its_last_epoch)
{
    struct output expected = output_alone(outgrows_its_store);
    setenv("CONCORDIA_SIZE", "2M", 1);
    ck_assert_int_eq(live(outgrows_its_store, _i ? 7 : 4), KILLED);
    ck_assert_int_eq(live(outgrows_its_store, TO_THE_END), 0);
    ck_assert_uint_eq(counted(COUNTER_LAUNCHES_SKIPPED), _i ? 7 : 2);
    expect_output(expected);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("resuming");
    TCase *tests = test_case(suite, "calls");
    tcase_add_loop_test(tests, it_says_the_same_as_if_it_had_never_been_killed, 0,
                        COUNT_OF(programs));
    tcase_add_loop_test(tests, so_it_does_with_opaque_kernels_an_audit_or_a_disk, 0, 3);
    tcase_add_test(tests, no_kernel_runs_before_the_last_commit);
    tcase_add_test(tests, queries_and_times_are_told_as_they_were);
    tests = test_case(suite, "ends");
    tcase_add_test(tests, a_clean_end_means_a_fresh_start);
    tcase_add_test(tests, a_last_wait_and_frees_do_not_spoil_the_journal);
    tcase_add_test(tests, it_can_be_killed_in_a_commit_or_in_the_restore);
    tcase_add_loop_test(tests, a_full_store_resumes_from_its_last_epoch, 0, 2);
    return suite;
}
