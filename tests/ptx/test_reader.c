/* What the reader makes of a module, and what the rewriter leaves alone. */
#include "tests/ptx/harness.h"

#define MARK "__concordia_hooks+0"
#define HOLD "__concordia_hooks+8"
#define STORE "st.global.u32 [a], 1;"

static const char *module(const char *before, const char *body)
{
    return text_of(HEADING("sm_90") "%s\n.entry k() {\n%s\n}\n", before, body);
}

static const struct {
    const char *before, *body, *opaque;
} verdicts[] = {
    {"", "frob.global.u32 [a];", "may write anywhere (frob.global.u32 at line 6)"},
    {"", "st.global.u32 a, 1;", "may write anywhere"},
    {".extern .func far();", "call far;", "outside its module (far at line 6)"},
    {".func later();", "call later;", "outside its module"},
    {".extern .func vprintf();", "call (r), vprintf, (x, y);", NULL},
    {".extern .func malloc();", "call (r), malloc, (x);", "outside its module (malloc"},
    {".extern .func cudaLaunchDeviceV2();", "call cudaLaunchDeviceV2;", "launches work"},
    {"", "t: .callprototype _ (); call a, (), t;", "through a pointer"},
    {".func f() {" STORE "}", "t: .calltargets f; call a, (), t;", NULL},
    {".func f() { frob; }", "t: .calltargets f; call a, (), t;", "(frob at line 4 in f)"},
    {".func f() { frob; } .global .u64 table[1] = {f};", "call a, (), table;", "in f)"},
    {".func f() { frob; } .func g(); .alias g, f;", "call g;", "in f)"},
    {".func g(); .func f() { call g; } .func g() { call f; frob; }", "call f;", "in g)"},
    {".func f() { call f;" STORE "}", "call f;", NULL},
    {".func unused() { frob; }", STORE, NULL},
    {".global .u32 __concordia_hooks;", STORE, "its own use for the name"},
    {"", "// frob;\n /* frob; */ .pragma \"frob;\"; .loc 1 2 3\n" STORE, NULL},
    {"", "mul.f32 x, y, y; cp.async.bulk.global.shared::cta [a], [s], n; add.f32 z, x, y;",
     "how a product is rounded"},
};

START_TEST(a_kernel_is_opaque_for_a_reason_that_is_named)
{
    const char *opaque =
        outline_of(module(verdicts[_i].before, verdicts[_i].body))->kernels->opaque;
    if (verdicts[_i].opaque)
        ck_assert_msg(opaque && strstr(opaque, verdicts[_i].opaque), "it is: %s", opaque);
    else
        ck_assert_pstr_eq(opaque, NULL);
}
END_TEST

START_TEST(the_outline_lists_kernels_and_writable_variables)
{
    const struct ptx_outline *outline = outline_of(
        ".version 7.0 .target sm_90a, debug .address_size 64 .global .u32 a, b[2] = {1, 2};"
        ".const .u32 c; .extern .global .u32 d; .global .texref e; .shared .u32 f;"
        ".entry declared(); .entry one { .global .u8 g; } .weak .entry two() .maxntid 1,2,3 {}");
    ck_assert_str_eq(outline->target, "sm_90a");
    ck_assert_uint_eq(outline->kernel_count, 2);
    ck_assert_str_eq(outline->kernels[1].name, "two");
    ck_assert_uint_eq(outline->variable_count, 3);
    ck_assert_str_eq(
        text_of("%s%s%s", outline->variables[0], outline->variables[1], outline->variables[2]),
        "ab" PTX_VARIABLE_OF_FUNCTION);
}
END_TEST

static const struct {
    const char *body;
    unsigned holds; /* besides the one at the entry */
} hold_points[] = {
    {"@p bra over; over:", 0},
    {"top: @p bra top;", 1},
    {"top: { top: } { bra top; top: } bra top;", 1},
    {"top: t: .branchtargets top, end; brx.idx i, t; end:", 1},
    {"bar.sync 0; top: bar.sync 0; bra top; bar.sync 0;", 1},
    {"top: activemask.b32 m; bar.sync 0; barrier.cta.sync.aligned 1; bar.red.or.pred p, 0, p;"
     "bra top; bar.sync 0;",
     3},
    {"top: activemask.b32 m; bar.arrive 0, 64; bar.warp.sync -1; bra top;", 0},
    {"top: activemask.b32 m; bar.sync 0; bra top;", 1},
    {"top: wgmma.fence.sync.aligned; bar.sync 0; bra top;", 0},
    {"top: add.f32 s, s, x; mul.f32 x, y, y; bra top;", 0},
    {"top: mul.f32 x, y, y; add.f32 s, s, x; bra top;", 1},
};

START_TEST(hold_points_are_at_barriers_and_back_edges_where_they_are_safe)
{
    ck_assert_uint_eq(occurrences(instrumented(module("", hold_points[_i].body), NULL), HOLD),
                      1 + hold_points[_i].holds);
}
END_TEST

