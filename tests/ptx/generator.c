/*
 * Each thread owns a slice of the memory, and writes a few places in it that a running hash picks.
 * So few cards change that a store which is not marked is seldom covered by another.
 */
#include "tests/ptx/generator.h"

#include <stdio.h>

#include "tests/ptx/harness.h"

#define SLICE_BYTES (TRIAL_BYTES / (GENERATED_BLOCKS * GENERATED_THREADS))
#define STAGED_BYTES 12288
#define FUNCTIONS 2

struct generator {
    FILE *out;
    uint64_t seed;
    unsigned labels, callable;
};

/* `a` is aligned to 256 bytes, `g` is the same as a generic address, and `n` ends a card. */
static const char *const writes[] = {
    "st.global.u8 [a+7], h;",
    "st.global.u16 [a + 0x1e], h;",
    "st.global.f32 [a+4096], x;",
    "st.global.u32 [a+-4], h;",
    "st.global.v2.u64 [a], {w, w};",
    "st.global.v4.f32 [a+16], {x, x, x, x};",
    "st.volatile.global.u64 [a], w;",
    "st.release.gpu.global.u32 [a], h;",
    "st.global.cs.u32 [a /* , */ + // ]\n 8192], h;",
    "st.u32 [g], h;",
    "st.global.u32 [n], h; st.global.u32 [n+-4], h;",
    "@p st.global.u32 [a+8], h; @p st.global.u8 [a+4095], h; @p st.global.u32 [a], h;",
    "st.global.u32 [a], h; add.u64 a, a, 8192; st.global.u32 [a+4], h;",
    "st.relaxed.sys.v2.u32 [g+8], {h, h};",
    "mov.b128 q, {w, w}; st.global.b128 [a], q;",
    "cvta.shared.u64 n, staged; selp.b64 n, n, g, p; @!p st.u32 [n], h;",
    "cvta.local.u64 n, frame; selp.b64 n, g, n, p; st.u32 [n], h;",
    "atom.global.add.u32 t, [a], h; xor.b32 h, h, t;",
    "atom.global.exch.b64 a, [a], w; cvt.u32.u64 t, a; add.u32 h, h, t;",
    "ld.u32 t, [g]; atom.cas.b32 t, [g], t, h;",
    "red.global.xor.b64 [a+8], w;",
    "red.add.f32 [g], x;",
    "red.global.add.v2.f32 [a], {x, x};",
    "and.b64 n, a, -128; discard.global.L2 [n], 128;",
    "cp.async.bulk.global.shared::cta.bulk_group [n+-16], [staged], 32;",
    "cp.async.bulk.global.shared::cta.bulk_group [a], [staged+16], 4096;",
    "cp.async.bulk.global.shared::cta.bulk_group [n+-16], [staged], 8224;",
    ("and.b32 t, h, 0x1ff0; add.u32 t, t, 16;"
     "cp.async.bulk.global.shared::cta.bulk_group [a], [staged], t;"),
    "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [n+-32], [staged], 64;",
};

static unsigned pick(struct generator *generator, unsigned choices)
{
    return test_random(&generator->seed) % choices;
}

static void put_stir(struct generator *generator)
{
    fprintf(generator->out,
            "mad.lo.u32 h, h, 1664525, %u; shr.u32 t, h, 15; xor.b32 h, h, t;\n"
            "and.b32 t, h, 0x100; setp.ne.u32 p, t, 0; cvt.u64.u32 w, h;\n",
            pick(generator, 1 << 30));
}

static void put_write(struct generator *generator)
{
    static const char *const guards[] = {"", "", "@p ", "@!p "};
    const char *write = writes[pick(generator, COUNT_OF(writes))];
    bool is_single = occurrences(write, ";") == 1;
    put_stir(generator);
    fprintf(generator->out,
            "shr.u32 t, h, 9; rem.u32 t, t, %u; mad.wide.u32 a, t, 256, slice; add.u64 a, a, 256;\n"
            "cvta.global.u64 g, a; or.b64 n, a, 4095; add.u64 n, n, 1;\n%s%s\n",
            (unsigned)(SLICE_BYTES - 16 * KIB) / 256, is_single ? guards[pick(generator, 4)] : "",
            write);
    if (strstr(write, "bulk"))
        fputs("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;\n", generator->out);
}

