/* Instructions that involve memory, calls or a whole warp. Each case is a kernel of one warp. */
#include <stdio.h>

#include "tests/softgpu/harness.h"

#define LANES 32
#define WORDS (4 * LANES)

/*
 * Word i of memory starts as i, and so does word i of `staged`. Each lane has its number in `lane`,
 * and the address of its own four words in `own` and their values in x0 to x3.
 */
static const char outline[] =
    ".version 8.3\n.target sm_90\n.address_size 64\n"
    ".const .align 8 .u32 table[2] = {5, 7};\n"
    ".func (.reg .b32 sum) plus(.reg .b32 x, .reg .b64 y) {\n"
    "  .reg .b32 low; bar.sync 0; cvt.u32.u64 low, y; add.u32 sum, x, low; ret; }\n"
    ".func (.param .b32 out) twice(.param .b32 in) {\n"
    "  .reg .b32 x; ld.param.b32 x, [in]; add.u32 x, x, x; st.param.b32 [out], x; }\n"
    ".visible .entry k(.param .u64 pointer) {\n"
    ".shared .align 16 .b32 staged[128];\n"
    ".reg .b64 all, own, y<2>; .reg .b32 lane, slot, x<4>; .reg .b16 h<8>; .reg .b128 z<3>;\n"
    ".reg .pred p; ld.param.u64 all, [pointer]; mov.u32 lane, %%laneid;\n"
    "mad.wide.u32 own, lane, 16, all; ld.global.v4.u32 {x0, x1, x2, x3}, [own];\n"
    "mov.u32 slot, staged; mad.lo.u32 slot, lane, 16, slot;\n"
    "st.shared.v4.u32 [slot], {x0, x1, x2, x3}; bar.sync 0;\n"
    "%s ret; }";

#define KEEP "st.global.v4.u32 [own], {x0, x1, x2, x3};"
#define KEEP_FIRST "st.global.v4.u32 [own], {x0, x0, x0, x0};"
#define FINISH_BULK "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
#define ONLY_LANE_0 "setp.ne.u32 p, lane, 0; @p ret; fence.proxy.async.shared::cta;"
#define ONE_TWO_HALVES "0x40003c00"

/* Each has a name, its PTX, and what word i must be afterwards, in terms of i and its lane. */
#define CASES(X)                                                                                  \
    X(bulk_copy,                                                                                  \
      ONLY_LANE_0                                                                                 \
      "cp.async.bulk.global.shared::cta.bulk_group [all + 16], [staged + 64], 32;" FINISH_BULK,   \
      i >= 4 && i < 12 ? i + 12 : i)                                                              \
    X(bulk_sum,                                                                                   \
      ONLY_LANE_0 "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [all], [staged + "  \
                  "16], 48;" FINISH_BULK,                                                         \
      i < 12 ? 2 * i + 4 : i)                                                                     \
    X(short_copy,                                                                                 \
      "cp.async.cg.shared.global [slot], [all + 16], 16, 8; cp.async.wait_all;"                   \
      "ld.shared.v4.u32 {x0, x1, x2, x3}, [slot];" KEEP,                                          \
      i % 4 < 2 ? 4 + i % 4 : 0)                                                                  \
    X(discard, ONLY_LANE_0 "discard.global.L2 [all + 128], 128;", i / 32 == 1 ? 0xdcdcdcdc : i)   \
    X(wide_store,                                                                                 \
      "ld.relaxed.gpu.global.b128 z0, [own]; bar.sync 0; mov.b128 {y0, y1}, z0;"                  \
      "mov.b128 z1, {y1, y0}; st.b128 [own], z1;",                                                \
      i ^ 2)                                                                                      \
    X(wide_swap,                                                                                  \
      "ld.global.b128 z0, [all]; mov.b64 y0, -1; mov.b128 z1, {y0, y0}; bar.sync 0;"              \
      "atom.global.cas.b128 z2, [own], z0, z1;",                                                  \
      lane ? i : ~0u)                                                                             \
    X(wide_exchange,                                                                              \
      "mov.b64 y0, 0; mov.b128 z1, {y0, y0}; atom.exch.b128 z2, [own], z1;"                       \
      "mov.b128 {y0, y1}, z2; st.global.b64 [own], y1;",                                          \
      i % 4 < 2 ? i + 2 : 0)                                                                      \
    X(vector_sum,                                                                                 \
      "mov.b32 x0, 0; " KEEP_FIRST "bar.sync 0; mov.b32 x0, 0f3f800000;"                          \
      "mov.b32 x1, 0f40000000; red.global.add.v2.f32 [all + 8], {x0, x1};",                       \
      i == 2   ? 0x42000000                                                                       \
      : i == 3 ? 0x42800000                                                                       \
               : 0)                                                                               \
    X(vector_fetch,                                                                               \
      "atom.global.max.noftz.v4.f16x2 {x3, x2, x1, x0}, [own], {x1, x1, x1, x1};"                 \
      "st.global.v2.u32 [own + 8], {x0, x1};",                                                    \
      lane * 4 + (i % 4 < 2 ? 1 : 5 - i % 4))                                                     \
    X(pair_sum, "mov.b32 x0, " ONE_TWO_HALVES ";" KEEP_FIRST "red.add.noftz.f16x2 [own], x0;",    \
      i % 4 ? 0x40003c00 : 0x44004000)                                                            \
    X(pair_formula,                                                                               \
      "mov.b32 x0, " ONE_TWO_HALVES "; fma.rn.f16x2 x1, x0, x0, x0;"                              \
      "neg.f16x2 x2, x0; fma.rn.relu.f16x2 x3, x2, x0, x1; mul.rn.bf16x2 x0, x0, x0;" KEEP,       \
      ((uint32_t[]){0x40803880, 0x46004000, 0xc000bc00, 0x40003c00})[i % 4])                      \
    X(spaces,                                                                                     \
      "isspacep.global p, own; selp.u32 x0, 1, 0, p; cvta.shared.u64 y0, staged;"                 \
      "isspacep.global p, y0; selp.u32 x1, 1, 0, p; isspacep.shared p, y0; selp.u32 x2, 1, 0, p;" \
      "ld.const.u32 x3, [table + 4];" KEEP,                                                       \
      ((uint32_t[]){1, 0, 1, 7})[i % 4])                                                          \
    X(element, "mov.u32 x1, staged[3]; ld.shared.u32 x0, [x1];" KEEP_FIRST, 3)                    \
    X(reduction,                                                                                  \
      "redux.sync.add.u32 x0, lane, -1; sub.s32 x1, 3, lane; redux.sync.min.s32 x1, x1, -1;"      \
      "redux.sync.or.b32 x2, x2, -1; redux.sync.max.u32 x3, x3, -1;" KEEP,                        \
      ((uint32_t[]){496, -28, 126, 127})[i % 4])                                                  \
    X(match,                                                                                      \
      "and.b32 x0, lane, 1; mov.b64 y0, {9, x0}; match.any.sync.b64 x0, y0, -1;"                  \
      "match.all.sync.b32 x1|p, lane, -1; selp.u32 x2, 1, 0, p; match.all.sync.b32 x3, x2, "      \
      "-1;" KEEP,                                                                                 \
      ((uint32_t[]){0x55555555u << lane % 2, 0, 0, ~0u})[i % 4])                                  \
    X(register_call, "call (x0), plus, (lane, 100);" KEEP_FIRST, lane + 100)                      \
    X(indirect_call,                                                                              \
      "mov.u64 y0, twice; shape: .callprototype (.param .b32 _) _ (.param .b32 _);"               \
      "{ .param .b32 in, out; st.param.b32 [in], lane; call (out), y0, (in), shape;"              \
      "ld.param.b32 x0, [out]; }" KEEP_FIRST,                                                     \
      2 * lane)                                                                                   \
    X(indexed_branch,                                                                             \
      "ways: .branchtargets even, odd; and.b32 x1, lane, 1; brx.idx x1, ways;"                    \
      "odd: mov.u32 x0, 1;" KEEP_FIRST "even:",                                                   \
      lane % 2 ? 1 : i)

