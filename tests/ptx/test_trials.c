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

/* Its stores straddle a card's end, in each of the three styles of marks. */
START_TEST(stores_that_share_a_mark_set_both_their_cards)
{
    static const char *const settings[][2] = {
        {"", ""}, {"activemask.b32 r;", ""}, {"mul.f32 x, x, x;", "add.f32 x, x, x;"}};
    const char *text = text_of(
        HEADING("sm_90") ".entry k(.param .u64 memory) { .reg .b64 a; .reg .b32 r; .reg .f32 x;"
                         "ld.param.u64 a, [memory]; or.b64 a, a, 4095; add.u64 a, a, 4097; %s"
                         "st.global.u32 [a], 1; st.global.u32 [a+-4], 1; st.global.u32 [a+4088], 1;"
                         "%s }",
        settings[_i][0], settings[_i][1]);
    struct trial trial = trial_run(text, "k", 1, 1);
    ck_assert_uint_eq(trial.changed_cards, 2);
    ck_assert_uint_eq(trial.set_cards, 2);
}
END_TEST

#define UP "add.s32 i, i, s; "
#define AGAIN " @p bra top;"

static const struct {
    const char *start, *bound, *step, *ending;
    bool is_short;
} counts[] = {
    {"0", "3000", "3", UP "setp.lt.s32 p, i, n;" AGAIN, true},
    {"0", "3072", "3", UP "setp.lt.s32 p, i, n;" AGAIN, false},
    {"-5", "5", "1", UP "setp.gt.s32 p, n, i;" AGAIN, true},
    {"0", "5", "1", UP "setp.gt.u32 p, i, n; @!p bra top;", true},
    {"0", "5", "1", UP "setp.ge.u32 p, i, n; @p bra out; bra top;", true},
    {"9", "0", "-2", UP "setp.gt.s32 p, i, n;" AGAIN, true},
    {"9000", "0", "-2", UP "setp.gt.s32 p, i, n;" AGAIN, false},
    {"9", "0", "2", "sub.s32 i, i, s; setp.ge.s32 p, i, n;" AGAIN, true},
    {"0", "5", "0", UP "setp.lt.s32 p, i, n;" AGAIN, false},
    {"0", "5", "-1", UP "setp.lt.s32 p, i, n;" AGAIN, false},
    {"-9", "-1", "1", UP "setp.le.u32 p, i, n;" AGAIN, false},
    {"0x7ffffff0", "0x7fffffff", "2", UP "setp.lt.s32 p, i, n;" AGAIN, false},
    {"9", "0", "-2", UP "setp.gt.u32 p, i, n;" AGAIN, false},
    {"8", "0", "0", "add.s32 i, i, -4; setp.ne.s32 p, i, n;" AGAIN, true},
    {"0", "0", "0", "add.s32 i, i, -4; setp.ne.s32 p, i, n;" AGAIN, false},
    {"9", "0", "0", "add.s32 i, i, -4; setp.ne.s32 p, i, n;" AGAIN, false},
    {"0", "0", "0", "add.s64 w, w, 8; setp.ne.s64 p, w, 64;" AGAIN, true},
    {"0", "0", "0", "add.s64 w, w, 8; setp.ne.s64 p, w, 0x100000040;" AGAIN, false},
};

/*
 * A loop that may be long must run with its hold point. Here the hold point leaves a trace, and
 * the loops that would not end are broken off.
 */
START_TEST(a_loop_runs_without_its_hold_point_only_if_it_is_short)
{
    const char *text = text_of(
        HEADING("sm_90") ".entry k(.param .u64 memory) {"
                         ".reg .b64 a, w; .reg .b32 i, n, s, rounds, held; .reg .pred p, q;"
                         "mov.u32 i, %s; mov.u32 n, %s; mov.u32 s, %s; mov.u64 w, 0;"
                         "mov.u32 rounds, 0; mov.u32 held, 0;\n"
                         "top: add.u32 rounds, rounds, 1; setp.eq.u32 q, rounds, 2000; @q bra out;"
                         "%s\nout: ld.param.u64 a, [memory]; st.global.u32 [a], held; }",
        counts[_i].start, counts[_i].bound, counts[_i].step, counts[_i].ending);
    const char *rewritten = instrumented(text, NULL), *count = strstr(rewritten, "left, 1;");
    ck_assert_ptr_nonnull(count);
    count += strlen("left, 1;");
    rewritten = text_of("%.*s mov.u32 held, 1; %s", (int)(count - rewritten), rewritten, count);
    ck_assert_uint_eq(first_word_after(rewritten, "k"), !counts[_i].is_short);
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
    tests = test_case(suite, "savings");
    tcase_add_loop_test(tests, stores_that_share_a_mark_set_both_their_cards, 0, 3);
    tcase_add_loop_test(tests, a_loop_runs_without_its_hold_point_only_if_it_is_short, 0,
                        COUNT_OF(counts));
    tests = test_case(suite, "compilers");
    tcase_add_loop_test(tests, what_other_compilers_emit_is_traced, 0, COUNT_OF(fixtures));
    tcase_add_test(tests, what_nvrtc_emits_is_traced);
    tcase_add_test(tests, a_module_that_was_rewritten_before_is_traced);
    return suite;
}
