/* Sticky errors, injected faults, and code that softgpu refuses. */
#include "tests/softgpu/harness.h"

#define R ".reg .b32 r; .reg .b64 w; .reg .pred q;"

enum pointer {
    NO_POINTER,
    DEVICE,
    FREED,
    HOST,
    REGISTERED
};

/* Device memory is 64 bytes long. */
static const struct {
    const char *ptx;
    enum pointer pointer;
    CUresult error;
    const char *message;
} faults[] = {
    {PTX_KERNEL("trap;"), NO_POINTER, CUDA_ERROR_LAUNCH_FAILED, "a trap in block (0, 0, 0) of k"},
    {PTX_KERNEL("st.global.u32 [%p], 1;"), NO_POINTER, CUDA_ERROR_ILLEGAL_ADDRESS, "outside"},
    {PTX_KERNEL("st.global.u32 [%p], 1;"), FREED, CUDA_ERROR_ILLEGAL_ADDRESS, "outside"},
    {PTX_KERNEL("st.global.u32 [%p], 1;"), HOST, CUDA_ERROR_ILLEGAL_ADDRESS, "outside"},
    {PTX_KERNEL("st.u8 [%p + 64], 1;"), DEVICE, CUDA_ERROR_ILLEGAL_ADDRESS, "outside"},
    {PTX_KERNEL("st.u8 [%p + -1], 1;"), DEVICE, CUDA_ERROR_ILLEGAL_ADDRESS, "outside"},
    {PTX_KERNEL("st.u8 [%p + 0x4000000000], 1;"), DEVICE, CUDA_ERROR_ILLEGAL_ADDRESS, "outside"},
    {PTX_KERNEL(R "ld.global.v2.u64 {w, w}, [%p + 8];"), DEVICE, CUDA_ERROR_MISALIGNED_ADDRESS,
     "misaligned"},
    {PTX_KERNEL(".shared .b32 s[4]; st.shared.u32 [s + 16], 1;"), NO_POINTER,
     CUDA_ERROR_ILLEGAL_ADDRESS, "outside"},
    {PTX_KERNEL(".local .b32 l[4]; st.local.u32 [l + 4096], 1;"), NO_POINTER,
     CUDA_ERROR_ILLEGAL_ADDRESS, "outside"},
    {PTX_KERNEL("red.global.add.u32 [%p], 1;"), REGISTERED, CUDA_ERROR_INVALID_ADDRESS_SPACE,
     "an atomic on host memory"},
    {PTX_KERNEL("f: .callprototype _ (); call %p, (), f;"), DEVICE, CUDA_ERROR_INVALID_PC, "jump"},
    {PTX_HEADER ".func f() { call f; } .entry k(.param .u64 p) { call f; }", NO_POINTER,
     CUDA_ERROR_HARDWARE_STACK_ERROR, "stack overflow"},
    {PTX_KERNEL(R "mov.u32 r, %warpid; bar.sync r;"), NO_POINTER, CUDA_ERROR_LAUNCH_FAILED,
     "wait for each other"},
};

static CUdeviceptr make_pointer(enum pointer kind)
{
    struct words words = new_words();
    CUdeviceptr memory = new_zeros(64), freed = new_zeros(64);

    OK(cuMemFree(freed));
    return (CUdeviceptr[]){0, memory, freed, (CUdeviceptr)words.host, words.device}[kind];
}

START_TEST(a_fault_is_an_error_and_not_a_crash)
{
    start_context();
    CUdeviceptr pointer = make_pointer(faults[_i].pointer);
    CUfunction function = ptx_kernel(faults[_i].ptx);

    capture_messages();
    OK(launch(function, 1, 64, NULL, ARGUMENTS(&pointer)));
    ck_assert_int_eq(cuCtxSynchronize(), faults[_i].error);
    assert_message(faults[_i].message);
}
END_TEST

START_TEST(a_failed_assertion_is_an_error)
{
    start_context();
    CUdeviceptr zero = new_zeros(4);
    OK(launch(kernel("insist"), 1, 1, NULL, ARGUMENTS(&zero)));
    FAILS(cuStreamSynchronize(NULL), ASSERT);
}
END_TEST

static void note_call(void *words)
{
    ((struct words *)words)->host[4] = 1;
}

START_TEST(a_sticky_error_stops_everything)
{
    CUcontext context = start_context();
    CUstream spinning = new_stream(), looping = new_stream(), waiting = new_stream();
    CUstream failing = new_stream();
    CUfunction trap = ptx_kernel(PTX_KERNEL("trap;")), loop = kernel("count_for_ever");
    struct words words = new_words(), loop_words = new_words();
    CUdeviceptr memory = new_zeros(4);

    start_spinner(spinning, words);
    OK(launch(loop, 1, 1, looping, ARGUMENTS(&loop_words.device)));
    await_word(loop_words, 1, 1);
    OK(cuStreamWaitValue32(waiting, words.device, 1, CU_STREAM_WAIT_VALUE_GEQ));
    OK(cuStreamWriteValue32(waiting, words.device + 8, 1, 0));
    OK(cuStreamWaitValue32(failing, loop_words.device, 1, CU_STREAM_WAIT_VALUE_GEQ));
    OK(launch(trap, 1, 1, failing, ARGUMENTS(&memory)));
    OK(cuStreamWriteValue32(failing, words.device + 12, 1, 0));
    OK(cuLaunchHostFunc(failing, note_call, &words));
    loop_words.host[0] = 1;

    FAILS(cuStreamSynchronize(waiting), LAUNCH_FAILED);
    FAILS(cuCtxSynchronize(), LAUNCH_FAILED);
    ck_assert_uint_eq(words.host[2] + words.host[3] + words.host[4], 0);
    FAILS(cuStreamQuery(spinning), LAUNCH_FAILED);
    FAILS(cuMemcpyDtoH(&context, memory, 4), LAUNCH_FAILED);
    OK(cuDevicePrimaryCtxReset(0));
    start_context();
    FAILS(cuMemAlloc(&memory, 4), LAUNCH_FAILED);
}
END_TEST

