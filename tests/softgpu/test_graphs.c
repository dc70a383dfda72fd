/* Explicit graphs: building them, walking them, and updating their executables. */
#include "tests/softgpu/harness.h"

/* CUDA 13 gave these calls a parameter for the data of edges. */
#if CUDA_VERSION >= 13000
#define NO_DATA NULL,
#else
#define NO_DATA
#endif

#define APPEND_PTX                                                                       \
    PTX_HEADER                                                                           \
    ".visible .entry k(.param .u64 to, .param .u32 digit) {\n"                           \
    ".reg .b64 %p; .reg .b32 %d, %x; ld.param.u64 %p, [to]; ld.param.u32 %d, [digit];\n" \
    "ld.global.u32 %x, [%p]; mad.lo.u32 %x, %x, 10, %d; st.global.u32 [%p], %x; ret; }"

static CUcontext context;
static CUstream stream;
static CUdeviceptr memory;
static CUfunction append; /* a decimal digit to a word, which so records what ran in what order */
static CUgraph graph;
static CUgraphExec executable;

static void set_up(void)
{
    context = start_context();
    stream = new_stream();
    memory = new_zeros(64);
    append = ptx_kernel(APPEND_PTX);
    OK(cuGraphCreate(&graph, 0));
}

#define APPENDING(digit)                                     \
    (&(CUDA_KERNEL_NODE_PARAMS){append, 1, 1, 1, 1, 1, 1, 0, \
                                .kernelParams = ARGUMENTS(&memory, &(unsigned){digit})})

static CUgraphNode add_digit(CUgraph to, unsigned digit, CUgraphNode parent)
{
    CUgraphNode node;

    OK(cuGraphAddKernelNode(&node, to, &parent, parent != NULL, APPENDING(digit)));
    return node;
}

static CUDA_MEMCPY3D copying(CUdeviceptr to, CUdeviceptr from)
{
    return (CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                           .srcDevice = from,
                           .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                           .dstDevice = to,
                           .WidthInBytes = 4,
                           .Height = 1,
                           .Depth = 1};
}

static uint32_t run(void)
{
    if (!executable)
        OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuMemsetD32Async(memory, 0, 1, stream));
    OK(cuGraphLaunch(executable, stream));
    return read_word(memory);
}

static void count_call(void *count)
{
    ++*(int *)count;
}

START_TEST(only_edges_order_nodes)
{
    CUgraphNode first = add_digit(graph, 1, NULL), second = add_digit(graph, 2, NULL);

    ck_assert_uint_eq(run(), 21);
    OK(cuGraphAddDependencies(graph, &first, &second, NO_DATA 1));
    FAILS(cuGraphAddDependencies(graph, &first, &second, NO_DATA 1), INVALID_VALUE);
    ck_assert_uint_eq(run(), 21);
    executable = NULL;
    ck_assert_uint_eq(run(), 12);

    OK(cuGraphAddDependencies(graph, &second, &first, NO_DATA 1));
    FAILS(cuGraphInstantiate(&executable, graph, 0), INVALID_VALUE);
    OK(cuGraphDestroyNode(first));
    FAILS(cuGraphDestroyNode(first), INVALID_VALUE);
    executable = NULL;
    ck_assert_uint_eq(run(), 2);
}
END_TEST

START_TEST(every_type_of_node_runs)
{
    CUgraphNode node = add_digit(graph, 1, NULL);
    CUDA_MEMCPY3D copy = copying(memory + 4, memory);
    CUstreamBatchMemOpParams words[] = {
        {.waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, memory + 4, .value = 12}},
        {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_64, memory + 16, .value64 = 7ull << 32}}};
    CUgraph child;
    CUevent event;
    int calls = 0;

    OK(cuEventCreate(&event, 0));
    OK(cuGraphCreate(&child, 0));
    add_digit(child, 2, NULL);
    OK(cuGraphAddChildGraphNode(&node, graph, &node, 1, child));
    OK(cuGraphDestroy(child));
    OK(cuGraphAddEmptyNode(&node, graph, &node, 1));
    OK(cuGraphAddMemcpyNode(&node, graph, &node, 1, &copy, context));
