/* Rewritten kernels on the driver: the same results, and a card under every change. */
#include "jit/compile.h"
#include "tests/ptx/generator.h"
#include "tests/ptx/harness.h"

#define RANDOM_KERNELS 40

extern const char embedded_writers_cu[], embedded_nvcc_ptx[], embedded_nvcc_debug_ptx[],
    embedded_clang_O0_ptx[], embedded_clang_O2_ptx[], embedded_triton_ptx[];

START_TEST(a_random_kernel_marks_all_that_it_changes)
{
    char *text = generate_module(_i);
    const char *opaque = outline_of(text)->kernels[0].opaque;
    if (opaque) {
        ck_assert_ptr_nonnull(strstr(opaque, "how a product is rounded"));
    } else {
        struct trial trial = trial_run(text, "k", GENERATED_BLOCKS, GENERATED_THREADS);
        ck_assert_uint_ge(trial.changed_cards, GENERATED_BLOCKS * GENERATED_THREADS);
        /* A write may leave a byte as it was, but seldom does. */
        ck_assert_uint_le(trial.set_cards, trial.changed_cards + trial.changed_cards / 8);
    }
    free(text);
}
END_TEST

START_TEST(most_random_kernels_can_be_traced)
{
    unsigned traceable = 0;
    for (unsigned seed = 0; seed < RANDOM_KERNELS; seed++) {
        char *text = generate_module(seed);
        traceable += !outline_of(text)->kernels[0].opaque;
        free(text);
    }
    ck_assert_uint_ge(traceable, RANDOM_KERNELS * 3 / 4);
}
END_TEST

static void try_writers(const char *text)
{
    ck_assert_pstr_eq(outline_of(text)->kernels[0].opaque, NULL);
    struct trial trial = trial_run(text, "writers", 1, 64);
    ck_assert_uint_ge(trial.changed_cards, 200);
    ck_assert_uint_eq(trial.set_cards, trial.changed_cards);
}

static const char *const fixtures[] = {embedded_nvcc_ptx, embedded_nvcc_debug_ptx,
                                       embedded_clang_O0_ptx, embedded_clang_O2_ptx,
                                       embedded_triton_ptx};

START_TEST(what_other_compilers_emit_is_traced)
{
    try_writers(fixtures[_i]);
}
END_TEST

START_TEST(what_nvrtc_emits_is_traced)
{
    struct jit_image image;
    struct jit_file file = {"writers.cu", embedded_writers_cu};
    ck_assert_msg(!jit_compile(&file, 1, 80, &image), "%s", error_message());
    try_writers(image.ptx);
    jit_image_free(&image);
}
END_TEST

START_TEST(a_module_that_was_rewritten_before_is_traced)
{
    try_writers(instrumented(embedded_nvcc_ptx, NULL));
}
END_TEST

Suite *test_suite(void)
{
    const char *more = getenv("RANDOM_KERNELS");
    Suite *suite = suite_create("trials");
    TCase *tests = test_case(suite, "random");
    tcase_add_loop_test(tests, a_random_kernel_marks_all_that_it_changes, 0,
                        more ? (int)strtol(more, NULL, 10) : RANDOM_KERNELS);
    tcase_add_test(tests, most_random_kernels_can_be_traced);
    tests = test_case(suite, "compilers");
    tcase_add_loop_test(tests, what_other_compilers_emit_is_traced, 0, COUNT_OF(fixtures));
    tcase_add_test(tests, what_nvrtc_emits_is_traced);
    tcase_add_test(tests, a_module_that_was_rewritten_before_is_traced);
    return suite;
}
