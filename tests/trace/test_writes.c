/* Every copy, memset and stream write is seen. Built twice: once for per-thread default streams. */
#include "tests/trace/harness.h"

/* Rows and slices lie on cards of their own, so that a target which is too small shows. */
#define WIDTH 64
#define HEIGHT 3
#define DEPTH 2
#define PITCH (5 * CARD)
#define SLICE_ROWS 7
#define RUN (2 * CARD + 64)

static CUdeviceptr to, from;
static char host[RUN];

#define ROWS                                                                                    \
    .srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = from, .srcPitch = WIDTH,                \
    .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = to, .dstXInBytes = 2 * CARD, .dstY = 2, \
    .dstPitch = PITCH, .WidthInBytes = WIDTH, .Height = HEIGHT
#define SLICES ROWS, .srcHeight = HEIGHT, .dstZ = 1, .dstHeight = SLICE_ROWS, .Depth = DEPTH
#define PEERS SLICES, .srcContext = gpu.context, .dstContext = gpu.context

#if CUDA_VERSION >= 13000
static CUresult copy_batch(void)
{
    CUmemcpyAttributes order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    return cuMemcpyBatchAsync((CUdeviceptr[]){to, to + MIB}, (CUdeviceptr[]){from, from},
                              (size_t[]){4, RUN}, 2, &order, (size_t[]){0}, 1, gpu.stream);
}

static CUresult copy_batch_3d(void)
{
    CUDA_MEMCPY3D_BATCH_OP batch[2];
    for (size_t i = 0; i < COUNT_OF(batch); i++)
        batch[i] = (CUDA_MEMCPY3D_BATCH_OP){
            .src = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = from},
            .dst = {CU_MEMCPY_OPERAND_TYPE_POINTER,
                    .op.ptr = {to + i * MIB, PITCH, .layerHeight = SLICE_ROWS}},
            .extent = {WIDTH, HEIGHT, DEPTH},
            .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    return cuMemcpy3DBatchAsync(COUNT_OF(batch), batch, 0, gpu.stream);
}
#define BATCHES(X) X(copy_batch()) X(copy_batch_3d())
#else
#define BATCHES(X)
#endif

static CUresult write_words(void)
{
    CUstreamBatchMemOpParams batch[] = {
        {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, to, .value = 1}},
        {.waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, to, .value = 1}},
        {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_64, to + MIB, .value64 = 2}}};
    return cuStreamBatchMemOp(NULL, COUNT_OF(batch), batch, 0);
}

#define CALLS(X)                                                        \
    X(cuMemcpy(to, from, RUN))                                          \
    X(cuMemcpy(to, (uintptr_t)host, RUN))                               \
    X(cuMemcpyAsync(to, from, RUN, NULL))                               \
    X(cuMemcpyHtoD(to, host, RUN))                                      \
    X(cuMemcpyHtoDAsync(to, host, RUN, NULL))                           \
    X(cuMemcpyDtoD(to, from, RUN))                                      \
    X(cuMemcpyDtoDAsync(to, from, RUN, gpu.stream))                     \
    X(cuMemcpyPeer(to, gpu.context, from, gpu.context, RUN))            \
    X(cuMemcpyPeerAsync(to, gpu.context, from, gpu.context, RUN, NULL)) \
    X(cuMemcpy2D(&(CUDA_MEMCPY2D){ROWS}))                               \
    X(cuMemcpy2DUnaligned(&(CUDA_MEMCPY2D){ROWS}))                      \
    X(cuMemcpy2DAsync(&(CUDA_MEMCPY2D){ROWS}, NULL))                    \
    X(cuMemcpy3D(&(CUDA_MEMCPY3D){SLICES}))                             \
    X(cuMemcpy3DAsync(&(CUDA_MEMCPY3D){SLICES}, NULL))                  \
    X(cuMemcpy3DPeer(&(CUDA_MEMCPY3D_PEER){PEERS}))                     \
    X(cuMemcpy3DPeerAsync(&(CUDA_MEMCPY3D_PEER){PEERS}, NULL))          \
    BATCHES(X)                                                          \
    X(cuMemsetD8(to, 1, RUN))                                           \
    X(cuMemsetD16(to, 1, RUN))                                          \
    X(cuMemsetD32(to, 1, RUN))                                          \
    X(cuMemsetD8Async(to, 1, RUN, NULL))                                \
    X(cuMemsetD16Async(to, 1, RUN, NULL))                               \
    X(cuMemsetD32Async(to, 1, RUN, NULL))                               \
    X(cuMemsetD2D8(to, 4 * PITCH, 1, RUN, HEIGHT))                      \
    X(cuMemsetD2D16(to, 4 * PITCH, 1, RUN, HEIGHT))                     \
    X(cuMemsetD2D32(to, 4 * PITCH, 1, RUN, HEIGHT))                     \
    X(cuMemsetD2D8Async(to, 512, 1, 8, 3000, NULL))                     \
    X(cuMemsetD2D16Async(to, 4 * PITCH, 1, RUN, HEIGHT, NULL))          \
    X(cuMemsetD2D32Async(to, 4 * PITCH, 1, RUN, HEIGHT, NULL))          \
    X(cuStreamWriteValue32(NULL, to, 1, 0))                             \
    X(cuStreamWriteValue64(NULL, to, 1, 0))                             \
    X(write_words())