#if CUDA_VERSION >= 12030
    OK(cuGraphAddNode(&node, graph, &node, NO_DATA 1,
                      &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_MEMSET,
                                           .memset = {memory + 8, 0, 9, 4, 2, 1, context}}));
#else
    OK(cuGraphAddMemsetNode(&node, graph, &node, 1,
                            &(CUDA_MEMSET_NODE_PARAMS){memory + 8, 0, 9, 4, 2, 1}, context));
#endif
    OK(cuGraphAddBatchMemOpNode(&node, graph, &node, 1,
                                &(CUDA_BATCH_MEM_OP_NODE_PARAMS){context, 2, words, 0}));
    OK(cuGraphAddHostNode(&node, graph, &node, 1, &(CUDA_HOST_NODE_PARAMS){count_call, &calls}));
    OK(cuGraphAddEventRecordNode(&node, graph, &node, 1, event));
    memset(words, 0, sizeof words);

    uint32_t seen[6];
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphLaunch(executable, stream));
    OK(cuEventSynchronize(event));
    ck_assert_int_eq(calls, 1);
    read_back(seen, memory, sizeof seen);
    ck_assert_mem_eq(seen, ((uint32_t[]){12, 12, 9, 9, 0, 7}), sizeof seen);
}
END_TEST

START_TEST(launches_wait_for_events_and_for_each_other)
{
    struct words gate = new_words();
    CUstream other = new_stream(), gated = new_stream();
    CUgraphNode node;
    CUevent event;

    OK(cuEventCreate(&event, 0));
    OK(cuGraphAddEventWaitNode(&node, graph, NULL, 0, event));
    add_digit(graph, 1, node);
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuStreamWaitValue32(gated, gate.device, 1, CU_STREAM_WAIT_VALUE_EQ));
    OK(cuEventRecord(event, gated));
    OK(cuGraphLaunch(executable, stream));
    OK(cuEventRecord(event, other));
    OK(cuGraphLaunch(executable, other));
    clock_sleep(A_WHILE);
    FAILS(cuStreamQuery(stream), NOT_READY);
    FAILS(cuStreamQuery(other), NOT_READY);
    gate.host[0] = 1;
    ck_assert_uint_eq(read_word(memory), 11);
}
END_TEST

START_TEST(a_node_gives_back_its_own_copy_of_the_arguments)
{
    struct {
        CUdeviceptr to;
        unsigned digit;
    } packed = {memory, 4};
    CUDA_KERNEL_NODE_PARAMS given = *APPENDING(0), got;
    CUgraphNode node = add_digit(graph, 3, NULL);
    CUlibrary library;

    OK(cuGraphKernelNodeGetParams(node, &got));
    ck_assert(got.func == append && !got.extra && *(unsigned *)got.kernelParams[1] == 3);

    OK(cuLibraryLoadData(&library, APPEND_PTX, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&given.kern, library, "k"));
    given.func = NULL;
    given.extra = ARGUMENTS(CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE,
                            &(size_t){sizeof packed}, CU_LAUNCH_PARAM_END);
    FAILS(cuGraphKernelNodeSetParams(node, &given), INVALID_VALUE);
    given.kernelParams = NULL;
    OK(cuGraphKernelNodeSetParams(node, &given));
    packed.digit = 5;
    OK(cuGraphKernelNodeGetParams(node, &got));
    ck_assert(!got.func && got.kern == given.kern && !got.kernelParams);
    ck_assert_uint_eq(((unsigned *)got.extra[1])[2], 4);
    ck_assert_uint_eq(run(), 4);
}
END_TEST

