/* Every way to run a kernel: the launch calls, threads, other contexts, captures and graphs. */
#include <pthread.h>

#include "tests/trace/harness.h"

#define THREADS 4

static const char *const names[] = {"poke", "hidden"};

static void start(void)
{
    gpu_start();
    traced_open();
}

/* Tests that loop run the traceable kernel first, and then the opaque one. */
static void expect_verdict(int opaque)
{
    uint64_t before = counter(traced.store, "payload_bytes");
    if (opaque)
        expect_hashed("the kernel hidden");
    else
        expect_traced();
    ck_assert_uint_gt(counter(traced.store, "payload_bytes"), before);
}

START_TEST(each_launch_call_is_followed)
{
    start();
    CUfunction function = kernel(names[_i]);
    struct {
        CUdeviceptr address;
        uint32_t word;
    } packed = {traced.memory, 1};
    void **arguments = ARGUMENTS(&packed.address, &packed.word);
    size_t bytes = 12;
    CU(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, CU_STREAM_PER_THREAD, NULL,
                      ARGUMENTS(CU_LAUNCH_PARAM_BUFFER_POINTER, &packed,
                                CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END)));
    expect_verdict(_i);
    packed.word++;
    CU(cuLaunchKernelEx(&(CUlaunchConfig){1, 1, 1, 1, 1, 1, .hStream = gpu.stream}, function,
                        arguments, NULL));
    expect_verdict(_i);
    packed.word++;
    CU(cuLaunchCooperativeKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, arguments));
    expect_verdict(_i);
}
END_TEST

static void *poke_many(void *number)
{
    CUfunction function;
    bool done =
        !cuCtxSetCurrent(gpu.context) && !cuModuleGetFunction(&function, gpu.module, "poke");
    for (uint32_t word = 1; word <= 60 && done; word++) {
        CUdeviceptr address = traced.memory + (word * THREADS + (uintptr_t)number) * 3 * CARD;
        done = word % 2 ? !cuMemsetD32Async(address, word, 1, CU_STREAM_PER_THREAD)
                        : !cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, CU_STREAM_PER_THREAD,
                                          ARGUMENTS(&address, &word), NULL);
    }
    return (void *)(uintptr_t)done;
}

START_TEST(the_writes_of_several_threads_are_all_seen)
{
    start();
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, poke_many, (void *)i), 0);
    for (size_t i = 0; i < THREADS; i++) {
        void *done;
        ck_assert(pthread_join(threads[i], &done) == 0 && done);
    }
    expect_verdict(false);
}
END_TEST

static void poke_from(CUcontext context, CUdeviceptr address, uint32_t word)
{
    CUmodule module;
    CUfunction function;
    CU(cuCtxPushCurrent(context));
    CU(cuModuleLoadData(&module, embedded_kernels_ptx));
    CU(cuModuleGetFunction(&function, module, "poke"));
    launch(function, NULL, address ? address : zeros(4), word);
    CU(cuCtxSynchronize());
    CU(cuCtxPopCurrent(&context));
}

START_TEST(another_device_matters_once_it_can_reach_this_one)
{
    setenv("SOFTGPU_DEVICES", "2", 1);
    start();
    CUcontext peer;
    int reaches = 0;
    if (cuDeviceCanAccessPeer(&reaches, 1, 0) != CUDA_SUCCESS || !reaches) {
        test_skip("there is no second GPU that can reach the first");
        return;
    }
    CU(cuDevicePrimaryCtxRetain(&peer, 1));
    poke_from(peer, 0, 1);
    expect_traced();

    CU(cuCtxPushCurrent(peer));
    CU(cuCtxEnablePeerAccess(gpu.context, 0));
    CU(cuCtxPopCurrent(&peer));
    poke_from(peer, traced.memory, 2);
    expect_hashed("a kernel of another context");
    poke(traced.memory, 3);
    expect_verdict(false);
}
END_TEST

