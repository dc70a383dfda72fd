/* With NVIDIA's assembler: every form that can write, and the rounding of what is rewritten. */
#include <stdio.h>

#include "tests/ptx/generator.h"
#include "tests/ptx/harness.h"
#include "tools/corpus/ptxas.h"

#define MARK "__concordia_hooks+0"
#define MATRIX "{r, r, r, r, r, r, r, r}"

static const char outline[] = HEADING(
    "%s") ".global .align 16 .b32 variable[64];\n"
          ".visible .entry k(.param .u64 pointer) {\n"
          ".shared .align 128 .b8 s[256]; .local .align 8 .b8 l[8]; .reg .pred p;\n"
          ".reg .b64 a, w; .reg .b32 r; .reg .f32 x, y, z; .reg .b128 q;\n"
          "ld.param.u64 a, [pointer]; ld.global.v2.f32 {x, y}, [a]; ld.global.b128 q, [a];\n"
          "ld.global.u32 r, [a]; ld.global.u64 w, [a]; setp.eq.u32 p, r, 0;\n%s\nret; }\n";

static const struct {
    const char *target, *form, *reason;
    unsigned marks;
} forms[] = {
#define MARKS(target, form)   \
    {                         \
        target, form, NULL, 1 \
    }
#define SPARES(target, form)  \
    {                         \
        target, form, NULL, 0 \
    }
#define OPAQUE(target, form, reason) \
    {                                \
        target, form, reason, 0      \
    }
    MARKS("sm_75", "@!p st.global.u32 [a+-4], r;"),
    MARKS("sm_75", "st.global.u32 [variable+4], r;"),
    MARKS("sm_75", "st.global.u32 variable[3], r;"),
    MARKS("sm_75", "st.u32 [variable], r;"),
    MARKS("sm_90", "st.mmio.relaxed.sys.global.u32 [a], r;"),
    MARKS("sm_90", "st.global.L2::cache_hint.u32 [a], r, w;"),
    MARKS("sm_90", "st.b128 [a], q;"),
    MARKS("sm_100", "st.global.v8.b32 [a], " MATRIX ";"),
    MARKS("sm_100", "st.async.release.gpu.global.u32 [a], r;"),
    MARKS("sm_100", "red.async.release.gpu.global.add.u32 [a], r;"),
    MARKS("sm_90", "atom.global.add.v2.f32 {x, y}, [a], {x, y};"),
    MARKS("sm_90", "atom.exch.b128 q, [a], q;"),
    MARKS("sm_90", "@p red.relaxed.gpu.max.s32 [a], r;"),
    MARKS("sm_90", "cp.async.bulk.global.shared::cta.bulk_group [a], [s], 256;"),
    MARKS("sm_90", "@p cp.async.bulk.global.shared::cta.bulk_group [a+16], [s], r;"),
    MARKS("sm_90", "cp.reduce.async.bulk.global.shared::cta.bulk_group.min.u32 [a], [s], r;"),
    MARKS("sm_80", "wmma.store.d.sync.aligned.row.m16n16k16.global.f32 [a], " MATRIX ", r;"),
    MARKS("sm_80", "wmma.store.d.sync.aligned.col.m32n8k16.f16 [a], {r, r, r, r};"),
    MARKS("sm_80", "wmma.store.d.sync.aligned.row.m8n8k4.f64 [a], {w, w}, 64;"),
    MARKS("sm_90a", "tensormap.replace.tile.global_address.global.b1024.b64 [a], w;"),
    MARKS("sm_90", "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync"
                   ".aligned [a], [s], 128;"),
    MARKS("sm_90", "discard.global.L2 [a], 128;"),
    OPAQUE("sm_90", "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [a, {r}], [s];",
           "tensor map"),
    OPAQUE("sm_90",
           "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [a, {r}], [s];",
           "tensor map"),
    OPAQUE("sm_90", "multimem.st.global.u32 [a], r;", "several devices"),
    OPAQUE("sm_90", "multimem.red.add.u32 [a], r;", "several devices"),
    OPAQUE("sm_90", "sust.b.1d.b32.trap [w, {r}], {r};", "surface"),
    OPAQUE("sm_90", "sured.b.add.1d.u32.trap [w, {r}], r;", "surface"),
    MARKS("sm_80", "st.global.u32 [a], r; st.global.u32 [a+-4], r;"),
    SPARES("sm_80", "top: @p bra in; in: sub.u32 r, r, 2; setp.ne.b32 p, r, 0; @p bra top;"),
    SPARES("sm_80", "top: add.s64 w, w, -8; setp.lt.u64 p, 64, w; @p bra top;"),
    SPARES("sm_90", "st.shared.u32 [s], r; st.local.u32 [l], r; atom.shared.add.u32 r, [s], r;"),
    SPARES("sm_90", "cp.async.ca.shared.global [s], [a], 16; cp.async.wait_all;"),
    SPARES("sm_90", "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [a], "
                    "16, [s+128]; cp.async.bulk.prefetch.L2.global [a], 16;"),
    SPARES("sm_90", "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes "
                    "[s], [a, {r}], [s+128];"),
    SPARES("sm_90", "mbarrier.init.shared.b64 [s], 1; multimem.ld_reduce.add.u32 r, [a];"),
    SPARES("sm_90", "stmatrix.sync.aligned.m8n8.x1.shared.b16 [s], {r};"),
    SPARES("sm_90", "wmma.store.d.sync.aligned.row.m16n16k16.shared.f32 [s], " MATRIX ";"),
    SPARES("sm_100", "st.bulk.weak.shared::cta [r], 128, 0; st.bulk [a], 128, 0;"),
};