START_TEST(a_captured_graph_can_be_walked)
{
    CUstream side = new_stream();
    CUevent event;
    CUgraphNode nodes[6], parents[2];
    CUkernelNodeAttrValue attribute;
    CUDA_MEMCPY3D copy;
    CUDA_MEMSET_NODE_PARAMS fill;
    CUDA_BATCH_MEM_OP_NODE_PARAMS words;
    size_t count = COUNT_OF(nodes);

    OK(cuEventCreate(&event, 0));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuLaunchCooperativeKernel(append, 1, 1, 1, 1, 1, 1, 0, stream, ARGUMENTS(&memory, &count)));
    OK(cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(side, event, 0));
    OK(cuMemcpyDtoDAsync(memory + 4, memory, 4, side));
    OK(cuMemsetD8Async(memory + 8, 1, 3, stream));
    OK(cuEventRecord(event, side));
    OK(cuStreamWaitEvent(stream, event, 0));
    OK(cuStreamWriteValue32(stream, memory + 12, 8, 0));
    OK(cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_EXTERNAL));
    OK(cuStreamEndCapture(stream, &graph));

    OK(cuGraphGetNodes(graph, nodes, &count));
    ck_assert(count == 5 && !nodes[5]);
    OK(cuGraphKernelNodeGetAttribute(nodes[0], CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &attribute));
    ck_assert(attribute.cooperative);
    FAILS(cuGraphMemcpyNodeGetParams(nodes[0], &copy), INVALID_VALUE);
    OK(cuGraphMemcpyNodeGetParams(nodes[1], &copy));
    ck_assert(copy.dstDevice == memory + 4 && copy.WidthInBytes == 4);
    OK(cuGraphMemsetNodeGetParams(nodes[2], &fill));
    ck_assert(fill.dst == memory + 8 && fill.width == 3 && fill.elementSize == 1);
    OK(cuGraphBatchMemOpNodeGetParams(nodes[3], &words));
    ck_assert(words.count == 1 && words.paramArray->writeValue.address == memory + 12);
    OK(cuGraphEventRecordNodeGetEvent(nodes[4], &event));
    OK(cuGraphNodeGetDependencies(nodes[3], parents, NO_DATA & (size_t){2}));
    ck_assert(parents[0] == nodes[2] && parents[1] == nodes[1]);
    OK(cuGraphGetEdges(graph, NULL, NULL, NO_DATA & count));
    ck_assert_uint_eq(count, 5);
}
END_TEST

START_TEST(an_executable_and_its_graph_change_apart)
{
    CUgraphNode first = add_digit(graph, 1, NULL), second = add_digit(graph, 2, first), cloned;
    CUDA_KERNEL_NODE_PARAMS got;
    CUgraph clone;

    ck_assert_uint_eq(run(), 12);
    OK(cuGraphExecKernelNodeSetParams(executable, first, APPENDING(3)));
    OK(cuGraphKernelNodeSetParams(second, APPENDING(4)));
    ck_assert_uint_eq(run(), 32);
    OK(cuGraphKernelNodeGetParams(first, &got));
    ck_assert_uint_eq(*(unsigned *)got.kernelParams[1], 1);

    OK(cuGraphClone(&clone, graph));
    OK(cuGraphNodeFindInClone(&cloned, first, clone));
    FAILS(cuGraphExecKernelNodeSetParams(executable, cloned, APPENDING(5)), INVALID_VALUE);
    OK(cuGraphNodeSetEnabled(executable, first, 0));
    ck_assert_uint_eq(run(), 2);
    OK(cuGraphExecUpdate(executable, clone, &(CUgraphExecUpdateResultInfo){0}));
    ck_assert_uint_eq(run(), 4);
    OK(cuGraphNodeSetEnabled(executable, first, 1));
    ck_assert_uint_eq(run(), 14);
}
END_TEST