static CUgraph capture(const char *name, CUdeviceptr address)
{
    CUgraph graph;
    CUevent event;
    CUstream side;
    CUfunction function = kernel(name);
    CU(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
    CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CU(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(cuMemsetD8Async(address + CARD, 1, 4, gpu.stream));
    CU(cuEventRecord(event, gpu.stream));
    CU(cuStreamWaitEvent(side, event, 0));
    launch(function, side, address, 1);
    CU(cuMemcpyDtoDAsync(address + 3 * CARD, address, 4, side));
    CU(cuEventRecord(event, side));
    CU(cuStreamWaitEvent(gpu.stream, event, 0));
    CU(cuStreamEndCapture(gpu.stream, &graph));
    return graph;
}

static CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec exec;
    CU(cuGraphInstantiateWithFlags(&exec, graph, 0));
    return exec;
}

/* Leaves only the launch itself for the commit to see. */
static void expect_launch(CUgraphExec exec, int opaque)
{
    CU(cuMemsetD8Async(traced.memory, 0, TRACED_BYTES, gpu.stream));
    OK(commit_and_wait(traced.store, ++traced.step, gpu.stream));
    CU(cuGraphLaunch(exec, gpu.stream));
    expect_verdict(opaque);
}

START_TEST(a_captured_graph_writes_at_each_launch)
{
    start();
    CUgraph graph = capture(names[_i], traced.memory);
    CUgraphExec exec = instantiate(graph);
    CU(cuGraphDestroy(graph));
    expect_launch(exec, _i);
    expect_launch(exec, _i);
    expect_traced();
    expect_said(NULL, 0);
}
END_TEST

START_TEST(a_child_graph_and_its_replacement_are_followed)
{
    start();
    CUgraph parent;
    CUgraphNode node;
    CU(cuGraphCreate(&parent, 0));
    CU(cuGraphAddChildGraphNode(&node, parent, NULL, 0, capture("poke", traced.memory)));
    CUgraphExec exec = instantiate(parent);
    expect_launch(exec, false);
    CU(cuGraphExecChildGraphNodeSetParams(exec, node, capture(names[_i], traced.memory + MIB)));
    expect_launch(exec, _i);
}
END_TEST

START_TEST(an_update_from_another_graph_is_followed)
{
    start();
    CUgraphExecUpdateResultInfo outcome;
    CUgraphExec exec = instantiate(capture(names[!_i], traced.memory));
    expect_launch(exec, !_i);
    CU(cuGraphExecUpdate(exec, capture(names[_i], traced.memory + MIB), &outcome));
    expect_launch(exec, _i);
}
END_TEST

START_TEST(an_update_of_each_kind_of_node_is_followed)
{
    start();
    uint32_t word = 1;
    CUdeviceptr address = traced.memory;
    CUDA_KERNEL_NODE_PARAMS run = {
        kernel("poke"), 1, 1, 1, 1, 1, 1, .kernelParams = ARGUMENTS(&address, &word)};
    CUDA_MEMSET_NODE_PARAMS fill = {address + 2 * CARD, 2 * CARD, 1, 2, 8, 3};
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = address,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = address + 20 * CARD,
                          .WidthInBytes = 4,
                          .Height = 1,
                          .Depth = 1};
    CUstreamBatchMemOpParams write = {
        .writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, address + 30 * CARD, .value = 1}};
    CUDA_BATCH_MEM_OP_NODE_PARAMS words = {gpu.context, 1, &write, 0};
    CUgraph graph;
    CUgraphNode nodes[4];
    CU(cuGraphCreate(&graph, 0));
    CU(cuGraphAddKernelNode(&nodes[0], graph, NULL, 0, &run));
    CU(cuGraphAddMemsetNode(&nodes[1], graph, NULL, 0, &fill, gpu.context));
    CU(cuGraphAddMemcpyNode(&nodes[2], graph, nodes, 1, &copy, gpu.context));
    CU(cuGraphAddBatchMemOpNode(&nodes[3], graph, NULL, 0, &words));
    CUgraphExec exec = instantiate(graph);
    expect_launch(exec, false);

    fill.dst += MIB;
    copy.dstDevice += MIB;
    write.writeValue.address += MIB;
    CU(cuGraphMemsetNodeSetParams(nodes[1], &fill)); /* which does not reach the executable */
    expect_launch(exec, false);
    CU(cuGraphExecMemsetNodeSetParams(exec, nodes[1], &fill, gpu.context));
    CU(cuGraphExecMemcpyNodeSetParams(exec, nodes[2], &copy, gpu.context));
    CU(cuGraphExecBatchMemOpNodeSetParams(exec, nodes[3], &words));
    expect_launch(exec, false);
    for (int opaque = 1; opaque >= 0; opaque--) {
        run.func = kernel(names[opaque]);
        CU(cuGraphExecKernelNodeSetParams(exec, nodes[0], &run));
        expect_launch(exec, opaque);
    }
}
END_TEST

START_TEST(a_library_kernel_may_first_run_inside_a_capture)
{
    start();
    CUlibrary library;
    CUkernel function;
    CUgraph graph;
    CU(cuLibraryLoadData(&library, embedded_kernels_ptx, NULL, NULL, 0, NULL, NULL, 0));
    CU(cuLibraryGetKernel(&function, library, names[_i]));
    CU(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch((CUfunction)function, gpu.stream, traced.memory, 1);
    CU(cuStreamEndCapture(gpu.stream, &graph));
    expect_launch(instantiate(graph), _i);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("launches");
    TCase *tests = test_case(suite, "launches");
    tcase_add_loop_test(tests, each_launch_call_is_followed, 0, 2);
    tcase_add_test(tests, the_writes_of_several_threads_are_all_seen);
    tcase_add_test(tests, another_device_matters_once_it_can_reach_this_one);
    tests = test_case(suite, "graphs");
    tcase_add_loop_test(tests, a_captured_graph_writes_at_each_launch, 0, 2);
    tcase_add_loop_test(tests, a_child_graph_and_its_replacement_are_followed, 0, 2);
    tcase_add_loop_test(tests, an_update_from_another_graph_is_followed, 0, 2);
    tcase_add_test(tests, an_update_of_each_kind_of_node_is_followed);
    tcase_add_loop_test(tests, a_library_kernel_may_first_run_inside_a_capture, 0, 2);
    return suite;
}
