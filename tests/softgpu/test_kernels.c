/* Whole kernels, as NVRTC compiles them, against what the host computes. */
#include <float.h>
#include <math.h>

#include "tests/softgpu/harness.h"

START_TEST(every_thread_of_a_grid_runs_once)
{
    enum {
        BLOCKS = 3 * 4 * 2,
        THREADS = 5 * 3 * 7
    };
    static uint32_t out[BLOCKS][THREADS];
    CUdeviceptr memory = new_zeros(sizeof out);

    OK(cuLaunchKernel(kernel("identify"), 3, 4, 2, 5, 3, 7, 0, NULL, ARGUMENTS(&memory), NULL));
    read_back(out, memory, sizeof out);
    for (uint32_t block = 0; block < BLOCKS; block++)
        for (uint32_t thread = 0; thread < THREADS; thread++)
            ck_assert_uint_eq(out[block][thread], block << 16 | thread << 8 | thread % 32);
}
END_TEST

START_TEST(warps_and_blocks_cooperate)
{
    uint32_t out[64][12];
    CUdeviceptr memory = new_zeros(sizeof out);

    OK(launch(kernel("cooperate"), 1, 64, NULL, ARGUMENTS(&memory)));
    read_back(out, memory, sizeof out);
    for (uint32_t i = 0; i < 64; i++) {
        uint32_t expected[12] = {
            100 + (i % 32 >= 3 ? i - 3 : i),
            100 + (i % 8 < 5 ? i + 3 : i),
            100 + (i ^ 5),
            100 + i / 16 * 16 + (i + 1) % 16,
            i < 32 ? 0x49249249 : 0x92492492,
            i < 32 ? 5 : 2,
            100 + (i % 32 < 16 ? i | 31 : i ^ 16),
            13,
            2,
            1,
            i < 50 ? 50 : 0,
            i < 32 ? 0xffffffff : (i < 50) * 0x3ffff,
        };
        for (size_t j = 0; j < COUNT_OF(expected); j++)
            ck_assert_msg(out[i][j] == expected[j], "thread %u, result %zu: %#x", i, j, out[i][j]);
    }
}
END_TEST

START_TEST(threads_that_run_in_turn_carry_on_when_one_pauses)
{
    enum {
        WIDTH = 10,
        THREADS = 7 * WIDTH
    };
    uint32_t out[2][THREADS], mask = ~0u, waits = _i == 0, first = _i == 2 ? 63 : 37;
    CUdeviceptr memory = new_zeros(sizeof out);

    OK(cuLaunchKernel(kernel("pause_late"), 2, 1, 1, WIDTH, THREADS / WIDTH, 1, 0, NULL,
                      ARGUMENTS(&memory, &first, &mask, &waits), NULL));
    read_back(out, memory, sizeof out);
    for (uint32_t i = 0; i < THREADS; i++) {
        uint32_t voters = waits || i < first ? 0 : i < 64 ? 64 - first : THREADS - 64;
        for (int block = 0; block < 2; block++)
            ck_assert_uint_eq(out[block][i], 1 + (i << 8 | i / WIDTH << 16 | voters << 24));
    }
}
END_TEST

START_TEST(dynamic_shared_memory_follows_static)
{
    uint32_t words[100];
    CUdeviceptr memory = new_zeros(sizeof words);

    for (uint32_t i = 0; i < 100; i++)
        words[i] = i;
    OK(cuMemcpyHtoD(memory, words, sizeof words));
    OK(cuLaunchKernel(kernel("reverse"), 1, 1, 1, 100, 1, 1, sizeof words, NULL, ARGUMENTS(&memory),
                      NULL));
    read_back(words, memory, sizeof words);
    for (uint32_t i = 0; i < 100; i++)
        ck_assert_uint_eq(words[i], 1099 - i);
}
END_TEST