START_TEST(an_update_reaches_into_children)
{
    CUgraph child, embedded;
    CUgraphNode node, inner;

    OK(cuGraphCreate(&child, 0));
    inner = add_digit(child, 1, NULL);
    OK(cuGraphAddChildGraphNode(&node, graph, NULL, 0, child));
    OK(cuGraphKernelNodeSetParams(inner, APPENDING(2)));
    ck_assert_uint_eq(run(), 1);
    OK(cuGraphExecChildGraphNodeSetParams(executable, node, child));
    ck_assert_uint_eq(run(), 2);
    add_digit(child, 3, inner);
    FAILS(cuGraphExecChildGraphNodeSetParams(executable, node, child), INVALID_VALUE);

    OK(cuGraphChildGraphNodeGetGraph(node, &embedded));
    FAILS(cuGraphDestroy(embedded), INVALID_VALUE);
    OK(cuGraphGetRootNodes(embedded, &inner, &(size_t){1}));
    OK(cuGraphExecKernelNodeSetParams(executable, inner, APPENDING(4)));
    ck_assert_uint_eq(run(), 4);
}
END_TEST

START_TEST(a_refused_update_says_why_and_changes_nothing)
{
    static const CUgraphExecUpdateResult reasons[] = {
        CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED,
        CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED};
    CUDA_MEMCPY3D copy = copying(memory + 4, memory);
    CUgraphNode node = add_digit(graph, 1, NULL), culprit;
    CUgraphExecUpdateResultInfo found;
    CUgraph other;

    OK(cuGraphAddMemcpyNode(&node, graph, &node, 1, &copy, context));
    ck_assert_uint_eq(run(), 1);
    OK(cuGraphCreate(&other, 0));
    culprit = add_digit(other, 2, NULL);
    copy.dstMemoryType = CU_MEMORYTYPE_HOST;
    copy.dstHost = &found;
    if (_i == 1)
        culprit = add_digit(other, 3, culprit);
    else
        OK(cuGraphAddMemcpyNode(&culprit, other, &culprit, _i != 0, &copy, context));
    FAILS(cuGraphExecUpdate(executable, other, &found), GRAPH_EXEC_UPDATE_FAILURE);
    ck_assert(found.result == reasons[_i] && found.errorNode == culprit);
    FAILS(cuGraphExecMemcpyNodeSetParams(executable, node, &copy, context), INVALID_VALUE);
    ck_assert_uint_eq(run(), 1);
}
END_TEST

START_TEST(bad_nodes_are_refused)
{
    CUgraphNode node = add_digit(graph, 1, NULL), twice[] = {node, node};
    CUDA_MEMCPY3D copy = copying(memory + 62, memory);
    CUDA_KERNEL_NODE_PARAMS wide = *APPENDING(1);
    CUgraph other;
    size_t count;

    wide.blockDimX = 1025;
    OK(cuGraphCreate(&other, 0));
    FAILS(cuGraphAddEmptyNode(&node, graph, twice, 2), INVALID_VALUE);
    FAILS(cuGraphAddEmptyNode(&node, other, twice, 1), INVALID_VALUE);
    FAILS(cuGraphAddKernelNode(&node, graph, NULL, 0, &wide), INVALID_VALUE);
    FAILS(cuGraphAddMemcpyNode(&node, graph, NULL, 0, &copy, context), INVALID_VALUE);
    FAILS(cuGraphHostNodeSetParams(node, &(CUDA_HOST_NODE_PARAMS){count_call, NULL}),
          INVALID_VALUE);
    OK(cuGraphGetNodes(graph, NULL, &count));
    ck_assert_uint_eq(count, 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu graphs");
    TCase *tests = test_case(suite, "graphs");

    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, only_edges_order_nodes);
    tcase_add_test(tests, every_type_of_node_runs);
    tcase_add_test(tests, launches_wait_for_events_and_for_each_other);
    tcase_add_test(tests, a_node_gives_back_its_own_copy_of_the_arguments);
    tcase_add_test(tests, a_captured_graph_can_be_walked);
    tcase_add_test(tests, an_executable_and_its_graph_change_apart);
    tcase_add_test(tests, an_update_reaches_into_children);
    tcase_add_loop_test(tests, a_refused_update_says_why_and_changes_nothing, 0, 3);
    tcase_add_test(tests, bad_nodes_are_refused);
    return suite;
}