static const struct {
    const char *before, *body;
    bool votes;
} votes[] = {
    {"", "top: @p bra top;", false},
    {"", "bar.sync 0; top: @p bra top; bar.sync 0;", false},
    {"", "top: bar.sync 0; @p bra top;", true},
    {"", "top: shfl.sync.up.b32 x, x, 1, 0, -1; @p bra top;", true},
    {".func f() {}", "top: call f; @p bra top;", true},
    {".func f() { activemask.b32 m; }", "top: @p bra top; call f;", true},
};

START_TEST(lanes_vote_in_every_round_only_where_they_must_stay_together)
{
    const char *text = instrumented(module(votes[_i].before, votes[_i].body), NULL);
    ck_assert_uint_eq(occurrences(text, "left, 0; activemask"), votes[_i].votes);
}
END_TEST

#define STEP "add.s32 i, i, 1;"
#define TEST "setp.lt.s32 p, i, n; @p bra top;"

static const struct {
    const char *body;
    unsigned twins;
} loops[] = {
    {"top:" STEP TEST, 1},
    {"top: .pragma \"nounroll\";\n@q bra in; { .reg .b32 x; }\nin:\n.loc 1 2 3\n" STEP TEST, 1},
    {"top:" STEP "setp.ge.s32 p, i, n; @p bra out; bra.uni top; out:", 1},
    {"outer: top:" STEP TEST STEP "setp.lt.s32 p, i, n; @p bra outer;", 1},
    {"outer: top:" STEP TEST "mul.f32 x, y, y; @q bra outer; add.f32 z, x, y;", 0},
    {"top:" TEST, 0},
    {"top:" STEP STEP TEST, 0},
    {"top: @q " STEP TEST, 0},
    {"top: @q bra in;" STEP "in:" TEST, 0},
    {"top: { .reg .b32 i;" STEP "}" TEST, 0},
    {"top: add.s32 i, j, 1;" TEST, 0},
    {"top: ld.global.u32 n, [a];" STEP TEST, 0},
    {"top: ld.global.v2.u32 {x, s}, [a]; add.s32 i, i, s;" TEST, 0},
    {"top: add.f32 i, i, x; setp.lt.f32 p, i, n; @p bra top;", 0},
    {"top:" STEP "setp.lt.or.s32 p, i, n, q; @p bra top;", 0},
    {"top:" STEP "setp.eq.s32 p, i, n; @p bra top;", 0},
    {"top: add.s32 i, i, s; setp.ne.s32 p, i, n; @p bra top;", 0},
    {"top: bar.sync 0;" STEP TEST, 0},
    {"top: .reg .b32 x;" STEP TEST, 0},
    {"top: { .shared .b32 x; }" STEP TEST, 0},
    {"top: add.f32 s, s, x; mul.f32 x, y, y;" STEP TEST, 0},
};

START_TEST(only_a_counted_innermost_loop_gets_a_twin)
{
    const char *text = module("", loops[_i].body), *rewritten = instrumented(text, NULL);
    ck_assert_uint_eq(occurrences(rewritten, "top:"), 1 + loops[_i].twins);
    ck_assert_uint_eq(occurrences(rewritten, "\n"), occurrences(text, "\n"));
}
END_TEST

#define AT(offset) "st.global.u32 [a+" #offset "], 1;"

static const struct {
    const char *body;
    unsigned marks;
} neighbours[] = {
    {STORE "add.s64 b, a, 1;" AT(-4) "st.u32 [b], a;" AT(4088), 2},
    {"@p " STORE "@p " AT(4), 1},
    {STORE AT(4096), 2},
    {STORE AT(4000) AT(-96), 2},
    {STORE AT(2 * 4096), 2},
    {"@p " STORE AT(4), 2},
    {"@p " STORE "@!p " AT(4), 2},
    {"@p " STORE "setp.eq.u32 q|p, x, 0; @p " AT(4), 2},
    {STORE "add.s64 a, a, 1;" AT(4), 2},
    {"atom.global.exch.b64 a, [a], 1;" AT(4), 2},
    {STORE "in:" AT(4), 2},
    {STORE "@p bra out;" AT(4) "out:", 2},
    {STORE "{ .reg .b64 a;" AT(4) "}" AT(8), 3},
};

START_TEST(stores_share_a_mark_only_if_they_are_sure_to_be_near)
{
    ck_assert_uint_eq(occurrences(instrumented(module("", neighbours[_i].body), NULL), MARK),
                      neighbours[_i].marks);
}
END_TEST

START_TEST(lines_keep_their_numbers_and_names_their_meaning)
{
    const char *text = module(".global .u32 _cc_at;", "st.global.u32 [\n_cc_at // x\n + 4], 1;");
    const char *rewritten = instrumented(text, NULL);
    ck_assert_uint_eq(occurrences(rewritten, MARK), 1);
    ck_assert_uint_eq(occurrences(rewritten, "\n"), occurrences(text, "\n"));
    ck_assert_uint_eq(occurrences(rewritten, "_cc_at"), 3);
}
END_TEST

