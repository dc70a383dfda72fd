/* A program with PyTorch's habits, which itself cannot run on softgpu. */
#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/replay/lives.h"

#define STEPS 10
#define BLOCK 512
#define BLOCKS_IN_SEGMENT 16
#define SEGMENTS_MAX 64

static struct habits {
    bool leaves_padding; /* uninitialised, and so different in every life */
    bool changes_a_member;
    bool keeps_pointers_in_its_workspace;
} habits;

/* ---- A caching allocator. A block that another stream has used is free once its event is. ---- */

static struct block {
    CUdeviceptr address;
    CUevent busy_until;
    bool is_taken;
} blocks[SEGMENTS_MAX * BLOCKS_IN_SEGMENT];
static size_t block_count;

static struct block *take_block(void)
{
    for (struct block *block = blocks; block < blocks + block_count; block++) {
        if (block->busy_until && cuEventQuery(block->busy_until) == CUDA_SUCCESS) {
            CU(cuEventDestroy(block->busy_until));
            block->busy_until = NULL;
        }
        if (!block->is_taken && !block->busy_until) {
            block->is_taken = true;
            return block;
        }
    }
    size_t available, total;
    CUdeviceptr segment;
    CU(cuMemGetInfo(&available, &total));
    CU(cuMemAlloc(&segment, BLOCKS_IN_SEGMENT * BLOCK));
    ck_assert_uint_lt(block_count, COUNT_OF(blocks));
    for (int i = 0; i < BLOCKS_IN_SEGMENT; i++)
        blocks[block_count++].address = segment + i * BLOCK;
    return take_block();
}

static void give_back(struct block *block, CUstream still_used_in)
{
    block->is_taken = false;
    if (still_used_in) {
        CU(cuEventCreate(&block->busy_until, CU_EVENT_DISABLE_TIMING));
        CU(cuEventRecord(block->busy_until, still_used_in));
    }
}

/* ---- Operators take an empty functor and a struct, by value. ---- */

struct operands {
    uint8_t scale;
    _Alignas(8) uint32_t word;
    CUdeviceptr out, in;
};

static void apply(CUstream stream, CUdeviceptr out, CUdeviceptr in, uint32_t word)
{
    unsigned char functor = 0;
    struct operands operands = {0};
    if (habits.leaves_padding) {
        fill_random(&operands, sizeof operands, &(uint64_t){clock_now()});
        functor = (unsigned char)getpid();
    }
    operands.scale = habits.changes_a_member && is_restart();
    operands.word = word;
    operands.out = out;
    operands.in = in;
    CU(cuLaunchKernel(kernel("mix_packed"), 1, 1, 1, WORDS, 1, 1, 0, stream,
                      ARGUMENTS(&functor, &operands), NULL));
}

static struct model {
    struct block *weights[5], *cache;
    CUdeviceptr workspace;
    CUstream side_stream;
    CUevent joined;
    uint32_t *staging;
} model;

/* As cuBLAS does, it leaves scraps in a workspace, and may hand its kernel a table of operands. */
static void multiply(CUdeviceptr out, CUdeviceptr in)
{
    CU(cuMemsetD8Async(model.workspace + CARD, 0, BYTES, NULL));
    apply(NULL, model.workspace + CARD, in, 1);
    if (habits.keeps_pointers_in_its_workspace)
        run_kernel("link", NULL, model.workspace, model.workspace + CARD, 0);
    else
        CU(cuMemcpyHtoDAsync(model.workspace, &(CUdeviceptr){model.workspace + CARD}, 8, NULL));
    run_kernel("follow", NULL, out, model.workspace, 0);
}

/* A copy of the activations goes through another stream, so chance decides when it is free. */
static void run_layer(struct block *weight)
{
    struct block *hidden = take_block();
    CU(cuMemcpyDtoDAsync(hidden->address, model.cache->address, BYTES, NULL));
    multiply(hidden->address, weight->address);
    apply(NULL, model.cache->address, hidden->address, 2);
    CU(cuEventRecord(model.joined, NULL));
    CU(cuStreamWaitEvent(model.side_stream, model.joined, 0));
    run_kernel("dawdle", model.side_stream, hidden->address, 0, 200);
    give_back(hidden, model.side_stream);
}

/* PyTorch's lives on from step to step, and so has queued work before it asks about events. */
static void *run_backward(void *unused)
{
    CU(cuCtxSetCurrent(gpu.context));
    CU(cuMemsetD8Async(model.workspace + 2 * CARD, 0, BYTES, NULL));
    run_layer(model.weights[0]);
    return unused;
}