START_TEST(atomics_lose_no_update)
{
    enum {
        THREADS = 999 * 64
    };
    struct {
        uint32_t words[8];
        uint64_t wide;
        float real;
    } out;
    CUdeviceptr words = new_zeros(sizeof out), wide = words + 32, real = wide + 8;
    uint32_t sum = 0, squares = 0;

    OK(launch(kernel("use_atomics"), THREADS / 64, 64, NULL, ARGUMENTS(&words, &wide, &real)));
    read_back(&out, words, sizeof out);
    for (uint32_t i = 0; i < THREADS; i++) {
        sum += i;
        squares ^= i * i;
    }
    uint32_t expected[] = {sum, 0x7fffffff, THREADS - 1, 1 - THREADS, squares, THREADS % 100};
    ck_assert_mem_eq(out.words, expected, sizeof expected);
    ck_assert_uint_eq(out.words[7], 1);
    ck_assert_uint_eq(out.wide, (uint64_t)sum << 32);
    ck_assert_float_eq(out.real, THREADS * 0.5f);
}
END_TEST

START_TEST(structures_pass_by_value)
{
    struct record {
        double weight;
        char tag;
        short items[7];
    } from = {1.5, 3, {-1, 2, -3, 4, -5, 6, -7}}, out[7];
    char bias = 4;
    CUdeviceptr memory = new_zeros(sizeof out);

    OK(launch(kernel("pass_records"), 1, 7, NULL, ARGUMENTS(&bias, &from, &memory)));
    read_back(out, memory, sizeof out);
    for (int by = 0; by < 7; by++) {
        ck_assert_double_eq(out[by].weight, 10.5);
        for (int i = 0; i < 7; i++)
            ck_assert_int_eq(out[by].items[(i + by) % 7], from.items[i]);
    }
}
END_TEST

/* The three operators recurse, compute, and wait at barriers. */
START_TEST(functions_are_called_through_pointers)
{
    static const uint32_t expected[] = {144, 144, 12 * 96};
    CUdeviceptr memory = new_zeros(96 * sizeof(uint32_t));
    uint32_t which = (uint32_t)_i;

    OK(cuMemsetD32(memory, 12, 96));
    OK(launch(kernel("apply"), 1, 96, NULL, ARGUMENTS(&memory, &which)));
    ck_assert_uint_eq(read_word(memory), expected[which]);
    ck_assert_uint_eq(read_word(memory + 95 * sizeof(uint32_t)), expected[which]);
}
END_TEST

START_TEST(globals_are_initialised_and_last)
{
    CUmodule module;
    CUfunction function;
    CUdeviceptr out = new_zeros(4), primes;
    size_t bytes;

    OK(cuModuleLoadData(&module, kernels_ptx()));
    OK(cuModuleGetFunction(&function, module, "use_globals"));
    OK(cuModuleGetGlobal(&primes, &bytes, module, "primes"));
    ck_assert_uint_eq(bytes, 16);
    OK(launch(function, 1, 1, NULL, ARGUMENTS(&out)));
    ck_assert_uint_eq(read_word(out), 52);
    OK(cuMemsetD32(primes + 8, 9, 1));
    OK(launch(function, 1, 1, NULL, ARGUMENTS(&out)));
    ck_assert_uint_eq(read_word(out), 93);
    FAILS(cuModuleGetGlobal(&primes, NULL, module, "composites"), NOT_FOUND);
}
END_TEST

START_TEST(generic_pointers_reach_every_space)
{
    uint32_t words[3], index = 2, expected[] = {1, 107, 1006};
    CUdeviceptr memory = new_zeros(sizeof words);

    OK(launch(kernel("use_generic_pointers"), 1, 1, NULL, ARGUMENTS(&memory, &index)));
    read_back(words, memory, sizeof words);
    ck_assert_mem_eq(words, expected, sizeof words);
}
END_TEST

START_TEST(an_indexed_branch_picks_its_target)
{
    CUdeviceptr memory = new_zeros(12);
    uint32_t words[3], expected[] = {11, 1, 11};

    OK(launch(
        ptx_kernel(PTX_KERNEL(".reg .b32 i, v; mov.u32 i, %tid.x; mov.u32 v, 0;"
                              "mad.wide.u32 %p, i, 4, %p;"
                              "list: .branchtargets ten, one, ten; brx.idx i, list;"
                              "ten: add.u32 v, v, 10; one: add.u32 v, v, 1; st.u32 [%p], v;")),
        1, 3, NULL, ARGUMENTS(&memory)));
    read_back(words, memory, sizeof words);
    ck_assert_mem_eq(words, expected, sizeof words);
}
END_TEST