static void expect_seen(CUresult result, const char *call)
{
    ck_assert_msg(result == CUDA_SUCCESS, "%s gave %d", call, result);
    uint64_t before = counter(traced.store, "payload_bytes");
    mark_point();
    expect_traced();
    ck_assert_msg(counter(traced.store, "payload_bytes") > before, "%s changed nothing", call);
    CU(cuMemsetD8(traced.memory, 0, TRACED_BYTES));
    expect_traced();
}

START_TEST(every_call_that_writes_is_traced)
{
    gpu_start();
    traced_open();
    memset(host, 1, sizeof host);
    to = traced.memory + CARD - 32;
    from = zeros(RUN);
    CU(cuMemcpyHtoD(from, host, RUN));
    CU(cuCtxSynchronize());
#define X(...) expect_seen(__VA_ARGS__, #__VA_ARGS__);
    CALLS(X)
#undef X
    expect_said(NULL, 0);
}
END_TEST

START_TEST(the_gaps_between_rows_are_not_read)
{
    gpu_start();
    traced_open();
    write_unseen(traced.memory + MIB / 2, 1, 1);
    CU(cuMemsetD2D8Async(traced.memory, MIB, 1, 1, 2, gpu.stream));
    uint64_t before = counter(traced.store, "payload_bytes");
    OK(commit_and_wait(traced.store, ++traced.step, gpu.stream));
    ck_assert_uint_eq(counter(traced.store, "payload_bytes") - before, 2 * CARD);
}
END_TEST

START_TEST(more_copies_than_can_be_listed_are_hashed)
{
    gpu_start();
    traced_open();
    CUdeviceptr elsewhere = zeros(40 * MIB);
    expect_traced();
    for (uint64_t at = 0; at < 40 * MIB; at += 2 * CARD)
        CU(cuMemsetD8Async(elsewhere + at, 1, 1, gpu.stream));
    CU(cuMemsetD8Async(traced.memory, 1, 1, gpu.stream));
    expect_hashed("more copies to separate places than can be listed");
    expect_traced();
}
END_TEST

START_TEST(a_call_that_fails_changes_nothing_and_keeps_its_error)
{
    gpu_start();
    traced_open();
    ck_assert_int_eq(cuMemcpy2D(NULL), CUDA_ERROR_INVALID_VALUE);
    ck_assert_int_eq(cuMemcpy3DAsync(NULL, NULL), CUDA_ERROR_INVALID_VALUE);
    ck_assert_int_eq(cuMemsetD32(traced.memory, 1, SIZE_MAX / 2), CUDA_ERROR_INVALID_VALUE);
    ck_assert_int_eq(cuMemFree(traced.memory + 8), CUDA_ERROR_INVALID_VALUE);
    expect_traced();
}
END_TEST

START_TEST(a_batch_that_fails_halfway_is_hashed)
{
    gpu_start();
    traced_open();
    CUstreamBatchMemOpParams batch[] = {
        {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, traced.memory, .value = 1}},
        {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, 1, .value = 1}}};
    ck_assert_int_ne(cuStreamBatchMemOp(gpu.stream, COUNT_OF(batch), batch, 0), CUDA_SUCCESS);
    expect_hashed("a batch that failed");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("writes");
    TCase *tests = test_case(suite, "writes");
    tcase_add_test(tests, every_call_that_writes_is_traced);
    tcase_add_test(tests, the_gaps_between_rows_are_not_read);
    tcase_add_test(tests, more_copies_than_can_be_listed_are_hashed);
    tcase_add_test(tests, a_call_that_fails_changes_nothing_and_keeps_its_error);
    tcase_add_test(tests, a_batch_that_fails_halfway_is_hashed);
    return suite;
}