static uint32_t item(CUdeviceptr tensor)
{
    CU(cuMemcpyDtoHAsync(model.staging, tensor, 4, NULL));
    CU(cuStreamSynchronize(model.side_stream));
    CU(cuStreamSynchronize(NULL));
    return *model.staging;
}

static struct block *to_device(uint64_t seed)
{
    uint32_t words[WORDS];
    struct block *block = take_block();
    fill_random(words, sizeof words, &seed);
    CU(cuMemcpyHtoDAsync(block->address, words, sizeof words, NULL));
    CU(cuStreamSynchronize(NULL));
    return block;
}

static void generates(void)
{
    for (size_t i = 0; i < COUNT_OF(model.weights); i++)
        model.weights[i] = to_device(i);
    model.cache = to_device(99);
    model.staging = pinned(4);
    CU(cuMemAlloc(&model.workspace, MIB));
    CU(cuStreamCreate(&model.side_stream, CU_STREAM_NON_BLOCKING));
    CU(cuEventCreate(&model.joined, CU_EVENT_DISABLE_TIMING));
    for (int step = 0; step < STEPS; step++) {
        pthread_t autograd;
        for (size_t i = 0; i < COUNT_OF(model.weights); i++)
            run_layer(model.weights[i]);
        ck_assert_int_eq(pthread_create(&autograd, NULL, run_backward, NULL), 0);
        pthread_join(autograd, NULL);
        tell(item(model.cache->address));
    }
}

/* Like those of PyTorch's wheels, which ship no PTX. */
static void make_kernels_opaque(void)
{
    setenv("CONCORDIA_TRACE", "off", 1);
}

START_TEST(the_allocator_makes_the_same_choices_again)
{
    make_kernels_opaque();
    expect_resumable(generates);
}
END_TEST

START_TEST(ptx_shows_which_bytes_are_padding)
{
    habits.leaves_padding = true;
    expect_resumable(generates);
}
END_TEST

START_TEST(a_member_beside_the_padding_still_counts)
{
    habits = (struct habits){.leaves_padding = true, .changes_a_member = true};
    expect_stopped(generates, "a changed seed or setting in a struct");
}
END_TEST

START_TEST(without_ptx_padding_is_a_difference_unless_the_user_says_otherwise)
{
    habits.leaves_padding = true;
    make_kernels_opaque();
    expect_stopped(generates, "padding, which CONCORDIA_STRUCTS=ignore passes over");
    setenv("CONCORDIA_STRUCTS", "ignore", 1);
    expect_resumable(generates);
}
END_TEST

START_TEST(pointers_in_a_workspace_need_fixed_addresses)
{
    habits.keeps_pointers_in_its_workspace = true;
    make_kernels_opaque();
    expect_stopped(generates, "CONCORDIA_ADDRESSES=fixed");
    setenv("CONCORDIA_ADDRESSES", "fixed", 1);
    setenv("SOFTGPU_WINDOW", "0x400000000000", 1);
    expect_resumable(generates);
}
END_TEST

static void *watch_over(void *event)
{
    CU(cuCtxSetCurrent(gpu.context));
    for (int i = 0; i <= is_restart() * 3; i++) {
        CU(cuMemGetInfo(&(size_t){0}, &(size_t){0}));
        CU(cuEventQuery(event));
    }
    return NULL;
}

static void has_a_watchdog(void)
{
    CUevent event;
    CU(cuEventCreate(&event, 0));
    CUdeviceptr state = uploaded(CARD, 1);
    for (uint32_t step = 0; step < 8; step++) {
        pthread_t watchdog;
        ck_assert_int_eq(pthread_create(&watchdog, NULL, watch_over, event), 0);
        pthread_join(watchdog, NULL);
        run_kernel("mix", NULL, state, state + BYTES, step);
        tell_memory(state, BYTES);
    }
}

START_TEST(a_thread_that_only_asks_may_do_so_as_it_likes)
{
    expect_resumable(has_a_watchdog);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("framework");
    TCase *tests = test_case(suite, "framework");
    tcase_add_test(tests, the_allocator_makes_the_same_choices_again);
    tcase_add_test(tests, ptx_shows_which_bytes_are_padding);
    tcase_add_test(tests, a_member_beside_the_padding_still_counts);
    tcase_add_test(tests, without_ptx_padding_is_a_difference_unless_the_user_says_otherwise);
    tcase_add_test(tests, pointers_in_a_workspace_need_fixed_addresses);
    tcase_add_test(tests, a_thread_that_only_asks_may_do_so_as_it_likes);
    return suite;
}