static struct assembly assemble(const char *text)
{
    struct assembly assembly;
    struct ptxas_job job = {.program = getenv("PTXAS"), .target = outline_of(text)->target};
    ck_assert_msg(!ptxas_run(&job, text, &assembly), "%s", error_message());
    return assembly;
}

static void expect_accepted(const char *text)
{
    struct assembly assembly = assemble(text);
    ck_assert_uint_eq(assembly.cubin.kernel_count, 1);
    assembly_free(&assembly);
}

START_TEST(every_form_is_marked_or_refused_or_harmless)
{
    const char *text = text_of(outline, forms[_i].target, forms[_i].form);
    const char *opaque = outline_of(text)->kernels[0].opaque;
    if (forms[_i].reason)
        ck_assert_msg(opaque && strstr(opaque, forms[_i].reason), "it is: %s", opaque);
    else
        ck_assert_pstr_eq(opaque, NULL);
    ck_assert_uint_eq(occurrences(instrumented(text, NULL), MARK), forms[_i].marks);
}
END_TEST

START_TEST(every_form_is_accepted_before_and_after)
{
    const char *text = text_of(outline, forms[_i].target, forms[_i].form);
    expect_accepted(text);
    expect_accepted(instrumented(text, NULL));
}
END_TEST

START_TEST(a_random_kernel_is_accepted)
{
    char *text = generate_module(_i);
    expect_accepted(instrumented(text, NULL));
    free(text);
}
END_TEST

#define KEEP "st.global.f32 [a+64], z;"
#define STORE "@p st.global.u32 [w], r;"