#define X(name, ptx, word)                                  \
    static uint32_t after_##name(uint32_t i, uint32_t lane) \
    {                                                       \
        (void)i, (void)lane;                                \
        return word;                                        \
    }
CASES(X)
#undef X

static const struct {
    const char *name, *ptx;
    uint32_t (*after)(uint32_t i, uint32_t lane);
} cases[] = {
#define X(name, ptx, word) {#name, ptx, after_##name},
    CASES(X)
#undef X
};

static CUresult run(const char *body, uint32_t words[WORDS])
{
    char ptx[4096];

    for (uint32_t i = 0; i < WORDS; i++)
        words[i] = i;
    snprintf(ptx, sizeof ptx, outline, body);
    start_context();
    CUdeviceptr memory = new_zeros(WORDS * sizeof *words);
    OK(cuMemcpyHtoD(memory, words, WORDS * sizeof *words));
    OK(launch(ptx_kernel(ptx), 1, LANES, NULL, ARGUMENTS(&memory)));
    return cuMemcpyDtoH(words, memory, WORDS * sizeof *words);
}

START_TEST(memory_is_left_as_the_manual_says)
{
    uint32_t words[WORDS];

    OK(run(cases[_i].ptx, words));
    for (uint32_t i = 0; i < WORDS; i++)
        ck_assert_msg(words[i] == cases[_i].after(i, i / 4), "%s: word %u is %#x, not %#x",
                      cases[_i].name, i, words[i], cases[_i].after(i, i / 4));
}
END_TEST

static const struct {
    const char *ptx;
    CUresult error;
} faults[] = {
    {"cp.async.bulk.global.shared::cta.bulk_group [all + 496], [staged], 32;",
     CUDA_ERROR_ILLEGAL_ADDRESS},
    {"mov.u32 x0, 24; cp.async.bulk.global.shared::cta.bulk_group [all], [staged], x0;",
     CUDA_ERROR_MISALIGNED_ADDRESS},
    {"red.global.add.v4.f32 [all + 8], {x0, x1, x2, x3};", CUDA_ERROR_MISALIGNED_ADDRESS},
    {"discard.global.L2 [all + 64], 128;", CUDA_ERROR_MISALIGNED_ADDRESS},
};

START_TEST(a_bad_access_is_a_fault)
{
    uint32_t words[WORDS];

    capture_messages();
    ck_assert_int_eq(run(faults[_i].ptx, words), faults[_i].error);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu instructions");
    TCase *tests = test_case(suite, "instructions");

    tcase_add_loop_test(tests, memory_is_left_as_the_manual_says, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, a_bad_access_is_a_fault, 0, COUNT_OF(faults));
    return suite;
}