START_TEST(the_nth_launch_can_be_made_to_fail)
{
    setenv("SOFTGPU_FAULT", "launch:3", 1);
    start_context();
    struct words words = new_words();
    CUfunction increment = kernel("increment");

    capture_messages();
    for (int i = 0; i < 5; i++)
        launch(increment, 1, 1, NULL, ARGUMENTS(&words.device));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
    ck_assert_uint_eq(words.host[0], 2);
    assert_message("launch 3 fails");
}
END_TEST

START_TEST(allocation_and_registration_can_be_made_to_fail)
{
    static char buffer[64];
    CUdeviceptr memory;
    void *host;

    setenv("SOFTGPU_FAULT", "alloc:2,register", 1);
    start_context();
    OK(cuMemAllocHost(&host, 64));
    FAILS(cuMemAlloc(&memory, 64), OUT_OF_MEMORY);
    OK(cuMemAlloc(&memory, 64));
    for (int i = 0; i < 2; i++)
        FAILS(cuMemHostRegister(buffer, sizeof buffer, 0), INVALID_VALUE);
    OK(cuCtxSynchronize());
}
END_TEST

static const char *const bad_requests[] = {"lunch:1", "launch:0", "launch:x", "launch:1,"};

START_TEST(a_mistyped_fault_is_refused)
{
    setenv("SOFTGPU_FAULT", bad_requests[_i], 1);
    capture_messages();
    FAILS(cuInit(0), INVALID_VALUE);
    assert_message(bad_requests[_i]);
}
END_TEST

static const struct {
    const char *ptx, *message;
} refusals[] = {
    {PTX_KERNEL(R "dp4a.u32.u32 r, r, r, r;"), "line 6: dp4a.u32.u32: softgpu lacks"},
    {PTX_KERNEL(R "add.sat.s32 r, r, r;"), "add.sat.s32: softgpu lacks this form"},
    {PTX_KERNEL(R "mov.u32 r, %clusterid.x;"), "%clusterid.x"},
    {PTX_KERNEL(R "add.s32 r, r;"), "number of operands"},
    {PTX_KERNEL(R "ld.v4.u32 {r, r}, [%p];"), "do not fit"},
    {PTX_KERNEL("bra nowhere;"), "label"},
    {PTX_HEADER ".extern .func vprintf(); .entry k() { call vprintf; }", "the function vprintf"},
    {PTX_KERNEL("mov.u32 r 1;"), "line 6: expected ';' at '1'"},
    {PTX_HEADER ".entry k() {", "before the end"},
    {".version 8.7 .target sm_100 .address_size 64", "sm_100"},
    {"not PTX", "expected '.version'"},
};

static CUresult try_to_load(const char *ptx)
{
    CUmodule module;
    CUfunction function;
    CUresult result = cuModuleLoadData(&module, ptx);

    return result ? result : cuModuleGetFunction(&function, module, "k");
}

START_TEST(what_cannot_be_translated_is_named)
{
    start_context();
    capture_messages();
    FAILS(try_to_load(refusals[_i].ptx), INVALID_PTX);
    assert_message(refusals[_i].message);
    OK(cuCtxSynchronize());
}
END_TEST

START_TEST(truncated_ptx_never_crashes_the_parser)
{
    const char *whole = kernels_ptx();
    size_t length = strlen(whole), refused = 0;

    start_context();
    capture_messages();
    for (size_t cut = 0; cut < length; cut += cut / 64 + 1) {
        char *part = strndup(whole, cut);
        CUresult result = try_to_load(part);
        ck_assert(result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_NOT_FOUND);
        refused += result == CUDA_ERROR_INVALID_PTX;
        free(part);
    }
    ck_assert_uint_gt(refused, 100);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu faults");
    TCase *tests = test_case(suite, "faults");

    tcase_add_loop_test(tests, a_fault_is_an_error_and_not_a_crash, 0, COUNT_OF(faults));
    tcase_add_test(tests, a_failed_assertion_is_an_error);
    tcase_add_test(tests, a_sticky_error_stops_everything);
    tcase_add_test(tests, the_nth_launch_can_be_made_to_fail);
    tcase_add_test(tests, allocation_and_registration_can_be_made_to_fail);
    tcase_add_loop_test(tests, a_mistyped_fault_is_refused, 0, COUNT_OF(bad_requests));
    tcase_add_loop_test(tests, what_cannot_be_translated_is_named, 0, COUNT_OF(refusals));
    tcase_add_test(tests, truncated_ptx_never_crashes_the_parser);
    return suite;
}