/* In each, an added branch or predicated access would make two roundings of one, or one of two. */
static const char *const products[] = {
    "mul.f32 z, x, y; st.global.u32 [w], r; add.f32 z, z, x;" KEEP,
    "mul.f32 z, x, y; red.global.add.u32 [w], r; neg.f32 z, z; sub.f32 z, x, z;" KEEP,
    "mul.f32 z, x, y; bar.sync 0; add.f32 z, z, x;" KEEP,
    "mul.f32 z, x, y;" STORE "add.f32 z, z, x;" KEEP,
    "mul.f32 z, x, y; st.local.f32 [l], z; st.global.u32 [w], r; ld.local.f32 z, [l];"
    "add.f32 z, z, x;" KEEP,
    "mul.f32 z, x, y; st.global.u32 [w], r; mov.b64 w, {x, z}; shr.u64 w, w, 32; cvt.u32.u64 r, w;"
    "mov.b32 z, r; add.f32 z, z, x;" KEEP,
    "mul.f32 z, x, y; st.global.u32 [w], r; mov.b32 r, z; or.b32 r, r, 0; add.s32 r, r, 0;"
    "mul.lo.u32 r, r, 1; mov.b32 z, r; add.f32 z, z, x;" KEEP,
    "div.approx.f32 z, x, y; st.global.u32 [w], r; add.f32 z, z, x;" KEEP,
    "mov.u32 r, 0; mov.f32 z, x; top: add.f32 x, z, x; mul.f32 z, x, y; add.u32 r, r, 1;"
    "setp.lt.u32 p, r, 3; @p bra top;" KEEP,
    "st.global.u32 [w], r; mul.f32 z, x, y; st.global.u32 [w+4], r; add.f32 z, z, x;" KEEP,
    "mul.f32 z, x, y; st.global.u32 [w], r; add.f32 z, z, x; st.global.u32 [w+4], r;" KEEP,
};

/* The kernel's floating-point additions, which a fused product does away with, and so on. */
static const char *arithmetic_of(const char *text)
{
    const char *source = scratch_path("kernel.ptx"), *cubin = scratch_path("kernel.cubin");
    FILE *file = fopen(source, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
    // NOLINTNEXTLINE(cert-env33-c): a pipeline of our own
    FILE *listing = popen(
        text_of("\"$PTXAS\" -arch sm_90 %s -o %s && \"$NVDISASM\" %s", source, cubin, cubin), "r");
    unsigned fused = 0, products_alone = 0, sums = 0;
    for (char line[256]; listing && fgets(line, sizeof line, listing);) {
        fused += occurrences(line, " FFMA");
        products_alone += occurrences(line, " FMUL");
        sums += occurrences(line, " FADD");
    }
    ck_assert(listing && pclose(listing) == 0 && fused + sums > 0);
    return text_of("%u fused, %u products, %u sums", fused, products_alone, sums);
}

START_TEST(products_are_fused_as_in_the_original)
{
    const char *text = text_of(outline, "sm_90", products[_i]);
    ck_assert_str_eq(arithmetic_of(instrumented(text, NULL)), arithmetic_of(text));
}
END_TEST

/* So the test above can fail. */
START_TEST(a_predicated_store_does_split_a_product_from_its_sum)
{
    ck_assert_str_ne(arithmetic_of(text_of(outline, "sm_90", products[0])),
                     arithmetic_of(text_of(outline, "sm_90", products[3])));
}
END_TEST

static bool have(const char *variable, const char *otherwise)
{
    const char *path = getenv(variable);
    if (!path || !*path)
        test_skip(otherwise);
    return path && *path;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("assembly");
    TCase *tests = test_case(suite, "assembly");
    tcase_add_loop_test(tests, every_form_is_marked_or_refused_or_harmless, 0, COUNT_OF(forms));
    if (!have("PTXAS", "there is no ptxas"))
        return suite;
    tcase_add_loop_test(tests, every_form_is_accepted_before_and_after, 0, COUNT_OF(forms));
    tcase_add_loop_test(tests, a_random_kernel_is_accepted, 0, 10);
    if (!have("NVDISASM", "there is no nvdisasm"))
        return suite;
    tcase_add_loop_test(tests, products_are_fused_as_in_the_original, 0, COUNT_OF(products));
    tcase_add_test(tests, a_predicated_store_does_split_a_product_from_its_sum);
    return suite;
}