/* A guarded write leaves the older value alive, here across a barrier. */
START_TEST(registers_survive_a_pause)
{
    CUdeviceptr memory = new_zeros(8);

    OK(launch(ptx_kernel(PTX_KERNEL(".reg .b32 i, v; .reg .pred q; mov.u32 v, 7; bar.sync 0;"
                                    "mov.u32 i, %tid.x; setp.eq.u32 q, i, 1; @q mov.u32 v, 9;"
                                    "mad.wide.u32 %p, i, 4, %p; st.u32 [%p], v;")),
              1, 2, NULL, ARGUMENTS(&memory)));
    ck_assert_uint_eq(read_word(memory), 7);
    ck_assert_uint_eq(read_word(memory + 4), 9);
}
END_TEST

START_TEST(a_spinning_thread_lets_the_others_run)
{
    CUdeviceptr memory = new_zeros(4);
    uint32_t expected = 0;

    OK(launch(kernel("pass_backwards"), 1, 70, NULL, ARGUMENTS(&memory)));
    for (uint32_t i = 70; i-- > 0;)
        expected = expected * 3 + i;
    ck_assert_uint_eq(read_word(memory), expected);
}
END_TEST

START_TEST(a_cooperative_grid_runs_all_at_once)
{
    CUfunction function = kernel("meet_across_blocks");
    CUdeviceptr arrived = new_zeros(4);
    int processors, each;

    OK(cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
    OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&each, function, 32, 0));
    unsigned blocks = (unsigned)(processors * each);
    OK(cuLaunchCooperativeKernel(function, blocks, 1, 1, 32, 1, 1, 0, NULL, ARGUMENTS(&arrived)));
    ck_assert_uint_eq(read_word(arrived), blocks);
    FAILS(cuLaunchCooperativeKernel(function, blocks + 1, 1, 1, 32, 1, 1, 0, NULL,
                                    ARGUMENTS(&arrived)),
          COOPERATIVE_LAUNCH_TOO_LARGE);
}
END_TEST

START_TEST(the_math_library_is_accurate)
{
    enum {
        COUNT = 1024
    };
    static float in[COUNT], out[COUNT][10];
    CUdeviceptr from = new_zeros(sizeof in), to = new_zeros(sizeof out);
    uint64_t seed = 1;

    for (size_t i = 0; i < COUNT; i++)
        in[i] = (float)(int32_t)test_random(&seed) * 0x1p-26f;
    OK(cuMemcpyHtoD(from, in, sizeof in));
    OK(launch(kernel("use_math"), COUNT / 128, 128, NULL, ARGUMENTS(&from, &to)));
    read_back(out, to, sizeof out);
    for (size_t i = 0; i < COUNT; i++) {
        double x = in[i], scaled = in[i] * 1e6f;
        double expected[] = {exp(x),
                             log(fabs(x)),
                             pow(fabs(x), 1.7f),
                             sin(x),
                             cos(scaled),
                             tanh(x),
                             1 / sqrt(fabs(x)),
                             round(x),
                             fmod(x, 0.7f),
                             exp(x) * sin(x) + log(fabs(x))};
        for (size_t j = 0; j < COUNT_OF(expected); j++)
            ck_assert_msg(fabs(out[i][j] - expected[j]) <= 4 * FLT_EPSILON * fabs(expected[j]),
                          "function %zu of %a is %a, not %a", j, x, out[i][j], expected[j]);
    }
}
END_TEST

static void set_up(void)
{
    start_context();
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu kernels");
    TCase *tests = test_case(suite, "kernels");

    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, every_thread_of_a_grid_runs_once);
    tcase_add_test(tests, warps_and_blocks_cooperate);
    tcase_add_loop_test(tests, threads_that_run_in_turn_carry_on_when_one_pauses, 0, 3);
    tcase_add_test(tests, dynamic_shared_memory_follows_static);
    tcase_add_test(tests, atomics_lose_no_update);
    tcase_add_test(tests, structures_pass_by_value);
    tcase_add_loop_test(tests, functions_are_called_through_pointers, 0, 3);
    tcase_add_test(tests, globals_are_initialised_and_last);
    tcase_add_test(tests, generic_pointers_reach_every_space);
    tcase_add_test(tests, an_indexed_branch_picks_its_target);
    tcase_add_test(tests, registers_survive_a_pause);
    tcase_add_test(tests, a_spinning_thread_lets_the_others_run);
    tcase_add_test(tests, a_cooperative_grid_runs_all_at_once);
    tcase_add_test(tests, the_math_library_is_accurate);
    return suite;
}