/* Lanes have parted if `divergent`, so there can be no barrier. */
static void put_statements(struct generator *generator, unsigned depth, bool divergent)
{
    FILE *out = generator->out;
    for (unsigned count = 1 + pick(generator, 3); count > 0; count--) {
        unsigned label = generator->labels++;
        switch (depth ? pick(generator, 10) : 9) {
        case 0:
            fprintf(out, "{ .reg .u32 left; .reg .pred more; mov.u32 left, 2; loop%u:\n", label);
            put_statements(generator, depth - 1, divergent);
            fprintf(out, "sub.u32 left, left, 1; setp.ne.u32 more, left, 0; @more bra loop%u; }\n",
                    label);
            break;
        case 1:
            put_stir(generator);
            fprintf(out, "@p bra skip%u;\n", label);
            put_statements(generator, depth - 1, true);
            fprintf(out, "skip%u:\n", label);
            break;
        case 2:
            if (generator->callable)
                fprintf(out, "call (h), f%u, (slice, h);\n", pick(generator, generator->callable));
            break;
        case 3: /* long enough for hold points to look */
            fprintf(out,
                    "and.b32 t, h, 2047; spin%u: sub.s32 t, t, 1; setp.gt.s32 p, t, 0;"
                    "@p bra spin%u;\n",
                    label, label);
            break;
        case 4:
            fputs(divergent ? "" : "bar.sync 0; shfl.sync.bfly.b32 h, h, 1, 31, -1;\n", out);
            break;
        case 5: /* the write lies between a product and its sum */
            fputs("mul.f32 y, x, 0f3f7fbe77;\n", out);
            put_write(generator);
            fputs("add.f32 x, y, 0f3dcccccd;\n", out);
            break;
        default:
            put_write(generator);
        }
    }
}

static const char registers[] =
    ".reg .b64 a, g, n, w, slice; .reg .b32 h, t; .reg .f32 x, y; .reg .b128 q; .reg .pred p;\n"
    ".local .align 8 .b8 frame[8]; mov.f32 x, 0f3fc00000;\n";

char *generate_module(uint64_t seed)
{
    char *text;
    size_t length;
    struct generator generator = {.out = open_memstream(&text, &length), .seed = seed};
    ck_assert_ptr_nonnull(generator.out);
    fprintf(generator.out, HEADING("sm_90") ".shared .align 16 .b8 staged[%d];\n", STAGED_BYTES);
    for (; generator.callable < FUNCTIONS; generator.callable++) {
        fprintf(generator.out,
                ".func (.reg .b32 result) f%u(.reg .b64 base, .reg .b32 state) {\n%s"
                "mov.u64 slice, base; mov.u32 h, state;\n",
                generator.callable, registers);
        put_statements(&generator, 1, true);
        fputs("mov.u32 result, h; ret; }\n", generator.out);
    }
    fprintf(generator.out,
            ".visible .entry k(.param .u64 memory) {\n%s"
            "mov.u32 h, %%tid.x; shl.b32 h, h, 2; mov.u32 t, staged; add.u32 t, t, h;\n"
            "stage: st.shared.u32 [t], h; add.u32 t, t, %d; add.u32 h, h, %d;\n"
            "setp.lt.u32 p, h, %d; @p bra stage; fence.proxy.async; bar.sync 0;\n"
            "mov.u32 h, %%ctaid.x; mov.u32 t, %%tid.x; mad.lo.u32 h, h, %d, t;\n"
            "ld.param.u64 slice, [memory]; mad.wide.u32 slice, h, %u, slice;\n",
            registers, 4 * GENERATED_THREADS, 4 * GENERATED_THREADS, STAGED_BYTES,
            GENERATED_THREADS, (unsigned)SLICE_BYTES);
    put_statements(&generator, 3, false);
    put_write(&generator);
    put_statements(&generator, 2, false);
    fputs("st.global.v2.b32 [slice], {h, x}; ret; }\n", generator.out);
    ck_assert_int_eq(fclose(generator.out), 0);
    return text;
}