START_TEST(a_register_limit_only_ever_tightens)
{
    const char *text = instrumented(HEADING("sm_90a") ".entry a() {} .entry b() .maxnreg 32 {}"
                                                      ".entry c() .maxnreg 99 {} .entry d() {}"
                                                      ".entry e() { setmaxnreg.inc.sync 200; }",
                                    (uint32_t[]){40, 48, 56, 0, 64});
    ck_assert(strstr(text, "a()  .maxnreg 40 {") && strstr(text, "b() .maxnreg 32 {") &&
              strstr(text, "c() .maxnreg 56 {"));
    ck_assert_uint_eq(occurrences(text, ".maxnreg"), 3);
}
END_TEST

static void expect_refusal(const char *text, size_t length, int status, const char *message)
{
    struct ptx_module *unread;
    ck_assert_int_eq(ptx_read(text, length, &unread), status);
    ck_assert_msg(strstr(error_message(), message), "it says: %s", error_message());
}

static const struct {
    const char *text, *message;
} mistakes[] = {
    {"", "line 1: expected '.version', but the text ends"},
    {".version eight", "a version such as 8.0"},
    {".version 8.0 .target gpu", "a target such as sm_90"},
    {HEADING("sm_90") "\n.entry k() {", "line 5: expected '}'"},
    {HEADING("sm_90") "/* ", "line 4: a comment never ends"},
    {HEADING("sm_90") "#include <x>", "#include needs the C preprocessor"},
    {HEADING("sm_90") ".entry k() { \xc3\xa9; }", "the byte 0xc3 is not PTX"},
    {HEADING("sm_90") ".entry k() { st.u32 [a, 1; }", "expected ']'"},
    {HEADING("sm_90") ".entry k() { mov.u32 a, 1\n st.u32 [a], 1; }", "line 5: expected ';'"},
    {HEADING("sm_90") ".entry k() {} .entry k() {}", "k is defined twice"},
    {HEADING("sm_90") ".entry k() { a: a: }", "the label a is defined twice"},
};

START_TEST(what_is_not_ptx_is_refused_with_its_line)
{
    expect_refusal(mistakes[_i].text, strlen(mistakes[_i].text), CONCORDIA_INVALID,
                   mistakes[_i].message);
}
END_TEST

static const char *repeated(const char *start, const char *piece, size_t count)
{
    static char *text;
    text = realloc(text, strlen(start) + count * strlen(piece) + 1);
    ck_assert_ptr_nonnull(text);
    char *end = stpcpy(text, start);
    while (count--)
        end = stpcpy(end, piece);
    return text;
}

START_TEST(each_limit_is_named)
{
    const char *start = HEADING("sm_90") ".entry k() {";
    expect_refusal(repeated(start, "{", PTX_DEPTH_MAX), SIZE_MAX, CONCORDIA_UNSUPPORTED,
                   "more than 256 nested blocks");
    expect_refusal(repeated(text_of("%s mov.u32 a,", start), "(", PTX_DEPTH_MAX + 1), SIZE_MAX,
                   CONCORDIA_UNSUPPORTED, "more than 256 nested brackets");
    expect_refusal(repeated(start, "bar.sync;", PTX_ITEMS_MAX + 1), SIZE_MAX, CONCORDIA_UNSUPPORTED,
                   "statements of one kind");
    expect_refusal(repeated(start, text_of("%4096s", ""), PTX_BYTES_MAX / 4096), SIZE_MAX,
                   CONCORDIA_UNSUPPORTED, "longer than 512.0 MiB");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("reader");
    TCase *tests = test_case(suite, "reader");
    tcase_add_loop_test(tests, a_kernel_is_opaque_for_a_reason_that_is_named, 0,
                        COUNT_OF(verdicts));
    tcase_add_test(tests, the_outline_lists_kernels_and_writable_variables);
    tcase_add_loop_test(tests, hold_points_are_at_barriers_and_back_edges_where_they_are_safe, 0,
                        COUNT_OF(hold_points));
    tcase_add_loop_test(tests, lanes_vote_in_every_round_only_where_they_must_stay_together, 0,
                        COUNT_OF(votes));
    tcase_add_loop_test(tests, only_a_counted_innermost_loop_gets_a_twin, 0, COUNT_OF(loops));
    tcase_add_loop_test(tests, stores_share_a_mark_only_if_they_are_sure_to_be_near, 0,
                        COUNT_OF(neighbours));
    tcase_add_test(tests, lines_keep_their_numbers_and_names_their_meaning);
    tcase_add_test(tests, a_register_limit_only_ever_tightens);
    tcase_add_loop_test(tests, what_is_not_ptx_is_refused_with_its_line, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, each_limit_is_named);
    return suite;
}
